"""The few operations that take a model's time, in their plain form.

An engine may swap in a subclass that gives the same results sooner on its device.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from keras import ops

from tfbert._families.int8 import LARGEST
from tfbert._kernels.calls import Dropout, Heads, NormWeights, Packed, Sequences
from tfbert._models import Tensor
from tfbert._models.dropout import drop_at

MASKED_SCORE = -1e9
LEAST_PEAK = 1e-30  # for a row of zeros


def float_type(precision: str) -> str:
    """Return the dtype of a matrix multiplication's operands. int16 rounds them only inside."""
    return "float32" if precision == "int16" else precision


class Kernels:
    has_flat_attention = False

    def apply_block(self, block: Any, state: Any, inputs: dict[str, Any]) -> Tensor:
        """Return a transformer block's hidden states."""
        return block.call(state, block.dropout_sites(), **inputs)

    def matmul(self, left: Tensor, right: Tensor, transposed: bool = False) -> Tensor:
        """Return `left @ right` on the last two axes, or `left @ right.T`, in their own dtype."""
        return ops.matmul(left, ops.swapaxes(right, -1, -2) if transposed else right)

    def linear(
        self,
        inputs: Tensor,
        kernel: Tensor,
        bias: Tensor | None,
        precision: str,
        transposed: bool = False,
        through_gelu: bool = False,
    ) -> Tensor:
        """Return `inputs @ kernel + bias` in float32, with GELU applied first if asked."""
        if through_gelu:
            inputs = self.gelu(inputs)
        dtype = float_type(precision)
        outputs = self.matmul(ops.cast(inputs, dtype), ops.cast(kernel, dtype), transposed)
        outputs = ops.cast(outputs, "float32")
        return outputs if bias is None else outputs + bias

    def packed_linear(
        self, inputs: Tensor, kernel: Packed, bias: Tensor | None, through_gelu: bool
    ) -> Tensor:
        """Like `linear`. Only tfbert's own kernels can read the weights that they have packed."""
        raise NotImplementedError

    def flat_attention(
        self,
        queries: Tensor,
        keys_values: Tensor | None,
        sequences: Sequences,
        heads: Heads,
        dropout: Dropout | None,
    ) -> Tensor:
        """Attend on each sequence's own length, if `has_flat_attention`."""
        raise NotImplementedError

    def int8_matmul(self, values: Tensor, kernel: Tensor, transposed: bool) -> Tensor:
        """Multiply by an int8 kernel. Each row of `values` is rounded on a scale of its own."""
        peaks = ops.maximum(ops.max(ops.abs(values), axis=1, keepdims=True), LEAST_PEAK)
        rounded = ops.round(values * (LARGEST / peaks))
        return self.integer_matmul(rounded, kernel, transposed) * (peaks / LARGEST)

    def integer_matmul(self, rounded: Tensor, kernel: Tensor, transposed: bool) -> Tensor:
        """Multiply float32 values that would fit int8 by an int8 kernel, and return float32."""
        return self.matmul(rounded, ops.cast(kernel, "float32"), transposed)

    def gelu(self, values: Tensor) -> Tensor:
        return 0.5 * values * (1 + ops.erf(values * 0.5**0.5))

    def norm(
        self,
        inputs: Tensor,
        layer: NormWeights,
        change: Tensor | None = None,
        dropout: Dropout | None = None,
    ) -> Tensor:
        """Apply a normalization layer to `inputs + dropout(change)`."""
        if dropout:
            change = drop_at(change, dropout.seeds, dropout.rate, dropout.site)
        if change is not None:
            inputs = inputs + change
        outputs = self.normalize(inputs, layer.epsilon, layer.subtracts_mean) * layer.gamma
        return outputs if layer.beta is None else outputs + layer.beta

    def normalize(self, values: Tensor, epsilon: float, subtracts_mean: bool) -> Tensor:
        if subtracts_mean:
            values = values - ops.mean(values, axis=-1, keepdims=True)
        return values * ops.rsqrt(ops.mean(ops.square(values), axis=-1, keepdims=True) + epsilon)

    def move_rows(self, values: Tensor, sources: Tensor, inverse: Tensor) -> Tensor:
        """Return the rows `sources`, with zeros for a negative one.

        `inverse` says where each row goes, for a subclass's gradient.
        """
        rows = ops.take(values, ops.maximum(sources, 0), axis=0)
        return ops.where(ops.expand_dims(sources >= 0, 1), rows, ops.zeros((), rows.dtype))

    def softmax(self, scores: Tensor, visible: Tensor) -> Tensor:
        return ops.softmax(ops.where(visible, scores, MASKED_SCORE), axis=-1)


_PLAIN = Kernels()
_current: ContextVar[Kernels] = ContextVar("kernels", default=_PLAIN)


def current_kernels() -> Kernels:
    return _current.get()


@contextmanager
def using(choice: Kernels) -> Iterator[None]:
    token = _current.set(choice)
    try:
        yield
    finally:
        _current.reset(token)
