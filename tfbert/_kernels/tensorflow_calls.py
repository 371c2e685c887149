"""Runs a kernel on tensors: as a custom call of an XLA program, or else through Python."""

import ctypes
from collections.abc import Sequence
from functools import cache

import numpy as np
import tensorflow as tf

from tfbert._base.private_names import call_stablehlo, xla_ffi_api
from tfbert._kernels.library import KernelCall, library, on_arrays, run_in_place

_MLIR_TYPES = {"float32": "f32", "int32": "i32", "uint32": "ui32"}


@cache
def register_with_xla() -> None:
    register = library().tfbert_register
    register.restype = ctypes.c_bool
    if not register(xla_ffi_api()):
        raise RuntimeError(f"TensorFlow {tf.__version__} refused tfbert's kernels")


def in_xla(call: KernelCall) -> dict[str, tf.Tensor]:
    register_with_xla()
    inputs = [tf.convert_to_tensor(value) for value in call.inputs.values()]
    results = call_stablehlo(_module_text(call, inputs), inputs, call.outputs.values())
    return dict(zip(call.outputs, results, strict=True))


def through_python(call: KernelCall) -> dict[str, tf.Tensor]:
    inputs = [tf.convert_to_tensor(value) for value in call.inputs.values()]
    if tf.executing_eagerly():
        return _eagerly(call._replace(inputs=dict(zip(call.inputs, inputs, strict=True))))
    wanted = {name: output for name, output in call.outputs.items() if not output.is_scratch}

    def run(*arrays: np.ndarray) -> list[np.ndarray]:
        outputs = on_arrays(call._replace(inputs=dict(zip(call.inputs, arrays, strict=True))))
        return [outputs[name] for name in wanted]

    dtypes = [output.dtype for output in wanted.values()]
    results = tf.nest.flatten(tf.numpy_function(run, inputs, dtypes, stateful=False))
    for result, output in zip(results, wanted.values(), strict=True):
        result.set_shape(output.shape)
    return dict(zip(wanted, results, strict=True))


def _eagerly(call: KernelCall) -> dict[str, tf.Tensor]:
    """The kernel reads and fills the tensors' own memory, so nothing is copied."""
    outputs = {
        name: tf.raw_ops.Empty(shape=output.shape, dtype=output.dtype)
        for name, output in call.outputs.items()
    }
    tensors = [*call.inputs.values(), *outputs.values()]
    run_in_place(call, [np.asarray(memoryview(tensor)) for tensor in tensors])
    return outputs


def _module_text(call: KernelCall, inputs: Sequence[tf.Tensor]) -> str:
    outputs = list(call.outputs.values())
    input_types = [_type(each.shape, each.dtype.name) for each in inputs]
    output_types = ", ".join(_type(each.shape, each.dtype) for each in outputs)
    parameters = ", ".join(f"%in{place}: {each}" for place, each in enumerate(input_types))
    operands = ", ".join(f"%in{place}" for place in range(len(inputs)))
    results = ", ".join(f"%out{place}" for place in range(len(outputs)))
    settings = ", ".join(f"{name} = {value:.17e} : f64" for name, value in call.numbers.items())
    aliases = ", ".join(
        f"#stablehlo.output_operand_alias<output_tuple_indices = [{place}], "
        f"operand_index = {list(call.inputs).index(output.replaces)}, operand_tuple_indices = []>"
        for place, output in enumerate(outputs)
        if output.replaces
    )
    return f"""
        func.func public @main({parameters}) -> ({output_types}) {{
            {results} = "stablehlo.custom_call"({operands}) {{
                call_target_name = "tfbert_{call.kernel}",
                api_version = 4 : i32,
                backend_config = {{{settings}}},
                operand_layouts = [{", ".join(_row_major(each.shape) for each in inputs)}],
                result_layouts = [{", ".join(_row_major(each.shape) for each in outputs)}],
                output_operand_aliases = [{aliases}]
            }} : ({", ".join(input_types)}) -> ({output_types})
            return {results} : {output_types}
        }}"""


def _type(shape: Sequence[int], dtype: str) -> str:
    return f"tensor<{'x'.join([*map(str, shape), _MLIR_TYPES[dtype]])}>"


def _row_major(shape: Sequence[int]) -> str:
    return f"dense<{list(reversed(range(len(shape))))}> : tensor<{len(shape)}xindex>"
