"""The few operations that take a model's time, in their plain form.

An engine may swap in a subclass that gives the same results sooner on its device.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from keras import ops

from tfbert._models import Tensor

_UNSEEN = -1e9


class Arithmetic:
    def product(self, left: Tensor, right: Tensor, transposed: bool = False) -> Tensor:
        """`left @ right` on the last two axes, or `left @ right.T`, in the operands' type."""
        return ops.matmul(left, ops.swapaxes(right, -1, -2) if transposed else right)

    def gelu(self, values: Tensor) -> Tensor:
        return 0.5 * values * (1 + ops.erf(values * 0.5**0.5))

    def normalize(self, values: Tensor, epsilon: float, centres: bool) -> Tensor:
        centred = values - ops.mean(values, axis=-1, keepdims=True) if centres else values
        return centred * ops.rsqrt(ops.mean(ops.square(centred), axis=-1, keepdims=True) + epsilon)

    def moved(self, values: Tensor, sources: Tensor, inverse: Tensor) -> Tensor:
        """The rows `sources`, and zeros for a negative one. `inverse` says where each row goes."""
        rows = ops.take(values, ops.maximum(sources, 0), axis=0)
        return ops.where(ops.expand_dims(sources >= 0, 1), rows, ops.zeros((), rows.dtype))

    def softmax(self, scores: Tensor, visible: Tensor) -> Tensor:
        return ops.softmax(ops.where(visible, scores, _UNSEEN), axis=-1)


_PLAIN = Arithmetic()
_current: ContextVar[Arithmetic] = ContextVar("arithmetic", default=_PLAIN)


def arithmetic() -> Arithmetic:
    return _current.get()


@contextmanager
def using(choice: Arithmetic) -> Iterator[None]:
    token = _current.set(choice)
    try:
        yield
    finally:
        _current.reset(token)
