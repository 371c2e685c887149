"""Run a sweep's trials one after another, and write its results."""

import math
import uuid
from collections import Counter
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
from tfbert._base.stored_formats import stamped, upgraded
from tfbert._checkpoints.json_files import read_json
from tfbert._config.config_files import make_config
from tfbert._experiments.comparison import RunComparison, spread_as_json
from tfbert._experiments.comparison_page import as_page, as_text, describe_settings
from tfbert._experiments.records import SWEEP_FILE, RunRecord
from tfbert._experiments.space import Space
from tfbert._experiments.study import Study, Trial
from tfbert._experiments.trial import run_trial
from tfbert._training.run_folder import RunFolder

_LOCK_FILE = ".lock"


def sweep(space: Space, out: Path, storage: str | None) -> tuple[dict[str, Any], str]:
    """Run or resume the sweep in `out`. Return what sweep.json holds, and a table of results."""
    require_writable(out)
    has_files = any(not entry.name.startswith(".") for entry in out.glob("*"))
    if has_files and not (out / SWEEP_FILE).exists():
        raise TfbertError(f"{out} is not empty, and is no sweep. Choose another --out.")
    try:
        out.mkdir(parents=True, exist_ok=True)
        with FileLock(out / _LOCK_FILE, timeout=0), deferred() as signals:
            summary = _read_or_start_summary(space, out, storage)
            study = _open_study(space, out, storage, summary)
            _run_trials(space, study, out, signals)
            return _write_results(summary, study.trials, out)
    except Timeout:
        raise TfbertError(f"another sweep is running in {out}. Wait for it, or stop it.") from None
    except (OSError, SQLAlchemyError) as error:
        raise TfbertError(
            f"cannot keep the sweep's state ({first_line(error)}). Check --out and any --storage."
        ) from None


def _read_or_start_summary(space: Space, out: Path, storage: str | None) -> dict[str, Any]:
    """Return the content of sweep.json, checked against this command, or that of a new sweep."""
    path = out / SWEEP_FILE
    # A store's address may hold a password, so it is not kept.
    settings = space.identity | {"--storage": "given" if storage else None}
    if not path.exists():
        study_name = f"tfbert-{uuid.uuid4().hex}"
        return stamped({"settings": settings, "study": study_name})
    summary = stamped(upgraded(read_json(path), path))
    stored = summary.get("settings", {})
    changes = [
        f"{name} was {stored.get(name)!r} and is now {settings.get(name)!r}"
        for name in stored | settings
        if stored.get(name) != settings.get(name)
    ]
    if changes:
        raise TfbertError(
            f"cannot resume the sweep in {out}: {'; '.join(changes)}. Put that back, or choose "
            "another --out; compare reads several sweeps."
        )
    return summary


def _write_summary(summary: dict[str, Any], out: Path) -> None:
    write_text(out / SWEEP_FILE, to_json(summary, indent=2) + "\n")


def _open_study(space: Space, out: Path, storage: str | None, summary: dict[str, Any]) -> Study:
    """Open the store, and mark `out` as a sweep's folder."""
    if storage:
        url = storage
    else:
        # First, since a folder with a store and no summary would be refused after a kill.
        _write_summary(summary, out)
        url = URL.create("sqlite", database=str(out.absolute() / "sweep.db")).render_as_string()
    try:
        study = Study(space, url, summary["study"])
    except (ImportError, RuntimeError) as error:
        raise TfbertError(f"cannot open the store: {first_line(error)}") from None
    _write_summary(summary, out)
    return study


def _run_trials(space: Space, study: Study, out: Path, signals: Signals) -> None:
    while trial := study.begin():
        _run_and_record(trial, space, study, RunFolder(out / trial.name), signals)
        if signals.received:
            say("Stopped", "to resume, run the same command again")
            raise signals.as_exception()
    first_seeds = [trial for trial in study.trials if trial.seed == space.seeds[0]]
    if space.trials and len(first_seeds) < space.trials:
        say("Search", f"it finds only {len(first_seeds)} distinct settings to try")


def _run_and_record(
    trial: Trial, space: Space, study: Study, folder: RunFolder, signals: Signals
) -> None:
    """Run one trial, and tell the study how it ended. A signal leaves it open, to be resumed."""
    values = trial.values | {"seed": trial.seed}
    watcher = _HistoryWatcher(study, folder)

    def should_stop() -> bool:
        return signals.received is not None or watcher.report_new_epochs()

    with stage("Trial", f"{folder.path} ({describe_settings(values)})"):
        error = run_trial(space.fixed | values, folder, should_stop)
    if folder.metrics.exists():
        watcher.report_new_epochs()  # the last epochs' scores count for later trials
        run = RunRecord.read(folder.path)
        metric = run.settings["metric"]
        score = run.scores.get(metric)
        if score is not None:
            say("Score", f"{metric} {score:.4f}")
            study.complete(score)
            return
        error = f"its {metric} is undefined."
    if signals.received:
        return
    if error:
        warn(f"{trial.name} failed: {error} See {folder.path.with_suffix('.log')}.")
        study.fail(error)
    else:
        say("Pruned", "it is behind the median of the finished trials")
        study.prune()


class _HistoryWatcher:
    """Follows a running trial's history, and reports each epoch's score to the study."""

    def __init__(self, study: Study, folder: RunFolder) -> None:
        self._study = study
        self._folder = folder
        self._bytes_seen = 0
        self._epochs_reported: set[int] = set()

    def report_new_epochs(self) -> bool:
        """Report the epochs that ended since the last call. Return whether to prune the trial."""
        should_prune = False
        for line in self._lines_if_changed():
            if "eval" not in line or line["epoch"] in self._epochs_reported:
                continue
            self._epochs_reported.add(line["epoch"])
            score = line["eval"][make_config(self._folder.config, {}).metric]
            if self._study.should_prune(line["epoch"], math.nan if score is None else score):
                should_prune = True
        return should_prune

    def _lines_if_changed(self) -> list[dict[str, Any]]:
        try:
            size = self._folder.history.stat().st_size
            if size == self._bytes_seen:
                return []
            self._bytes_seen = size
            return self._folder.lines()
        except FileNotFoundError:  # the trial has not begun to train
            return []


def _write_results(
    summary: dict[str, Any], trials: list[Trial], out: Path
) -> tuple[dict[str, Any], str]:
    """Write sweep.json and the report. Return the former's content, and a table."""
    summary = summary | {"trials": [asdict(trial) for trial in trials], "best": None}
    complete = {out / trial.name: trial for trial in trials if trial.state == "complete"}
    if not complete:
        _write_summary(summary, out)
        raise TfbertError(f"every trial failed. The first: {trials[0].error}")
    comparison = RunComparison([RunRecord.read(path) for path in complete])
    best = comparison.best
    if best:
        metric = comparison.metrics[0]
        summary["best"] = {
            "settings": complete[best.runs[0].path].values,
            "metric": metric,
            **(spread_as_json(best.score(metric)) or {}),
            "runs": [run.path.name for run in best.runs],
        }
    _write_summary(summary, out)
    write_text(out / "report.html", as_page(comparison))
    for warning in comparison.warnings:
        warn(warning)
    states = Counter(trial.state for trial in trials)
    counts = ", ".join(f"{count} {state}" for state, count in states.items())
    say("Saved", f"{out} (trials: {counts})")
    return summary, as_text(comparison)
