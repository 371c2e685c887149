"""The values that pass between the parent and a child process, and are never stored."""

from dataclasses import dataclass

from tfbert.parity._results import LossCurve, Predictions
from tfbert.parity._spec import Overrides, RowBatches


@dataclass(frozen=True, kw_only=True)
class Machine:
    """Where and how tfbert would run the job."""

    device: str  # CPU or GPU
    hardware: str
    precision: str
    warnings: tuple[str, ...]
    matmul_rate: float  # FLOP/s


@dataclass(frozen=True, kw_only=True)
class TraceRequest:
    """A short training run for a side to record. Both sides get the same request."""

    settings: Overrides
    rows: list[int]  # to train on
    batches: RowBatches  # the steps that tfbert makes of those rows, which PyTorch follows
    tokenized_rows: list[int]  # the rows whose token ids are recorded
    head: str  # the file of the head's first weights


@dataclass(frozen=True)
class ReferenceOutputs:
    """What PyTorch predicts for a few texts."""

    float32: Predictions
    reduced: Predictions | None  # in the job's precision, if that is not float32; TF32 for int16


@dataclass(frozen=True, kw_only=True)
class UnscoredFineTune:
    """PyTorch's training run. The parent scores it, so that both sides have the same metrics."""

    outputs: Predictions  # on the evaluation split
    losses: LossCurve
