"""Refuse a job that the two sides cannot run alike, and warn of settings that parity ignores."""

from importlib.util import find_spec

from tfbert._base.console import say, warn
from tfbert._base.cuda import mixed_libraries
from tfbert._base.errors import TfbertError, listing
from tfbert._base.extras import require_onnx_extra
from tfbert._config.run_config import DEFAULTS, RunConfig
from tfbert._contracts.job import Job
from tfbert._data.columns.token_ids import are_ids
from tfbert._settings.shared import Settings
from tfbert.parity._baselines import KERAS_STOCK, Baseline

_ONLY_FOR_TRAIN = ("memory_limit", "micro_batches", "recompute", "tune_thresholds", "folds")


def check_config(config: RunConfig) -> None:
    mixed = mixed_libraries()
    if mixed and config.device != "cpu":
        warn(mixed)
    if config.lora_rank or config.freeze_layers or config.freeze_embeddings:
        raise TfbertError("parity trains every weight. Remove lora_rank and the freeze settings.")
    if config.sample_weight or config.label_smoothing:
        raise TfbertError(
            "parity uses the models' own losses. Remove sample_weight and label_smoothing."
        )
    ignored = [
        name for name in _ONLY_FOR_TRAIN if getattr(config, name) not in (DEFAULTS[name], False)
    ]
    if ignored:
        warn(f"parity takes whole steps and writes no run, so it ignores {listing(ignored)}.")


def check_job(job: Job) -> None:
    splits = [split for split in (job.train, job.eval) if split]
    if any(are_ids(split.source[0]) for split in splits):
        raise TfbertError("parity compares the tokenizers too, so it needs texts. Set --text.")
    if job.spec.architecture.embedder and not find_spec("sentence_transformers"):
        raise TfbertError("parity compares an embedder with sentence-transformers. Install that.")
    if job.spec.task.columns.needs_pairs and any(s.tokens.truncated.any() for s in splits):
        raise TfbertError("PyTorch would not cut the longest questions. Raise --max-length.")
    if job.spec.task.columns.reads_words and any(split.tokens.window for split in splits):
        raise TfbertError("PyTorch would cut the longest texts' tags off. Raise --max-length.")


def warn_of_early_stopping(config: Settings) -> None:
    if config.early_stopping or config.keep_best:
        warn(
            "both sides train every step and keep the last, whatever early_stopping and keep_best "
            "say."
        )


def usable_baselines(job: Job, baselines: list[Baseline], needs_one: bool) -> list[Baseline]:
    """Return the baselines that have a model for the job."""
    for baseline in baselines:
        if not baseline.trains:
            _require_exported_baseline(job, baseline)
    if KERAS_STOCK not in baselines or _keras_hub_can_run(job):
        return baselines
    others = [baseline for baseline in baselines if baseline != KERAS_STOCK]
    if needs_one and not others:
        raise TfbertError("keras-stock has no model for this job. Choose other --contenders.")
    say("Baselines", "keras-stock has no model for this job, and is left out")
    return others


def _require_exported_baseline(job: Job, baseline: Baseline) -> None:
    if not job.spec.task.is_labeller:
        raise TfbertError(
            f"{baseline.name} runs only encoders that label texts or words. Remove it from "
            "--contenders."
        )
    if baseline.framework == "onnxruntime":
        require_onnx_extra(baseline.name)
    elif not find_spec("openvino"):
        raise TfbertError("openvino is not installed. Run pip install openvino.")


def _keras_hub_can_run(job: Job) -> bool:
    return (
        job.spec.task.labels_whole_texts
        and job.spec.task.labels.groups(job.train.targets) is None
        and job.train.soft_targets is None
        and job.spec.checkpoint.family.kerashub_class is not None
        and job.preprocessor.long_texts == "head"
    )
