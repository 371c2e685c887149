"""Run the stages that were asked for, and write the report after each."""

import platform
import shlex
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from datetime import date
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import psutil

from tfbert import __version__
from tfbert._base.console import duration, say, warn
from tfbert._base.errors import TfbertError, listing
from tfbert._base.files import remove, to_json, write_text
from tfbert._base.hardware import cpu_has_bfloat16, usable_cores
from tfbert._config.run_config import DEFAULTS, RunConfig
from tfbert._data.columns.token_ids import are_ids
from tfbert._reports.page import to_html, to_markdown
from tfbert._specs.job import Job, prepare
from tfbert.parity._accuracy import check_accuracy, run_accuracy
from tfbert.parity._arena import Arena
from tfbert.parity._cost import Estimate
from tfbert.parity._ladder import run_ladder
from tfbert.parity._numerics import run_numerics
from tfbert.parity._page import page
from tfbert.parity._race import Pace
from tfbert.parity._speed import run_speed
from tfbert.parity._store import Store, check_folder, identity
from tfbert.parity._summary import summarize
from tfbert.parity._worker import Failed

_PACKAGES = ("tensorflow", "keras", "keras-hub", "torch", "transformers", "tokenizers", "numpy")

_ONLY_FOR_TRAIN = ("memory_limit", "micro_batches", "recompute", "tune_thresholds")


@dataclass(frozen=True, kw_only=True)
class Options:
    out: Path
    stages: list[str]
    rivals: list[str]
    seeds: int
    margin: float | None
    pace: Pace
    threads: int | None
    overwrite: bool
    arguments: list[str]
    given_paths: dict[str, Any]  # a report is shared, so it names files as the user did


def run_parity(config: RunConfig, options: Options) -> dict[str, Any]:
    check_folder(options.out)
    if config.lora_rank or config.freeze_layers or config.freeze_embeddings:
        raise TfbertError("parity trains every weight. Remove lora_rank and the freeze settings.")
    unused = [n for n in _ONLY_FOR_TRAIN if getattr(config, n) not in (DEFAULTS[n], False)]
    if unused:
        warn(f"parity takes whole steps and writes no run, so it ignores {listing(unused)}.")
    job = prepare(replace(config, tune_thresholds=bool(config.tune_thresholds)))
    if are_ids(job.train.source[0]) or (job.eval and are_ids(job.eval.source[0])):
        raise TfbertError("parity compares the tokenizers too, so it needs texts. Set --text.")
    if job.spec.task.head == "token" and any(p and p.tokens.window for p in (job.train, job.eval)):
        raise TfbertError("PyTorch would cut the longest texts' tags off. Raise --max-length.")
    is_usual = job.spec.task.head == "text" and not job.spec.checkpoint.settings.norm_first
    if "keras-stock" in options.rivals and not (is_usual and job.preprocessor.long_texts == "head"):
        options = replace(options, rivals=[n for n in options.rivals if n != "keras-stock"])
        if "speed" in options.stages and not options.rivals:
            raise TfbertError("keras-stock has no model for this job. Choose other --contenders.")
        say("Rivals", "keras-stock has no model for this job, and is left out")
    if "accuracy" in options.stages:
        check_accuracy(job)
    if job.config.early_stopping or job.config.keep_best:
        warn(
            "both sides train every step and keep the last, whatever early_stopping and keep_best "
            "say."
        )
    threads = options.threads or min(
        usable_cores(), psutil.cpu_count(logical=False) or usable_cores()
    )
    work = options.out.resolve() / ".work"
    try:
        remove(work)
        work.mkdir(parents=True)
        try:
            return _run(Arena(job, options.out, work, threads), options)
        finally:
            remove(work)
    except OSError as error:
        raise TfbertError(
            f"cannot write to {options.out}: {error.strerror or error}. Free some space, or choose "
            "another --out."
        ) from None


def _run(arena: Arena, options: Options) -> dict[str, Any]:
    try:
        with replace(arena, out=arena.work).start("tfbert") as probe:
            runtime, rate = probe.ask("runtime"), probe.ask("product_rate")
    except Failed as failure:
        raise TfbertError(
            failure.reason if failure.is_mistake else f"{failure}. Reinstall tfbert."
        ) from None
    config = replace(
        arena.job.config, device=runtime["device"].lower(), precision=runtime["precision"]
    )
    arena = replace(arena, job=replace(arena.job, config=config))
    say(
        "Device",
        f"{runtime['device']} ({runtime['hardware']}), {config.precision}, threads: "
        f"{arena.threads}",
    )
    for warning in runtime["warnings"]:
        warn(warning)
    arena.job.describe(arena.job.plan)
    about = _about(arena.job, runtime["hardware"], arena.threads, options)
    store = Store(
        options.out, identity(arena.job, about["versions"] | about["hardware"]), options.overwrite
    )
    arena.write_data()

    estimate, pace = Estimate(arena.job, rate, options.pace), asdict(options.pace)
    plans: dict[str, tuple[Callable[[], dict[str, Any]], Any, float]] = {
        "numerics": (partial(run_numerics, arena), None, estimate.numerics()),
        "speed": (
            partial(run_speed, arena, options.rivals, estimate),
            [options.rivals, pace],
            estimate.speed(options.rivals),
        ),
        "ladder": (partial(run_ladder, arena, options.pace), pace, estimate.ladder()),
        "accuracy": (
            partial(run_accuracy, arena, options.seeds, options.margin, store.keep),
            [options.seeds, options.margin],
            estimate.accuracy(options.seeds),
        ),
    }
    plans = {name: plan for name, plan in plans.items() if name in options.stages}
    if waits := {name: plan[2] for name, plan in plans.items() if not store.has(name, plan[1])}:
        parts = ", ".join(f"{name} {duration(seconds)}" for name, seconds in waits.items())
        say(
            "Time",
            f"roughly {duration(sum(waits.values()))} ({parts}). If you stop it, the same command "
            "goes on.",
        )
    results: dict[str, Any] = {}
    for name, (run, key, _) in plans.items():
        try:
            results[name] = store.keep(name, run, key)
        except Failed as failure:
            warn(f"in the {name} stage, {failure}. Its log is in {options.out / 'logs'}.")
            results[name] = {"failed": str(failure)}
        if verdict := results[name].get("verdict"):
            say(name.capitalize(), f"results: {verdict}")
        report = summarize(list(plans), results, about)
        write_report(report, options.out)
    say("Saved", str(options.out / "report.html"))
    return report


def write_report(report: dict[str, Any], out: Path) -> None:
    title, blocks = "tfbert against PyTorch", page(report)
    write_text(out / "report.json", to_json(report, indent=1) + "\n")
    write_text(out / "report.html", to_html(title, blocks))
    write_text(out / "report.md", to_markdown(title, blocks))


def _about(job: Job, hardware: str, threads: int, options: Options) -> dict[str, Any]:
    tokens = float(job.train.tokens.lengths.sum()) * job.steps / job.plan.steps_per_epoch
    return {
        "date": date.today().isoformat(),
        "command": shlex.join(["tfbert", "parity", *options.arguments]),
        "job": {
            "task": job.spec.task.name,
            "train_rows": len(job.train),
            "eval_rows": len(job.eval or ()),
            "steps": job.steps,
            "real_tokens": tokens,
        },
        "settings": asdict(job.config) | options.given_paths,
        "hardware": {
            "processor": hardware,
            "cpu_has_bfloat16": cpu_has_bfloat16(),
            "threads": threads,
            "memory_gib": round(psutil.virtual_memory().total / 2**30),
            "system": f"{platform.system()} {platform.machine()}",
        },
        "versions": {"tfbert": __version__, "python": platform.python_version()}
        | {n: version(n) for n in _PACKAGES},
    }
