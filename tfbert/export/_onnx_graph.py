"""A network as an ONNX graph of standard operators, in float32 or with int8 kernels."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any

import keras
import numpy as np
import onnx
import tensorflow as tf
from onnx import helper, numpy_helper

from tfbert._families.int8 import is_quantized, quantize
from tfbert._families.weights import Arrays
from tfbert._models import Tensors
from tfbert._models.kernels import LEAST_PEAK, MASKED_SCORE, Kernels, using
from tfbert._models.network import Network

# Without VNNI instructions, x86 adds pairs of products in 16 bits, which larger values overflow.
_LARGEST_ON_ANY_CPU = 63
_FIRST_OPSET_WITH_AXES_AS_INPUT = 18


class _FusableKernels(Kernels):
    """The forms that ONNX Runtime recognises, and replaces with one kernel each."""

    def gelu(self, values: tf.Tensor) -> tf.Tensor:
        # stop_gradient keeps TensorFlow's optimizer from reordering the multiplications.
        return tf.stop_gradient(values * (tf.math.erf(values / 2**0.5) + 1.0)) * 0.5

    def normalize(self, values: tf.Tensor, epsilon: float, subtracts_mean: bool) -> tf.Tensor:
        if subtracts_mean:
            values = values - tf.reduce_mean(values, -1, keepdims=True)
        return values / tf.sqrt(tf.reduce_mean(tf.pow(values, 2.0), -1, keepdims=True) + epsilon)

    def softmax(self, scores: tf.Tensor, visible: tf.Tensor) -> tf.Tensor:
        """Add the mask, which all layers share, since that is quicker than selecting by it."""
        return tf.nn.softmax(scores + tf.where(visible, 0.0, MASKED_SCORE))


def convert(
    network: Network,
    logits: Callable[[Tensors], tf.Tensor],
    specs: dict[str, tf.TensorSpec],
    opset: int,
) -> onnx.ModelProto:
    """Return `logits` as a graph. Its weights are inputs, since tf2onnx copies it at each pass."""
    weights = network.named_weights
    flipped = _flipped_kernels(network)
    for name, weight in weights.items():
        shape = weight.shape[::-1] if name in flipped else weight.shape
        specs = specs | {name: tf.TensorSpec(shape, name=name)}

    @partial(tf.function, input_signature=[specs], autograph=False)
    def function(given: Tensors) -> Tensors:
        values = (tf.transpose(given[name]) if name in flipped else given[name] for name in weights)
        scope = keras.StatelessScope(list(zip(weights.values(), values, strict=True)))
        with scope, using(_FusableKernels()):
            return {"logits": logits(given)}

    import tf2onnx

    logging.getLogger("tf2onnx").setLevel(logging.ERROR)
    model, _ = tf2onnx.convert.from_function(function, [specs], opset)
    del model.opset_import[:]  # tf2onnx also names a set that it does not use
    model.opset_import.append(helper.make_opsetid("", opset))
    _divide_before_erf(model.graph)
    return model


def _divide_before_erf(graph: onnx.GraphProto) -> None:
    """tf2onnx turns GELU's division into a multiplication, in which ONNX Runtime sees no GELU."""
    erf_inputs = {node.input[0] for node in graph.node if node.op_type == "Erf"}
    if not erf_inputs:
        return
    graph.initializer.append(numpy_helper.from_array(np.array(2**0.5, np.float32), "root_of_two"))
    for node in graph.node:
        if node.output[0] in erf_inputs:
            node.op_type = "Div"
            node.input[1] = "root_of_two"


def add_weights(model: onnx.ModelProto, network: Network, int8: bool) -> None:
    """Turn the inputs that are weights into constants."""
    graph = model.graph
    weights = network.named_weights
    flipped = _flipped_kernels(network)
    kernels = set()
    for value in [value for value in graph.input if value.name in weights]:
        graph.input.remove(value)
        name = value.name
        array = weights[name].numpy().T if name in flipped else weights[name].numpy()
        arrays: Arrays = {name: array}
        if int8 and is_quantized(name):
            arrays[name], arrays[f"{name}.scales"] = quantize(array, 0, _LARGEST_ON_ANY_CPU)
            arrays[f"{name}.zeros"] = np.zeros(array.shape[1], np.int8)
            kernels.add(name)
        graph.initializer.extend(numpy_helper.from_array(each, key) for key, each in arrays.items())

    nodes: list[onnx.NodeProto] = []
    for node in graph.node:
        if kernels.isdisjoint(node.input):
            nodes.append(node)
        else:
            nodes += _in_int8(node, model.opset_import[0].version)
    del graph.node[:]
    graph.node.extend(nodes)
    # ONNX Runtime warns of a constant that nothing reads.
    read = {name for node in nodes for name in node.input}
    for index in reversed(range(len(graph.initializer))):
        if graph.initializer[index].name not in read:
            del graph.initializer[index]


def _flipped_kernels(network: Network) -> set[str]:
    """Return the kernels that the network holds as [out, in]. The graph has all as [in, out]."""
    return {linear.kernel.name for linear in network.block_linears if linear.transposed}


def _in_int8(matmul: onnx.NodeProto, opset: int) -> list[onnx.NodeProto]:
    """Return dynamic quantization in standard operators, in place of a MatMul or a Gemm.

    The standard has one scale for a whole batch, which a single outlier would set. So each token
    is first divided by its own peak.
    """
    values, kernel, *bias = matmul.input
    (result,) = matmul.output
    nodes: list[onnx.NodeProto] = []

    def add(operator: str, *inputs: str, **attributes: Any) -> str:
        output = f"{result}/{len(nodes)}"
        nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    sizes = add("Abs", values)
    if opset >= _FIRST_OPSET_WITH_AXES_AS_INPUT:
        peaks = add("ReduceMax", sizes, add("Constant", value_ints=[1]))
    else:
        peaks = add("ReduceMax", sizes, axes=[1])
    peaks = add("Max", peaks, add("Constant", value_float=LEAST_PEAK))
    rounded, scale, zero = (f"{result}/{part}" for part in ("rounded", "scale", "zero"))
    levelled = add("Div", values, peaks)
    nodes.append(helper.make_node("DynamicQuantizeLinear", [levelled], [rounded, scale, zero]))
    sums = add("MatMulInteger", rounded, kernel, zero, f"{kernel}.zeros")
    sums = add("Cast", sums, to=onnx.TensorProto.FLOAT)
    outputs = add("Mul", add("Mul", sums, add("Mul", scale, f"{kernel}.scales")), peaks)
    if bias:
        add("Add", outputs, *bias)
    nodes[-1].output[0] = result
    return nodes
