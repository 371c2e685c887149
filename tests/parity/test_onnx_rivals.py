"""The baselines that run an export compute the job's model, with its padding masked."""

import numpy as np
import pytest
from support import job_for, relative_error

from tfbert.parity._contenders import onnx_runtime, open_vino
from tfbert.parity._workspace import Workspace


@pytest.mark.parametrize(
    ("name", "least", "most"),
    [("onnxruntime", 0, 1e-4), ("onnxruntime-int8", 1e-4, 0.2), ("openvino", 0, 0.05)],
)
def test_a_rival_gives_pytorchs_logits(name, least, most, bert, reviews, tmp_path):
    job = job_for(bert, reviews, precision="float32", device="cpu")
    workspace = Workspace(job, tmp_path, tmp_path, 1)
    workspace.write_inputs()
    head = workspace.write_head(0)
    spec = workspace.spec
    module = open_vino if name == "openvino" else onnx_runtime
    contender = module.Contender(name, spec, lambda step: None)
    rows = list(range(20))

    contender.start_predicting(head)
    found, _ = contender._predict(contender._model, spec.texts("train", rows))

    expected = contender.reference_outputs(head, rows).float32
    assert least <= relative_error(np.array(found), np.array(expected)) < most
