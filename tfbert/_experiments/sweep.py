"""A sweep: its folder, its trials one after another, and its result."""

import math
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from sqlalchemy import URL
from sqlalchemy.exc import SQLAlchemyError

from tfbert._base.console import say, stage, warn
from tfbert._base.errors import TfbertError, first_line
from tfbert._base.files import require_writable, to_json, write_text
from tfbert._base.signals import Signals, deferred
from tfbert._checkpoints.folder import read_json
from tfbert._config.run_config import make_config, require_format
from tfbert._experiments.comparison import Comparison
from tfbert._experiments.comparison_page import as_page, as_text, spelled
from tfbert._experiments.records import SWEEP_FILE, Record
from tfbert._experiments.space import Space
from tfbert._experiments.study import Study, Trial
from tfbert._experiments.trial import run_trial
from tfbert._training.run_folder import RunFolder

FORMAT_VERSION = 1  # of sweep.json, and of what the store's trials carry
_LOCK = ".lock"


def sweep(space: Space, out: Path, storage: str | None) -> tuple[dict[str, Any], str]:
    """Return what sweep.json holds, and a table."""
    require_writable(out)
    is_used = any(not entry.name.startswith(".") for entry in out.glob("*"))
    if is_used and not (out / SWEEP_FILE).exists():
        raise TfbertError(f"{out} is not empty, and is no sweep. Choose another --out.")
    try:
        out.mkdir(parents=True, exist_ok=True)
        with FileLock(out / _LOCK, timeout=0), deferred() as signals:
            stored, study = _opened(space, out, storage)
            while trial := study.begin():
                _work_on(trial, space, study, RunFolder(out / trial.name), signals)
                if signals.received:
                    say("Stopped", "to go on, run the same command again")
                    raise signals.as_exception()
            if (tried := sum(t.seed == space.seeds[0] for t in study.trials)) < (space.trials or 0):
                say("Search", f"it finds only {tried} distinct settings to try")
            return _results(stored, study.trials, out)
    except Timeout:
        raise TfbertError(f"another sweep is running in {out}. Wait for it, or stop it.") from None
    except (OSError, SQLAlchemyError) as error:
        raise TfbertError(
            f"cannot keep the sweep's state ({first_line(error)}). Check --out and any --storage."
        ) from None


def _opened(space: Space, out: Path, storage: str | None) -> tuple[dict[str, Any], Study]:
    """A store's address may hold a password, so it is not kept."""
    path, now = out / SWEEP_FILE, space.identity | {"--storage": "given" if storage else None}
    stored: dict[str, Any] = {"format_version": FORMAT_VERSION, "settings": now}
    stored = read_json(path) if path.exists() else stored | {"study": f"tfbert-{uuid.uuid4().hex}"}
    require_format(stored.get("format_version"), FORMAT_VERSION, path)
    before = stored.get("settings", {})
    if changed := [name for name in before | now if before.get(name) != now.get(name)]:
        changes = (f"{n} was {before.get(n)!r} and is now {now.get(n)!r}" for n in changed)
        raise TfbertError(
            f"cannot go on with the sweep in {out}: {'; '.join(changes)}. Put that back, or choose "
            "another --out; compare reads several sweeps."
        )
    if not storage:
        write_text(path, to_json(stored, indent=2) + "\n")
    own = URL.create("sqlite", database=str(out.absolute() / "sweep.db")).render_as_string()
    try:
        study = Study(space, storage or own, stored["study"])
    except (ImportError, RuntimeError) as error:
        raise TfbertError(f"cannot open the store: {first_line(error)}") from None
    write_text(path, to_json(stored, indent=2) + "\n")
    return stored, study


def _work_on(trial: Trial, space: Space, study: Study, folder: RunFolder, signals: Signals) -> None:
    values = trial.values | {"seed": trial.seed}
    is_losing = _judge(study, folder)
    with stage("Trial", f"{folder.path} ({spelled(values)})"):
        error = run_trial(
            space.base | values, folder, lambda: bool(signals.received) or is_losing()
        )
    if folder.metrics.exists():
        is_losing()  # the last epochs' scores count for later trials
        run = Record.read(folder.path)
        if (score := run.scores.get(metric := run.settings["metric"])) is not None:
            say("Score", f"{metric} {score:.4f}")
            return study.end(score)
        error = f"its {metric} is undefined."
    if signals.received:
        return None
    if error:
        warn(f"{trial.name} failed: {error} See {folder.path.with_suffix('.log')}.")
    else:
        say("Pruned", "it is behind the median of the finished trials")
    return study.end(error=error)


def _judge(study: Study, folder: RunFolder) -> Callable[[], bool]:
    """Tells the study of each new epoch in a run's history."""
    seen, judged = 0, set()

    def is_losing() -> bool:
        nonlocal seen
        verdicts = []
        with suppress(FileNotFoundError):
            if seen != (seen := folder.history.stat().st_size):
                for line in folder.lines():
                    if "eval" in line and line["epoch"] not in judged:
                        judged.add(line["epoch"])
                        score = line["eval"][make_config(folder.config, {}).metric]
                        score = math.nan if score is None else score
                        verdicts.append(study.should_prune(line["epoch"], score))
        return any(verdicts)

    return is_losing


def _results(stored: dict[str, Any], trials: list[Trial], out: Path) -> tuple[dict[str, Any], str]:
    done = {out / trial.name: trial for trial in trials if trial.state == "complete"}
    summary = stored | {"trials": list(map(asdict, trials)), "best": None}
    if not done:
        write_text(out / SWEEP_FILE, to_json(summary, indent=2) + "\n")
        raise TfbertError(f"every trial failed. The first: {trials[0].error}")
    comparison = Comparison([Record.read(path) for path in done])
    if best := comparison.best:
        summary["best"] = {
            "settings": done[best.runs[0].path].values,
            "metric": comparison.metrics[0],
            **(best.score(comparison.metrics[0]) or {}),
            "runs": [run.path.name for run in best.runs],
        }
    write_text(out / SWEEP_FILE, to_json(summary, indent=2) + "\n")
    write_text(out / "report.html", as_page(comparison))
    for warning in comparison.warnings:
        warn(warning)
    states = [trial.state for trial in trials]
    counts = ", ".join(f"{states.count(state)} {state}" for state in dict.fromkeys(states))
    say("Saved", f"{out} (trials: {counts})")
    return summary, as_text(comparison)
