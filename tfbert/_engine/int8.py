"""Prediction with int8 kernels, through the engine that is faster on this processor."""

from dataclasses import replace

from tfbert._base.console import warn
from tfbert._base.errors import TfbertError
from tfbert._base.extras import INSTALL_ONNX, has_onnx_extra
from tfbert._base.hardware import cpu_has_vnni
from tfbert._engine.build import load_network
from tfbert._engine.predictor import Predictor
from tfbert._engine.predictors import predictor_for
from tfbert._engine.runtime import Runtime
from tfbert._families.weights import Arrays
from tfbert._specs.model_spec import ModelSpec
from tfbert._tasks.preprocessor import Preprocessor


def int8_runtime(runtime: Runtime) -> Runtime:
    """XLA multiplies int8 quickly only with VNNI. There it wins, by fusing the rounding."""
    if runtime.device != "CPU":
        raise TfbertError("int8 runs only on a CPU. Add --device cpu, or use --precision bfloat16.")
    runtime = replace(runtime, precision="int8")
    if cpu_has_vnni() and runtime.compiles:
        return runtime
    if has_onnx_extra():
        return replace(runtime, engine="ONNX Runtime")
    warn(f"int8 is hardly faster than float32 here without ONNX Runtime. {INSTALL_ONNX}")
    return runtime


def int8_predictor(
    spec: ModelSpec, tensors: Arrays, runtime: Runtime, most_tokens: int, preprocessor: Preprocessor
) -> Predictor:
    if runtime.engine is None:
        return predictor_for(
            load_network(spec, tensors, "int8"), runtime, most_tokens, preprocessor
        )

    from tfbert._engine.onnx_session import Int8Session

    network = load_network(spec, tensors, "float32")
    predictor = predictor_for(network, runtime, most_tokens, preprocessor)
    predictor.session = Int8Session(network)
    return predictor
