"""A job's peak memory, from its shapes. The factors are fitted to peaks measured on a CPU."""

import math
from typing import NamedTuple

from tfbert._contracts.job import Job
from tfbert._contracts.model_spec import ModelSpec
from tfbert._contracts.preprocessor import Preprocessor
from tfbert._data.batching.batch import Layout, TargetLayout, size
from tfbert._data.batching.rows import (
    BLOCKS_IN_A_BAND,
    QUERIES_AT_ONCE,
    generation_rows,
    row_width,
    source_width,
    uses_banded_attention,
    uses_chunked_attention,
)
from tfbert._data.batching.targets import target_rows
from tfbert._families.architecture import Architecture
from tfbert._families.weights import TOKEN_TABLE
from tfbert._kernels.library import instruction_set
from tfbert._memory.budget import Budget

_FLOAT = 4
_PROGRAMS = 380 << 20  # the compiler's work, and its code, for one stack of blocks
_LIBRARIES = 140 << 20  # for scores and plots, or for a file's next rows
_WITHOUT_XLA = 1.4  # nothing is fused


class _LayerBytes(NamedTuple):
    dense: float  # what its dense parts keep for the backward pass
    attention: float  # one array of attention weights


def training_bytes(
    job: Job,
    budget: Budget,
    *,
    compiles: bool,
    splits: int,
    recompute: bool,
    scoring_tokens: int,
    has_replicas: bool,
) -> int:
    """`splits` is the number of micro-batches in a step, over all replicas."""
    spec = job.spec
    architecture = spec.architecture
    sizes = spec.sizes | {TOKEN_TABLE: len(job.used_ids) * architecture.embeddings.width}
    learned = sum(count for name, count in sizes.items() if job.trains(name)) + _adapters(job)
    gradients = _FLOAT * learned
    # Adam's two moments, and for a split step the sums and a copy on their way out.
    copies = 4 if splits > 1 else 2
    held = _FLOAT * sum(sizes.values()) + copies * gradients

    holds_scores = _holds_scores(architecture, budget) or not compiles
    plan = job.split_plan(splits)
    temporary = 2.0 * gradients if has_replicas else 0.0
    for layout in plan.layouts:
        target = plan.targets.get(layout)
        if architecture.decoder and architecture.decoder.reads_source:
            target = TargetLayout(size(layout), tuple(width for _, width in layout))
        if recompute:
            step = (
                _recomputed(architecture, layout, target, holds_scores)
                + _masked_logits(job, layout)
                + gradients
            )
        else:
            slots = math.ceil(job.plan.batch_size / splits)
            kept = _activations(job, layout, target, slots, holds_scores)
            if not compiles:
                kept *= _WITHOUT_XLA
            # A split step adds each gradient to its sum at once. A whole one holds all, to clip.
            step = max(kept, gradients) if splits > 1 else kept + gradients
        temporary = max(temporary, step)

    if job.eval:
        longest = min(int(job.eval.tokens.lengths.max()), job.preprocessor.max_length)
        temporary = max(temporary, _forward(architecture, longest, scoring_tokens, holds_scores))
    if job.eval and architecture.generates:  # generation runs on a copy of the model
        held += _caches(job.preprocessor, scoring_tokens) + spec.bytes
    stacks = 2 if architecture.decoder else 1
    total = budget.in_use + held + temporary + stacks * _PROGRAMS
    if budget.device == "CPU":
        # The host holds the weights once as they were read, and once as they are saved.
        total += 2 * spec.bytes + _LIBRARIES
        if job.config.keep_best:
            total += gradients
    return int(total)


def prediction_bytes(
    spec: ModelSpec, preprocessor: Preprocessor, budget: Budget, tokens: int
) -> int:
    held = spec.bytes + _caches(preprocessor, tokens)
    temporary = _forward(spec.architecture, preprocessor.max_length, tokens)
    host = spec.bytes + _LIBRARIES if budget.device == "CPU" else 0
    return int(budget.in_use + held + temporary + _PROGRAMS / 2 + host)


def _holds_scores(architecture: Architecture, budget: Budget) -> bool:
    """Whether all attention scores exist at once. tfbert's own kernel holds only a few rows."""
    has_kernels = budget.device == "CPU" and instruction_set()
    return architecture.positions.bias_scores or not has_kernels


def _adapters(job: Job) -> int:
    """Return how many numbers LoRA adds."""
    return (job.config.lora_rank or 0) * sum(
        row.shape[0] * len(row.theirs) + row.shape[-1]
        for row in job.spec.rows
        if row.ours.endswith("kernel") and job.trains(f"{row.ours}.lora.")
    )


def _activations(
    job: Job, layout: Layout, target: TargetLayout | None, slots: int, holds_scores: bool
) -> float:
    architecture = job.spec.architecture
    last = architecture.num_layers - 1
    learning = range(min(job.config.freeze_layers, last), last + 1)
    windows = [architecture.attention.window(i) for i in learning]
    layers = [_layer(architecture, layout, window, holds_scores) for window in windows]
    widest = max(width for _, width in layout)
    has_few_slots = slots <= widest and not job.train.tokens.window
    if job.spec.cls_only and has_few_slots and not architecture.attention_knows_positions(last):
        # Only first tokens attend in the last layer.
        layers[-1] = layers[-1]._replace(attention=layers[-1].attention * slots / widest)
    kept = sum(layer.dense + 2.2 * layer.attention for layer in layers)
    kept += 1.3 * max(layer.attention for layer in layers)
    if target and architecture.decoder:
        kept += architecture.decoder.num_layers * _decoder_layer(architecture, layout, target)
    return kept + _target_logits(architecture, target) + _masked_logits(job, layout)


def _masked_logits(job: Job, layout: Layout) -> float:
    rows = job.spec.task.vocabulary_logit_rows(size(layout), job.plan.batch_size)
    return 2.5 * _FLOAT * rows * job.spec.architecture.embeddings.vocab_size


def _recomputed(
    architecture: Architecture, layout: Layout, target: TargetLayout | None, holds_scores: bool
) -> float:
    """Each layer's input is kept, and one stage at a time is at work."""
    layer = _layer(architecture, layout, holds_scores=holds_scores)
    inputs = _FLOAT * size(layout) * architecture.width * architecture.num_layers
    at_work = 1.5 * layer.dense + 3.5 * layer.attention
    return inputs + max(at_work, _target_logits(architecture, target))


def _target_logits(architecture: Architecture, target: TargetLayout | None) -> float:
    if target is None or not architecture.generates:
        return 0.0
    return 2.5 * _FLOAT * target.tokens * architecture.embeddings.vocab_size


def _layer(
    architecture: Architecture, layout: Layout, window: int | None = None, holds_scores: bool = True
) -> _LayerBytes:
    attention = architecture.attention
    dense = size(layout) * (10.5 * architecture.width + 2 * architecture.feed_forward.up_width)
    if not holds_scores:
        return _LayerBytes(_FLOAT * dense, 0.0)
    pairs = 0
    for rows, width in layout:
        if window and uses_banded_attention(width, window):
            pairs += rows * width * BLOCKS_IN_A_BAND * window
            dense += rows * width * 2 * BLOCKS_IN_A_BAND * attention.width  # keys and values
        else:
            pairs += rows * width * width
    if architecture.positions.disentangled:
        pairs *= 2  # for the scores against distances
    return _LayerBytes(_FLOAT * dense, _FLOAT * attention.num_heads * pairs)


def _decoder_layer(architecture: Architecture, layout: Layout, target: TargetLayout) -> float:
    rows = target_rows(layout, target)
    dense = 1.3 * _layer(architecture, ((1, target.tokens),)).dense
    moved_into_rows = _FLOAT * architecture.width * (4 * size(rows) + 2 * size(layout))
    groups = zip(layout, target.widths, strict=True)
    cross_pairs = sum(count * width * target_width for (count, width), target_width in groups)
    cross_attention = _FLOAT * architecture.attention.num_heads * cross_pairs
    return dense + moved_into_rows + 2.2 * (_layer(architecture, rows).attention + cross_attention)


def _caches(preprocessor: Preprocessor, tokens: int) -> int:
    """Return the size of generation's keys and values."""
    architecture = preprocessor.checkpoint.architecture
    if not (architecture.decoder and architecture.generates):
        return 0
    beams = preprocessor.generation.beams
    most_tokens = preprocessor.generation.most_tokens
    in_a_row = source_width(preprocessor.max_length) // beams + most_tokens
    for_a_token = 2 * architecture.attention.width * architecture.decoder.num_layers
    return _FLOAT * generation_rows(tokens, beams) * in_a_row * for_a_token


def _forward(
    architecture: Architecture, longest: int, tokens: int, holds_scores: bool = True
) -> float:
    width = row_width(longest)
    layer = _layer(architecture, ((max(1, tokens // width), width),), holds_scores=holds_scores)
    logits = _FLOAT * tokens * architecture.embeddings.vocab_size if architecture.generates else 0
    scores = layer.attention
    if uses_chunked_attention(width) and not architecture.attends_in_rows:
        scores *= QUERIES_AT_ONCE / width
    return 2 * layer.dense + 4 * scores + logits
