"""What the console says about a job before its first step."""

from collections.abc import Callable

from tfbert._base.console import say, warn
from tfbert._base.errors import listing
from tfbert._data.batching.batch import Layout
from tfbert._data.batching.plan_base import Plan
from tfbert._data.batching.tokenized_split import TokenizedSplit
from tfbert._specs.job import Job
from tfbert._tasks.few_shot.task import FEW_SHOT

_LEAST_STEPS = 30
_LEAST_STEPS_A_LABEL = 2
_HOW_BATCHED = {"pack": "packed into", "bucket": "sorted by length into", "fixed": "padded to"}


def describe_job(job: Job, plan: Plan) -> None:
    """`plan` is the job's, as it is split to fit in memory."""
    config = job.config
    spec = job.spec
    size = f"{spec.architecture.num_layers} layers of width {spec.architecture.width}"
    say("Model", f"{spec.checkpoint.source} ({spec.checkpoint.family.model_type}, {size})")
    spec.describe()
    spec.describe_head()
    if job.class_weights is not None:
        pairs = zip(spec.task.labels.names, job.class_weights, strict=True)
        say("Weights", listing(f"{label} {weight:.3g}" for label, weight in pairs))
    if not job.trains("embeddings"):
        frozen = f"the embeddings and {config.freeze_layers} layers"
        if config.lora_rank:
            frozen += f"; the rest learn through LoRA of rank {config.lora_rank}"
        say("Frozen", frozen)
    _describe_long_texts(job)
    steps = f"{job.steps:,} steps of {job.plan.batch_size} examples"
    say("Plan", f"{steps} at learning rate {config.learning_rate:g}")
    _warn_of_few_steps(job)
    shapes = ", or ".join(map(_rows_in_words, plan.layouts))
    share = f"{plan.real_token_share:.0%} of those tokens are text, the rest padding"
    say("Batches", f"{_HOW_BATCHED[plan.name]} {shapes}; {share}")


def _warn_of_few_steps(job: Job) -> None:
    task = job.spec.task
    could_be_few_shot = type(task) in FEW_SHOT and len(job.train.source) == 1
    least = max(_LEAST_STEPS, _LEAST_STEPS_A_LABEL * len(task.labels))
    if could_be_few_shot and job.spec.match.keeps_nothing and job.steps < least:
        warn(
            f"{job.steps} steps are too few for a new head to learn much. With a few rows for each "
            "label, add --few-shot; otherwise train for more --epochs."
        )


def _rows_in_words(layout: Layout) -> str:
    groups = [f"{rows} {'row' if rows == 1 else 'rows'} of {width}" for rows, width in layout]
    groups[0] += " tokens"
    return " and ".join(groups)


def _describe_long_texts(job: Job) -> None:
    preprocessor = job.preprocessor
    limit = preprocessor.max_length
    if preprocessor.long_texts == "windows":
        long = _counts(job, lambda split: int((split.tokens.lengths > limit).sum()))
        say("Windows", f"{long} texts need several of {limit} tokens")
        if any(split.tokens.truncated.any() for split in (job.train, job.eval) if split):
            cut = _counts(job, lambda split: int(split.tokens.truncated.sum()))
            say("Truncated", f"{cut} questions, to leave room for their contexts")
        return
    cut = _counts(job, lambda split: int(split.tokens.truncated.sum()))
    kept = " of head and tail" if preprocessor.long_texts == "head_tail" else ""
    say("Truncated", f"{cut} texts, at {limit} tokens{kept}")
    if preprocessor.max_target_length:
        cut = _counts(job, lambda split: split.truncated_targets)
        say("Truncated", f"{cut} targets, at {preprocessor.max_target_length} tokens")


def _counts(job: Job, count: Callable[[TokenizedSplit], int]) -> str:
    """Return words such as "3 of 900 training and 0 of 100 evaluation"."""
    splits = {"training": job.train, "evaluation": job.eval}
    return " and ".join(
        f"{count(split):,} of {len(split):,} {name}" for name, split in splits.items() if split
    )
