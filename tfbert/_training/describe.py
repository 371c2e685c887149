"""What the console says about a job before its first step."""

from collections.abc import Callable

from tfbert._base.console import say, say_routinely, warn
from tfbert._base.errors import listing
from tfbert._base.options import option
from tfbert._contracts.job import Job
from tfbert._data.batching.batch import Layout
from tfbert._data.batching.plan_base import Plan
from tfbert._data.batching.tokenized_split import TokenizedSplit
from tfbert._tasks.registry import few_shot_form

_LEAST_STEPS = 30
_LEAST_STEPS_A_LABEL = 2
_HOW_BATCHED = {"pack": "packed into", "bucket": "sorted by length into", "fixed": "padded to"}


def describe_job(job: Job, plan: Plan) -> None:
    """Print the model, the data and the steps. `plan` is the job's, split to fit in memory."""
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
    say_routinely("Batches", f"{_HOW_BATCHED[plan.name]} {shapes}; {share}")


def _warn_of_few_steps(job: Job) -> None:
    task = job.spec.task
    could_be_few_shot = few_shot_form(task) and len(job.train.source) == 1
    least = max(_LEAST_STEPS, _LEAST_STEPS_A_LABEL * len(task.labels))
    if could_be_few_shot and job.spec.match.keeps_nothing and job.steps < least:
        warn(
            f"{job.steps} steps are too few for a new head to learn much. With a few rows for each "
            f"label, add {option('few_shot', True)}; otherwise train for more {option('epochs')}."
        )


def _rows_in_words(layout: Layout) -> str:
    groups = [f"{rows} {'row' if rows == 1 else 'rows'} of {width}" for rows, width in layout]
    groups[0] += " tokens"
    return " and ".join(groups)


def _describe_long_texts(job: Job) -> None:
    preprocessor = job.preprocessor
    limit = preprocessor.max_length
    cut = f"texts, at {limit} tokens"
    if preprocessor.long_texts == "head_tail":
        cut += " of head and tail"
    if preprocessor.long_texts == "windows":
        words = f"texts need several of {limit} tokens"
        _say_counts(job, "Windows", lambda split: (split.tokens.lengths > limit).sum(), words)
        cut = "questions, to leave room for their contexts"
    _say_counts(job, "Truncated", lambda split: split.tokens.truncated.sum(), cut)
    if preprocessor.generation.most_tokens:
        words = f"targets, at {preprocessor.generation.most_tokens} tokens"
        _say_counts(job, "Truncated", lambda split: split.truncated_targets, words)


def _say_counts(job: Job, topic: str, count: Callable[[TokenizedSplit], int], words: str) -> None:
    """Say "3 of 900 training and 0 of 100 evaluation", and then `words`."""
    splits = {"training": job.train, "evaluation": job.eval}
    counts = {name: (count(split), len(split)) for name, split in splits.items() if split}
    shown = " and ".join(f"{some:,} of {total:,} {name}" for name, (some, total) in counts.items())
    tell = say if any(some for some, _ in counts.values()) else say_routinely
    tell(topic, f"{shown} {words}")
