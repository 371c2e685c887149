"""What the sides and the stages measure.

A field's name, or its alias, is a key in report.json and in the files of stages/, so it is fixed.
"""

from dataclasses import dataclass
from typing import Annotated, Generic, Literal, TypeVar

from pydantic import Field

from tfbert.parity._json import Measured, Omitted

T = TypeVar("T")
Verdict = Literal["match", "differs", "inconclusive"]
Work = Literal["train", "predict"]
LossCurve = list[tuple[int, Measured]]  # pairs of a step and the mean loss since the pair before
# For each text: a row of logits, a row for each word, or a generated text.
Predictions = list[list[float]] | list[list[list[float]]] | list[str]

WORKS: tuple[Work, ...] = ("train", "predict")


@dataclass(frozen=True)
class BothSides(Generic[T]):
    tfbert: T
    pytorch: T


@dataclass(frozen=True)
class Failure:
    """Stands in for the result of a stage in which a side failed."""

    failed: str


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """How far tfbert is from PyTorch at one point of the computation, such as a layer."""

    stage: str  # the name of that point
    worst: str  # the tensor whose error is largest, relative to its tolerance
    error: Measured
    tolerance: Measured
    compared: int  # tensors, or texts for token ids
    failed: int  # of those compared
    verdict: Verdict
    pytorch_noise: Omitted[float] = None  # set where PyTorch's own rounding explains the error
    precision: Omitted[str] = None  # set where the comparison is quoted as the first divergence


# The numerics stage


@dataclass(frozen=True, kw_only=True)
class NumericsSettings:
    """The training settings that the numerics stage puts in place of the user's."""

    learning_rate: float
    weight_decay: float
    clip_norm: float
    warmup: float
    dropout: float
    batch_size: int
    max_steps: int


@dataclass(frozen=True, kw_only=True)
class NumericsPass:
    """Every comparison in one precision."""

    precision: str
    stages: list[Comparison]
    losses: BothSides[list[Measured]]


@dataclass(frozen=True, kw_only=True)
class Numerics:
    verdict: Verdict
    divergence: Comparison | None
    settings: NumericsSettings
    passes: list[NumericsPass]


# The speed stage


@dataclass(frozen=True, kw_only=True)
class Turn:
    """One side's timed work in one round of a benchmark."""

    seconds: float
    tokens: int | float = 0  # without padding; a baseline leaves it to the parent to count them
    computed_tokens: Omitted[int] = None  # with padding
    compiled: Omitted[bool] = None  # whether the time includes a compilation
    peak_memory_bytes: Omitted[int] = None


@dataclass(frozen=True, kw_only=True)
class TurnWithOutputs(Turn):
    """A turn of tfbert's prediction code."""

    logits: Predictions | None  # None unless they were asked for


@dataclass(frozen=True, kw_only=True)
class BenchmarkResult:
    """The turns of two sides. In the speed stage tfbert is the first."""

    ratio: float  # the first's rate over the second's
    round_ratios: list[float]
    rates: tuple[float, float]  # real tokens per second
    turns: tuple[list[TurnWithOutputs | Turn], list[Turn]]
    examples: int = 0  # that each side worked through, over all rounds


@dataclass(frozen=True, kw_only=True)
class WarmUp:
    """What it cost tfbert to reach a steady training step."""

    startup_seconds: float
    compile_seconds: float
    step_seconds: float
    peak_memory_bytes: int


@dataclass(frozen=True, kw_only=True)
class OurResult(WarmUp):
    """What the speed stage measured of tfbert outside the benchmarks."""

    epoch_real_token_share: float


@dataclass(frozen=True, kw_only=True)
class BaselineResult:
    """The benchmarks against one baseline. If it failed, what was measured until then."""

    epoch_real_token_share: Omitted[float] = None
    startup_seconds: Omitted[float] = None
    train: Omitted[BenchmarkResult] = None
    compile_seconds: Omitted[float] = None
    peak_memory_bytes: Omitted[int] = None
    predict: Omitted[BenchmarkResult] = None
    failed: Omitted[str] = None
    other_precision: Omitted[str] = None  # of both sides, if it was not the job's

    @property
    def benchmarks(self) -> dict[Work, BenchmarkResult]:
        """Those that finished."""
        by_work: dict[Work, BenchmarkResult | None] = {"train": self.train, "predict": self.predict}
        return {work: result for work, result in by_work.items() if result}


@dataclass(frozen=True, kw_only=True)
class Speed:
    verdict: Verdict
    divergence: Comparison | None
    check: Comparison  # of the timed prediction code's outputs
    rounds: int
    matmul_rate: Annotated[float, Field(alias="product_rate")]  # the best FLOP/s of any library
    forward_flops_per_token: float
    mean_length: float
    timed_mean_length: float
    tfbert: OurResult
    baselines: Annotated[dict[str, BaselineResult], Field(alias="rivals")]


# The ablation


@dataclass(frozen=True, kw_only=True)
class Variant:
    """tfbert's training step with one more speed-up than the variant before."""

    name: str
    gain: Omitted[float] = None
    round_gains: Omitted[list[float]] = None
    over: Omitted[str] = None  # the variant that it was timed against
    tokens_per_second: Omitted[float] = None
    skipped: Omitted[str] = None
    failed: Omitted[str] = None


@dataclass(frozen=True)
class Ablation:
    variants: Annotated[list[Variant], Field(alias="rungs")]


# The accuracy stage


@dataclass(frozen=True, kw_only=True)
class FineTune:
    """One side's training run with one seed."""

    scores: dict[str, int | Measured | str | list[str]]  # the metrics, and a task's notes on them
    losses: LossCurve

    def score(self, metric: str) -> float:
        value = self.scores[metric]
        assert isinstance(value, int | float)
        return value


@dataclass(frozen=True, kw_only=True)
class PairedTest:
    """Whether tfbert's scores are worse than PyTorch's by more than a margin."""

    margin: Measured
    difference: Measured  # the mean over the seeds; above 0 where tfbert is better
    interval: tuple[float, float] | None = None
    seeds_needed: int | None = None  # to settle an inconclusive test
    verdict: Verdict


@dataclass(frozen=True, kw_only=True)
class Accuracy(PairedTest):
    metric: str
    seeds: list[int]
    scores: BothSides[list[Measured]]
    losses: BothSides[LossCurve]  # with the first seed


StageResult = Numerics | Speed | Ablation | Accuracy


@dataclass(frozen=True, kw_only=True)
class StageResults:
    """Each stage's result, or None if it was not asked for or has not finished."""

    numerics: Omitted[Numerics | Failure] = None
    speed: Omitted[Speed | Failure] = None
    ladder: Omitted[Ablation | Failure] = None  # named after its flag
    accuracy: Omitted[Accuracy | Failure] = None

    def finished(self) -> dict[str, StageResult | Failure]:
        """Return the results that there are, by the stage's name."""
        return {name: result for name, result in vars(self).items() if result is not None}
