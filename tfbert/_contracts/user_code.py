"""The parts of a run that a Python program gives as code, and that no config can hold."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any, Self

import numpy as np

from tfbert._base.errors import TfbertError

_CALLBACK_PACKAGES = {"TensorBoard": "tensorboard", "RemoteMonitor": "requests"}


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
        _require_packages(callbacks)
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


def _require_packages(callbacks: Sequence[Any]) -> None:
    """Keras would find these missing only at the end of the first epoch."""
    for kind in (kind.__name__ for callback in callbacks for kind in type(callback).__mro__):
        package = _CALLBACK_PACKAGES.get(kind)
        if package and not find_spec(package):
            raise TfbertError(f"the {kind} callback needs {package}. Run pip install {package}.")


def _name(function: Any) -> str:
    function = getattr(function, "func", function)  # of a functools.partial
    name = getattr(function, "__name__", None) or getattr(function, "name", None)
    return str(name or type(function).__name__).strip("<>")
