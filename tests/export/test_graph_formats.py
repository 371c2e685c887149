import numpy as np
import onnxruntime
import pytest
from exports import TEXTS, assert_gives_pytorchs_logits, cases, used
from support import LABELS, in_torch, torch_inputs

import tfbert


@pytest.mark.parametrize(("family", "form"), cases("savedmodel", "onnx", "litert"))
def test_an_export_gives_pytorchs_logits(family, form, request):
    assert_gives_pytorchs_logits(family, form, request)


@pytest.mark.parametrize(
    ("family", "names"),
    [
        ("bert", ["input_ids", "attention_mask", "token_type_ids"]),
        ("distilbert", ["input_ids", "attention_mask"]),
    ],
)
def test_onnx_takes_what_transformers_tokenizer_gives(
    family, names, checkpoint_of, tmp_path, in_this_process
):
    folder = checkpoint_of(family)
    out = tmp_path / "model.onnx"
    result = tfbert.load(folder).export(out, input_names="transformers")
    reference, tokenizer = in_torch(folder)
    inputs = torch_inputs(tokenizer, TEXTS)
    expected = reference(**inputs).logits.detach().numpy()

    session = onnxruntime.InferenceSession(out)

    assert [value.name for value in session.get_inputs()] == names
    [logits] = session.run(["logits"], {name: inputs[name].numpy() for name in names})
    np.testing.assert_allclose(logits, expected, atol=1e-5)
    assert used(result, TEXTS)["labels"] == [LABELS[best] for best in expected.argmax(1)]
