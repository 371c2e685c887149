"""The parts of a run that a Python program gives as code, and that no config can hold."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from tfbert._base.errors import TfbertError


@dataclass(frozen=True)
class UserCode:
    callbacks: Sequence[Any] = ()
    loss: Callable[..., Any] | None = None
    metrics: Mapping[str, Callable[..., Any]] = field(default_factory=dict)

    @classmethod
    def of(
        cls, callbacks: Sequence[Any], loss: Any, metrics: Sequence[Any], taken: Iterable[str]
    ) -> Self:
        """`taken` are the names of the built-in scores."""
        if not all(map(callable, [*metrics, loss] if loss is not None else metrics)):
            raise TfbertError(
                "loss and each of metrics must be a function of (targets, logits). To choose "
                "among the built-in scores, set metric."
            )
        named = {_name(metric): metric for metric in metrics}
        if len(named) < len(metrics) or named.keys() & {*taken, "rows"}:
            raise TfbertError("a metric has the name of another score. Give each its own name.")
        return cls(callbacks, loss, named)

    @property
    def loss_name(self) -> str:
        return _name(self.loss) if self.loss else ""

    def scores(self, outputs: np.ndarray, targets: np.ndarray) -> dict[str, float]:
        scores = {}
        for name, metric in self.metrics.items():
            if hasattr(metric, "reset_state"):  # one of Keras's, which would add up the epochs
                metric.reset_state()
            scores[name] = float(np.mean(metric(targets, outputs)))
        return scores


def _name(function: Any) -> str:
    function = getattr(function, "func", function)  # of a functools.partial
    name = getattr(function, "__name__", None) or getattr(function, "name", None)
    return str(name or type(function).__name__).strip("<>")
