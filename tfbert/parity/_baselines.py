"""The baselines that tfbert is compared with, and how each is set up."""

from dataclasses import dataclass
from typing import Literal

BENCHMARK_SECONDS = 120  # by default, no new series of rounds begins after so long


@dataclass(frozen=True, kw_only=True)
class Baseline:
    name: str
    description: str  # for the report
    framework: Literal["torch", "keras", "onnxruntime", "openvino"] = "torch"
    pads_to_limit: bool = False  # and not to each batch's longest text
    is_tuned: bool = False  # it has tfbert's precision, and batches of texts of similar length
    compiles: bool = False
    compile_seconds_per_layer: float = 0.0  # a rough figure, for the estimate of the wait
    trains: bool = True
    precision: str | None = None  # if it has only one, tfbert is timed in that too


TORCH_POSTED = Baseline(
    name="torch-posted", description="float32, padded to max_length", pads_to_limit=True
)
TORCH_DEFAULT = Baseline(
    name="torch-default", description="float32, padded to each batch's longest, fused AdamW"
)
TORCH_TUNED = Baseline(
    name="torch-tuned",
    description=(
        "our precision or, against int16, its own fastest; SDPA, fused AdamW, batches grouped or "
        "sorted by length"
    ),
    is_tuned=True,
)
TORCH_COMPILED = Baseline(
    name="torch-compiled",
    description="torch-tuned under torch.compile",
    is_tuned=True,
    compiles=True,
    compile_seconds_per_layer=15.0,
)
KERAS_STOCK = Baseline(
    name="keras-stock",
    description="KerasHub's classifier under fit, at torch-tuned's precision, padded to max_length",
    framework="keras",
    pads_to_limit=True,
    compiles=True,
    compile_seconds_per_layer=2.0,
)
ONNX_RUNTIME = Baseline(
    name="onnxruntime",
    description="float32 on both sides, its transformer optimisations, sorted batches",
    framework="onnxruntime",
    is_tuned=True,
    trains=False,
    precision="float32",
)
ONNX_RUNTIME_INT8 = Baseline(
    name="onnxruntime-int8",
    description="onnxruntime with dynamic per-channel int8, against tfbert's int8",
    framework="onnxruntime",
    is_tuned=True,
    trains=False,
    precision="int8",
)
OPENVINO = Baseline(
    name="openvino",
    description="its default precision, which is bfloat16 where that is fast; sorted batches",
    framework="openvino",
    is_tuned=True,
    trains=False,
)

DEFAULT_BASELINES = (TORCH_POSTED, TORCH_DEFAULT, TORCH_TUNED, TORCH_COMPILED, KERAS_STOCK)
BASELINES = {
    baseline.name: baseline
    for baseline in (*DEFAULT_BASELINES, ONNX_RUNTIME, ONNX_RUNTIME_INT8, OPENVINO)
}
