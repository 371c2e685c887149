"""The baselines that run an export compute the job's model, with its padding masked."""

import numpy as np
import pytest
from support import job_for, relative_error

from tfbert.parity._sides.onnx_runtime import OnnxRuntimeSide
from tfbert.parity._sides.open_vino import OpenVinoSide
from tfbert.parity._workspace import Workspace


@pytest.mark.parametrize(
    ("name", "least", "most"),
    [("onnxruntime", 0, 1e-4), ("onnxruntime-int8", 1e-4, 0.2), ("openvino", 0, 0.05)],
)
def test_a_baseline_gives_pytorchs_logits(name, least, most, bert, reviews, tmp_path):
    job = job_for(bert, reviews, precision="float32", device="cpu")
    workspace = Workspace(job, tmp_path, tmp_path, 1)
    workspace.write_inputs()
    head = workspace.write_head(0)
    spec = workspace.spec
    side_type = OpenVinoSide if name == "openvino" else OnnxRuntimeSide
    side = side_type(name, spec, lambda step: None)
    rows = list(range(20))

    side.start_predicting(head)
    found, _ = side._predict(side._model, spec.texts("train", rows))

    expected = side.reference_outputs(head, rows).float32
    assert least <= relative_error(np.array(found), np.array(expected)) < most
