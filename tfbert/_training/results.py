"""A finished run's model, report and metrics."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from tfbert import __version__
from tfbert._base.console import say, warn
from tfbert._base.errors import listing
from tfbert._base.files import to_json, write_text
from tfbert._config.run_config import RunConfig, to_yaml
from tfbert._engine.trainer import Trainer
from tfbert._memory.plan import Planner
from tfbert._reports.mistakes import Scored
from tfbert._reports.run import run_report
from tfbert._specs.save import save_model
from tfbert._tasks import Multilabel
from tfbert._tasks.seq2seq import at_limit
from tfbert._training.loop import Outcome
from tfbert._training.meter import Meter
from tfbert._training.run_folder import FORMAT_VERSION, RunFolder


def write_results(
    folder: RunFolder,
    config: RunConfig,
    trainer: Trainer,
    outcome: Outcome,
    meter: Meter,
    planner: Planner,
    workers: int,
    write: Callable[[Callable[[], None]], None],
) -> dict[str, Any]:
    """`write` is handed each step that writes to the disk, and may repeat it."""
    job, runtime, memory = trainer.job, trainer.runtime, trainer.memory
    task, scores, scored, doubt = job.spec.task, outcome.scores, None, None
    if job.eval and scores and outcome.logits is not None:
        if config.tune_thresholds and isinstance(task, Multilabel):
            task = task.tuned(outcome.logits, job.eval.targets)
            untuned = {f"untuned_{name}": scores[name] for name in ("macro_f1", "micro_f1")}
            scores = scores | task.scores(outcome.logits, job.eval.targets) | untuned
            pairs = zip(task.labels, task.thresholds, strict=True)
            say("Tuned", f"thresholds: {listing(f'{name} {cut:.2f}' for name, cut in pairs)}")
        if cut := scores.get("outputs_at_limit"):
            warn(at_limit(cut, len(job.eval), config.max_target_length))
        scored = Scored(task, job.eval, outcome.logits)
        if doubt := task.against_guessing(outcome.logits, job.eval.targets, job.train.targets):
            warn(doubt)
    usage = replace(job.usage, thresholds=list(task.thresholds))
    write(partial(save_model, folder.path / "model", job.spec, trainer.tensors(), usage))
    meter.lap("saving")
    parts = {"train": job.train, "eval": job.eval}
    metrics: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "task": task.name,
        "steps": outcome.steps,
        "train_rows": len(job.train),
        "skipped_rows": job.skipped_rows,
        "eval": scores,
        "eval_digest": job.eval.fingerprint(task) if job.eval else None,
        "warning": doubt,
        "kept_epoch": outcome.kept_epoch,
        "skipped_steps": outcome.skipped_steps,
        "truncated": {k: int(part.tokens.truncated.sum()) for k, part in parts.items() if part},
        "ran_with": {
            "device": runtime.device,
            "hardware": runtime.hardware,
            "precision": runtime.precision,
            "xla": runtime.compiles,
            "batching": job.plan.name,
            "micro_batches": memory.micro_batches,
            "recompute": memory.recompute,
            "replicas": memory.replicas,
            "workers": workers,
            "tfbert": __version__,
            "model_commit": job.spec.checkpoint.commit,
        },
        "speed": meter.summary(runtime.compiles) | {"estimated_memory_bytes": planner.need(memory)},
        "tensors": {k: v for k, v in job.spec.account().items() if k != "used"},
    }
    page = run_report(metrics, folder.lines(), to_yaml(config), meter.timeline.marks, scored)
    write(partial(write_text, folder.path / "report.html", page))
    if planner.budget.is_limit and runtime.device == "CPU":
        planner.budget.warn_if_passed(metrics["speed"]["peak_memory_bytes"])
    write(partial(write_text, folder.metrics, to_json(metrics, indent=2) + "\n"))
    return metrics
