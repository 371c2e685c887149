"""A job's peak memory, from its shapes. The factors are fitted to peaks measured on a CPU."""

from tfbert._data.batching.batch import Layout, TargetLayout, size
from tfbert._data.batching.rows import generation_rows, row_width, source_width
from tfbert._data.batching.targets import target_rows
from tfbert._families.family import Architecture
from tfbert._memory.budget import Budget
from tfbert._specs.job import Job
from tfbert._specs.model_spec import ModelSpec
from tfbert._tasks.preprocessor import Preprocessor

_FLOAT = 4
_PROGRAMS = 380 << 20  # the compiler's work, and its code
_LIBRARIES = 140 << 20  # for scores and plots, or for a file's next rows
_WITHOUT_XLA = 1.4  # nothing is fused


def training_bytes(
    job: Job,
    budget: Budget,
    compiles: bool,
    parts: int,
    recompute: bool,
    scoring_tokens: int,
    reduces: bool,
) -> int:
    spec, config, plan = job.spec, job.config, job.split(parts)
    settings, layers = spec.checkpoint.settings, spec.checkpoint.settings.num_layers
    used = len(job.used_ids) * (settings.embedding_width or settings.width)
    sizes = spec.sizes | {"embeddings.tokens.table": used}
    adapters = (config.lora_rank or 0) * sum(
        row.shape[0] * len(row.theirs) + row.shape[-1]
        for row in spec.rows
        if row.ours.endswith("kernel") and job.trains(f"{row.ours}.lora.")
    )
    learning = _FLOAT * (sum(n for name, n in sizes.items() if job.trains(name)) + adapters)
    # The weights, Adam's two moments, and for a split step the sums and a copy on their way out.
    held = _FLOAT * sum(sizes.values()) + learning * (4 if parts > 1 else 2)

    def step(layout: Layout) -> float:
        dense, links = _layer(settings, layout)
        inputs, logits = _FLOAT * size(layout) * settings.width * layers, 0.0
        kept = max(1, layers - config.freeze_layers) * (dense + 2.2 * links) + 1.3 * links
        if (target := plan.targets.get(layout)) and settings.decoder:
            kept += settings.decoder.num_layers * _decoder_layer(settings, layout, target)
            logits = 2.5 * _FLOAT * target.tokens * settings.vocab_size
        if recompute:
            return inputs + max(1.5 * dense + 3.5 * links, logits) + learning
        kept = (kept + logits) * (1 if compiles else _WITHOUT_XLA)
        # A split step adds each gradient to its sum at once; a whole one holds them all to clip.
        return max(kept, learning) if parts > 1 else kept + learning

    passing = max(*map(step, plan.layouts), 2 * learning * reduces)
    if job.eval:
        longest = min(int(job.eval.tokens.lengths.max()), job.preprocessor.max_length)
        passing = max(passing, _forward(settings, longest, scoring_tokens))
        held += _caches(job.preprocessor, scoring_tokens) + spec.bytes * bool(settings.decoder)
    # The host holds the weights once as they were read, and once as they are saved.
    host = 2 * spec.bytes + learning * config.keep_best + _LIBRARIES
    programs = _PROGRAMS * (2 if settings.decoder else 1)
    return int(budget.in_use + held + passing + programs + host * (budget.device == "CPU"))


def prediction_bytes(
    spec: ModelSpec, preprocessor: Preprocessor, budget: Budget, tokens: int
) -> int:
    passing = _forward(spec.checkpoint.settings, preprocessor.max_length, tokens)
    host = (spec.bytes + _LIBRARIES) * (budget.device == "CPU")
    held = spec.bytes + _caches(preprocessor, tokens)
    return int(budget.in_use + held + passing + _PROGRAMS / 2 + host)


def _layer(settings: Architecture, layout: Layout) -> tuple[float, float]:
    """What a layer's dense parts keep for the backward pass, and one array of attention weights."""
    dense = size(layout) * (10.5 * settings.width + (2 + 2 * settings.gated) * settings.ffn_width)
    links = settings.num_heads * sum(rows * width * width for rows, width in layout)
    return _FLOAT * dense, _FLOAT * links


def _decoder_layer(settings: Architecture, layout: Layout, target: TargetLayout) -> float:
    rows = target_rows(layout, target)
    dense = 1.3 * _layer(settings, ((1, target.tokens),))[0]
    gathered = _FLOAT * settings.width * (4 * size(rows) + 2 * size(layout))
    across = sum(
        count * width * own for (count, width), own in zip(layout, target.widths, strict=True)
    )
    return (
        dense + gathered + 2.2 * (_layer(settings, rows)[1] + _FLOAT * settings.num_heads * across)
    )


def _caches(preprocessor: Preprocessor, tokens: int) -> int:
    """Generation's keys and values."""
    settings, beams = preprocessor.checkpoint.settings, preprocessor.beams or 1
    if not settings.decoder:
        return 0
    each = source_width(preprocessor.max_length) // beams + (preprocessor.max_target_length or 0)
    width = 2 * settings.num_heads * settings.head_width
    return _FLOAT * generation_rows(tokens, beams) * each * width * settings.decoder.num_layers


def _forward(settings: Architecture, longest: int, tokens: int) -> float:
    width = row_width(longest)
    dense, links = _layer(settings, ((max(1, tokens // width), width),))
    return 2 * dense + 4 * links + _FLOAT * tokens * settings.vocab_size * bool(settings.decoder)
