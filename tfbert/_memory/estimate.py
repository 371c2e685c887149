"""A job's peak memory, from its shapes. The factors are fitted to peaks measured on a CPU."""

from tfbert._checkpoints.family import Settings
from tfbert._checkpoints.head import Start
from tfbert._data.batch import Layout, size
from tfbert._data.rows import row_width
from tfbert._job import Job
from tfbert._memory.budget import Budget

_FLOAT = 4
_PROGRAMS = 380 << 20  # the compiler's work, and its code
_LIBRARIES = 140 << 20  # for scores and plots, or for a file's next rows
_WITHOUT_XLA = 1.4  # nothing is fused


def training_bytes(
    job: Job, budget: Budget, compiles: bool, parts: int, recompute: bool, scoring_tokens: int
) -> int:
    start, config = job.start, job.config
    settings = start.checkpoint.settings
    used = len(job.used_ids) * (settings.embedding_width or settings.width)
    sizes = start.sizes | {"embeddings.tokens.table": used}
    adapters = (config.lora_rank or 0) * (8 * settings.width + 2 * settings.ffn_width)
    layers = settings.num_layers - config.freeze_layers
    learning = _FLOAT * (
        sum(n for name, n in sizes.items() if job.trains(name)) + layers * adapters
    )
    # The weights, Adam's two moments, and for a split step the sums and a copy on their way out.
    held = _FLOAT * sum(sizes.values()) + learning * (4 if parts > 1 else 2)

    def step(layout: Layout) -> float:
        dense, links = _layer(settings, layout)
        if recompute:
            inputs = _FLOAT * size(layout) * settings.width * settings.num_layers
            return inputs + 1.5 * dense + 3.5 * links + learning
        kept = max(1, layers) * (dense + 2.2 * links) + 1.3 * links
        return max(kept * (1 if compiles else _WITHOUT_XLA), learning)

    passing = max(map(step, job.split(parts).layouts))
    if job.eval:
        longest = int(job.eval.tokens.lengths.max())
        passing = max(passing, _forward(settings, longest, scoring_tokens))
    # The host holds the weights once as they were read, and once as they are saved.
    host = 2 * start.bytes + learning * config.keep_best + _LIBRARIES
    return int(budget.in_use + held + passing + _PROGRAMS + host * (budget.device == "CPU"))


def prediction_bytes(start: Start, budget: Budget, max_length: int, tokens: int) -> int:
    passing = _forward(start.checkpoint.settings, max_length, tokens)
    host = (start.bytes + _LIBRARIES) * (budget.device == "CPU")
    return int(budget.in_use + start.bytes + passing + _PROGRAMS / 2 + host)


def _layer(settings: Settings, layout: Layout) -> tuple[float, float]:
    """What a layer's dense parts keep for the backward pass, and one array of attention weights."""
    dense = size(layout) * (10.5 * settings.width + 2 * settings.ffn_width)
    links = settings.num_heads * sum(rows * width * width for rows, width in layout)
    return _FLOAT * dense, _FLOAT * links


def _forward(settings: Settings, longest: int, tokens: int) -> float:
    width = row_width(longest)
    dense, links = _layer(settings, ((max(1, tokens // width), width),))
    return 2 * dense + 4 * links
