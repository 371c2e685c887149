"""One training run, from a config to a run folder."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from tfbert import __version__
from tfbert._checkpoints.save import save_classifier
from tfbert._config import RunConfig, to_yaml
from tfbert._console import say
from tfbert._data.sources import write_parquet
from tfbert._data.table import Table
from tfbert._files import atomic, to_json, write_text
from tfbert._job import prepare
from tfbert._reports.run import run_report
from tfbert._runs.folder import FORMAT_VERSION, RunFolder


def train(
    config: RunConfig, folder: RunFolder, tables: dict[str, Table], callbacks: Sequence[Any] = ()
) -> tuple[RunConfig, dict[str, Any]]:
    """Return the settings as resolved, and the metrics."""
    job = prepare(config, tables)
    tensors = job.start.tensors(config.seed)

    from tfbert._engine.loop import Loop
    from tfbert._engine.runtime import choose_runtime
    from tfbert._engine.trainer import Trainer

    runtime = choose_runtime(config.device, config.precision, config.xla)
    runtime.announce(job.plan.name)
    job.describe()
    config = replace(job.config, precision=runtime.precision, device=runtime.device.lower())
    history: list[dict[str, Any]] = []

    def log(line: dict[str, Any]) -> None:
        history.append(line)
        folder.log(line)

    loop = Loop(Trainer(job, runtime, tensors), log, callbacks)
    with folder.writing(new_inputs=bool(tables)):
        for name, table in tables.items():
            with atomic(folder.input(name)) as spare:
                write_parquet(table, spare)
        write_text(folder.path / "config.yaml", to_yaml(config))
        outcome = loop.run()
        save_classifier(folder.path / "model", job.start, outcome.tensors, job.usage)
        parts = {"train": job.train, "eval": job.eval}
        metrics = {
            "format_version": FORMAT_VERSION,
            "task": job.start.task.name,
            "steps": outcome.steps,
            "train_rows": len(job.train),
            "skipped_rows": job.skipped_rows,
            "eval": outcome.scores,
            "kept_epoch": outcome.kept_epoch,
            "skipped_steps": outcome.skipped_steps,
            "truncated": {k: int(part.tokens.truncated.sum()) for k, part in parts.items() if part},
            "ran_with": {
                "device": runtime.device,
                "hardware": runtime.hardware,
                "precision": runtime.precision,
                "xla": runtime.compiles,
                "batching": job.plan.name,
                "replicas": 1,
                "tfbert": __version__,
                "model_commit": job.start.checkpoint.commit,
            },
            "speed": loop.meter.summary(runtime.compiles),
            "tensors": {k: v for k, v in job.start.account().items() if k != "used"},
        }
        write_text(folder.path / "metrics.json", to_json(metrics, indent=2) + "\n")
        write_text(folder.path / "report.html", run_report(metrics, history, to_yaml(config)))
    say("Saved", str(folder.path))
    return config, metrics
