"""A finished run's model, report and metrics."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from tfbert import __version__
from tfbert._base.console import caveat, caveats, say, stage, warn
from tfbert._base.errors import TfbertError
from tfbert._base.files import to_json, write_text
from tfbert._base.stored_formats import VERSION
from tfbert._config.config_files import to_yaml
from tfbert._config.run_config import RunConfig
from tfbert._contracts.job import Job
from tfbert._contracts.save import save_model
from tfbert._contracts.scores import describe_scores
from tfbert._contracts.task import Task
from tfbert._contracts.thresholds import Aim
from tfbert._engine.training.trainer import Trainer
from tfbert._inference.explanation import with_highlights
from tfbert._memory.plan import Planner
from tfbert._reports.mistake_sections import Scored
from tfbert._tasks.decisions import positive_class, tuned
from tfbert._training.loop import EvalResults, Loop
from tfbert._training.report import run_report
from tfbert._training.run_folder import RunFolder
from tfbert._training.teacher import texts_per_second

# A report's highlights must not prolong a short run. This is in tokens times the model's bytes.
_LEAST_WORK_EXPLAINED = 2 * 10**11


def write_results(
    folder: RunFolder,
    config: RunConfig,
    trainer: Trainer,
    loop: Loop,
    kept: EvalResults,
    planner: Planner,
    workers: int,
    write: Callable[[Callable[[], None]], None],
) -> dict[str, Any]:
    """Return the metrics. `write` is handed each step that writes to disk, and may repeat it."""
    job = trainer.job
    task = job.scored_task
    scores = kept.scores
    scored = None
    warning = None
    if job.eval and scores and kept.outputs is not None:
        scored = Scored(job.eval, kept.outputs, task.columns.as_text)
        if config.tune_thresholds:
            task, scores = tuned(task, scored, scores, Aim(positive=positive_class(task)))
        scores = scores | task.scores.details(scored.outputs, scored.targets)
        cut = job.preprocessor.count_cut_outputs(scored.outputs)
        if cut:
            caveat(job.preprocessor.cut_outputs_warning(cut, len(job.eval)))
        if not job.score_on_corpus:
            warning = task.scores.against_guessing(
                scored.outputs, scored.targets, job.train.targets
            )
        if warning:
            caveat(warning)
        if config.fold:
            write(partial(write_text, folder.out_of_fold, _predictions(task, job, scored)))

    trained_as = replace(job.inference_config, thresholds=list(task.labels.thresholds))
    tensors = trainer.tensors()
    write(
        partial(save_model, folder.path / "model", job.spec, tensors, job.preprocessor, trained_as)
    )
    loop.meter.lap("saving")
    if job.score_on_corpus:
        scores = (scores or {}) | job.score_on_corpus(folder.path / "model")
        loop.meter.lap("scoring")
    speed = loop.meter.summary(trainer.runtime.compiles)
    speed["estimated_memory_bytes"] = planner.need(trainer.memory)
    pool = trainer.runtime.pool()
    if pool:
        speed["peak_device_memory_bytes"] = pool.peak
    account = job.spec.account()
    metrics: dict[str, Any] = {
        "format_version": VERSION,
        "task": task.name,
        "steps": loop.progress.step,
        "train_rows": len(job.train),
        "skipped_rows": job.skipped_rows,
        "eval": scores,
        "eval_before": loop.progress.first_scores,
        "eval_digest": job.eval.fingerprint(task.labels.canonical) if job.eval else None,
        "warning": warning,
        "warnings": caveats(),
        "kept_epoch": loop.progress.kept_epoch,
        "skipped_steps": loop.progress.skipped,
        "truncated": _truncated(job),
        "ran_with": _ran_with(trainer, workers),
        "speed": speed,
        "tensors": {"new": account["new"], "ignored": account["ignored"]},
    }
    if job.teacher:
        metrics["distillation"] = _beside_the_teacher(job, config, folder, scores)
    if scored:
        trained = int(
            job.train.tokens.lengths.sum() * loop.progress.step / job.plan.steps_per_epoch
        )
        budget = max(_LEAST_WORK_EXPLAINED // job.spec.bytes, trained // 30)
        scored = with_highlights(scored, task, job.preprocessor, loop.predictor, budget)
    page = run_report(task, metrics, folder.lines(), to_yaml(config), loop.meter.timeline, scored)
    write(partial(write_text, folder.path / "report.html", page))
    if planner.budget.is_limit and trainer.runtime.device == "CPU":
        planner.budget.warn_if_passed(speed["peak_memory_bytes"])
    write(partial(write_text, folder.metrics, to_json(metrics, indent=2) + "\n"))
    return metrics


def _beside_the_teacher(
    job: Job, config: RunConfig, folder: RunFolder, scores: dict[str, Any] | None
) -> dict[str, Any]:
    assert job.teacher
    speed = None
    try:
        with stage("Timing", "the student"):
            speed = texts_per_second(folder.path / "model", config, job.teacher.timed)
    except (TfbertError, OSError) as error:  # a finished model is worth more than this figure
        warn(f"the student is saved, but could not be timed: {error}")
    sides = {
        "teacher": (job.teacher.scores, job.teacher.parameters, job.teacher.texts_per_second),
        "student": (scores, sum(job.spec.sizes.values()), speed),
    }
    found = {}
    for side, (own, parameters, rate) in sides.items():
        named = {name: own[name] for name in job.spec.task.scores.names()} if own else {}
        found[side] = named | {"parameters": parameters, "texts_per_second": rate}
        size = f"{parameters / 1e6:.1f}M parameters"
        if rate:
            size += f"  {rate:,.0f} texts/s"
        say(side.capitalize(), f"{describe_scores(named)}  {size}".strip())
    return found


def _predictions(task: Task, job: Job, scored: Scored) -> str:
    """Return a JSON line for each scored row, with its number among the file's rows, from 0."""
    split = scored.split
    texts = tuple(column.take(split.rows) for column in split.source)
    records = task.labels.records(scored.outputs, texts)
    lines = []
    for row, target, record in zip(job.file_rows[split.rows], split.targets, records, strict=True):
        own = {"row": int(row), "fold": job.config.fold, "target": task.labels.spelled(target)}
        lines.append(to_json(own | record) + "\n")
    return "".join(lines)


def _truncated(job: Job) -> dict[str, int]:
    splits = {"train": job.train, "eval": job.eval}
    return {name: int(split.tokens.truncated.sum()) for name, split in splits.items() if split}


def _ran_with(trainer: Trainer, workers: int) -> dict[str, Any]:
    runtime = trainer.runtime
    memory = trainer.memory
    return {
        "device": runtime.device,
        "hardware": runtime.hardware,
        "precision": runtime.precision,
        "xla": runtime.compiles,
        "batching": trainer.job.plan.name,
        "micro_batches": memory.micro_batches,
        "recompute": memory.recompute,
        "replicas": memory.replicas,
        "workers": workers,
        "tfbert": __version__,
        "model_commit": trainer.job.spec.checkpoint.commit,
    }
