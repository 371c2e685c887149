"""Each kernel's inputs, outputs and settings. These describe a call, and run nothing."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from tfbert._base.hardware import usable_cores
from tfbert._kernels.library import KernelCall, KernelOutput, size_of

PANEL_COLUMNS = 64  # a packed matrix can be read from any multiple of this
Array = Any  # of numpy or TensorFlow


class Operand(NamedTuple):
    """A float32 matrix, and what happens to it on its way into a matrix multiplication."""

    values: Array
    is_transposed: bool = False
    through_gelu: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        rows, columns = self.values.shape
        return (columns, rows) if self.is_transposed else (rows, columns)

    def transposed(self) -> "Operand":
        return self._replace(is_transposed=not self.is_transposed)

    def settings(self, side: str) -> dict[str, float]:
        return {f"transposes_{side}": self.is_transposed, f"gelu_of_{side}": self.through_gelu}


class Packed(NamedTuple):
    """A right operand that `pack` has rounded, and the columns to use."""

    words: Array
    bits: int
    columns: range


@dataclass(frozen=True)  # Keras refuses a tuple of both tensors and numbers as an argument
class Dropout:
    rate: float
    site: Array
    seeds: Array
    key_seeds: Array | None = None  # in attention


class NormWeights(NamedTuple):
    gamma: Array
    beta: Array | None
    epsilon: float
    subtracts_mean: bool


class Sequences(NamedTuple):
    """Which tokens attend to which. An id is below `slots`, and negative for padding."""

    query_ids: Array
    key_ids: Array
    slots: int
    longest: int
    window: int | None = None  # how far a token sees to each side


class Heads(NamedTuple):
    number: int
    width: int
    scale: float  # of the scores


class AdamFactors(NamedTuple):
    """The entries of the `factors` array, in order."""

    is_finite: Array
    gradient_scale: Array
    mean_blend: Array
    square_blend: Array
    step_size: Array
    correction: Array
    epsilon: Array
    decay: Array


def packed_shape(depth: int, columns: int, bits: int) -> tuple[int, int]:
    return math.ceil(columns / PANEL_COLUMNS), size_of("panel_words", depth, bits)


def pack(right: Operand, bits: int) -> KernelCall:
    depth, columns = right.shape
    packed = KernelOutput(packed_shape(depth, columns, bits), "int32")
    settings = {"depth": depth, "bits": bits, **right.settings("right")}
    return KernelCall("pack", {"right": right.values}, {"packed": packed}, settings)


def matmul(
    left: Operand,
    right: Operand | Packed,
    bias: Array | None = None,
    gelu_inputs: Array | None = None,
) -> KernelCall:
    """Compute `left @ right + bias`, times the slope of GELU at any `gelu_inputs`."""
    rows, depth = left.shape
    inputs = _given(left=left.values, bias=bias, gelu_inputs=gelu_inputs)
    bits = right.bits if isinstance(right, Packed) else 16
    outputs = {"rounded_rows": _scratch(rows, size_of("row_words", depth, bits))}
    settings = {"depth": depth, **left.settings("left")}
    if isinstance(right, Packed):
        assert right.columns.start % PANEL_COLUMNS == 0
        assert not left.is_transposed
        columns = len(right.columns)
        inputs["packed"] = right.words
        settings |= {"bits": bits, "first_panel": right.columns.start // PANEL_COLUMNS}
    else:
        assert right.shape[0] == depth
        columns = right.shape[1]
        packing = pack(right, bits)
        inputs |= packing.inputs
        outputs["packed"] = _scratch(*packing.outputs["packed"].shape)
        settings |= packing.settings
    return KernelCall(
        "matmul", inputs, {"result": KernelOutput((rows, columns)), **outputs}, settings
    )


def norm(
    inputs: Array, layer: NormWeights, change: Array | None = None, dropout: Dropout | None = None
) -> KernelCall:
    """Normalize `inputs + dropout(change)`."""
    arrays = _given(inputs=inputs, change=change, gamma=layer.gamma, beta=layer.beta)
    settings = {"epsilon": layer.epsilon, "subtracts_mean": layer.subtracts_mean}
    if dropout:
        arrays |= {"seeds": dropout.seeds, "site": dropout.site}
        settings["dropout_rate"] = dropout.rate
    return KernelCall("norm", arrays, {"result": _like(inputs)}, settings)


def norm_gradients(forward: KernelCall, upstream: Array) -> KernelCall:
    rows, width = upstream.shape
    outputs = {
        "of_inputs": _like(upstream),
        "of_gamma": KernelOutput((width,)),
        "of_beta": KernelOutput((width,)),
        "partial_sums": _scratch(size_of("norm_tasks", rows), 2 * width),
    }
    if "seeds" in forward.inputs:  # or else the change has the same gradient as the inputs
        outputs["of_change"] = _like(upstream)
    inputs = forward.inputs | {"upstream": upstream}
    return KernelCall("norm_gradients", inputs, outputs, forward.settings)


def attention(
    queries: Array,
    keys_values: Array | None,
    sequences: Sequences,
    heads: Heads,
    dropout: Dropout | None = None,
) -> KernelCall:
    """Without `keys_values`, they are the last two thirds of the columns of `queries`."""
    inputs = _given(
        queries=queries,
        keys_values=keys_values,
        query_ids=sequences.query_ids,
        key_ids=sequences.key_ids,
    )
    scratch = size_of("attention_scratch", sequences.longest, heads.width)
    outputs = {
        "result": KernelOutput((queries.shape[0], heads.number * heads.width)),
        "query_spans": _scratch(sequences.slots, 2),
        "key_spans": _scratch(sequences.slots, 2),
        "scratch": _scratch(usable_cores(), scratch),
    }
    settings = {
        "heads": heads.number,
        "head_width": heads.width,
        "scale": heads.scale,
        "longest": sequences.longest,
        "window": sequences.window or 0,
    }
    if dropout:
        inputs |= _given(query_seeds=dropout.seeds, key_seeds=dropout.key_seeds, site=dropout.site)
        settings["dropout_rate"] = dropout.rate
    return KernelCall("attention", inputs, outputs, settings)


def attention_gradients(forward: KernelCall, upstream: Array) -> KernelCall:
    outputs = {name: output for name, output in forward.outputs.items() if name != "result"}
    for name in ("queries", "keys_values"):
        if name in forward.inputs:
            outputs[f"of_{name}"] = _like(forward.inputs[name])
    inputs = forward.inputs | {"upstream": upstream}
    return KernelCall("attention_gradients", inputs, outputs, forward.settings)


def adamw(gradient: Array, *state: Array, factors: Array) -> KernelCall:
    """`state` is a weight and its two moments."""
    given = dict(zip(("weight", "mean", "square"), state, strict=True))
    outputs = {f"new_{name}": KernelOutput(tuple(gradient.shape), replaces=name) for name in given}
    return KernelCall("adamw", {"gradient": gradient, **given, "factors": factors}, outputs, {})


def _given(**arrays: Array | None) -> dict[str, Array]:
    return {name: array for name, array in arrays.items() if array is not None}


def _like(array: Array) -> KernelOutput:
    return KernelOutput(tuple(array.shape))


def _scratch(*shape: int) -> KernelOutput:
    return KernelOutput(shape, "int32", is_scratch=True)
