"""Every family in every format. Tasks and pairs take turns, so each meets each format."""

import json
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from support import edited_copy, in_torch, torch_inputs

import tfbert
from tfbert._checkpoints.checkpoint import FAMILIES
from tfbert.export._formats import FORMATS

TEXTS = ["a good film", "the plot was very bad and the cast was awful", "fine"]
CASES = {
    "bert": ("classification", False),
    "roberta": ("multilabel", True),
    "xlm-roberta": ("regression", False),
    "distilbert": ("multilabel", False),
    "electra": ("classification", True),
    "camembert": ("regression", True),
}
INEXACT_IN_KERASHUB = ("distilbert", "xlm-roberta")  # the tiny ones have unusual activations


def with_task(checkpoint, folder, task):
    if task != "regression":
        kind = "multi_label_classification" if task == "multilabel" else None
        return edited_copy(checkpoint, folder, problem_type=kind)
    edited_copy(checkpoint, folder, id2label={"0": "score"}, label2id={"score": 0})
    tensors = load_file(folder / "model.safetensors")
    tensors = {name: value[:1] if "out_proj" in name else value for name, value in tensors.items()}
    save_file(tensors, folder / "model.safetensors", metadata={"format": "pt"})
    return folder


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("family", FAMILIES)
def test_an_export_gives_pytorchs_logits(family, form, checkpoint_of, tmp_path, in_this_process):
    task, pair = CASES[family]
    folder = with_task(checkpoint_of(family), tmp_path / "source", task)
    model, out = tfbert.load(folder, max_length=24), tmp_path / f"new/model{FORMATS[form].suffix}"
    if (family, form) == ("electra", "kerashub"):
        with pytest.raises(tfbert.TfbertError, match="KerasHub has no classifier for electra"):
            model.export(out, form)
        assert not out.parent.exists()
        return
    is_inexact = form == "kerashub" and family in INEXACT_IN_KERASHUB
    result = model.export(out, form, pair=pair, accept_differences=is_inexact)

    fields = {"activation": "gelu", "hidden_act": "gelu"} if is_inexact else {}
    reference, tokenizer = in_torch(edited_copy(folder, tmp_path / "reference", **fields))
    columns = [TEXTS, TEXTS[::-1]][: 1 + pair]
    expected = reference(**torch_inputs(tokenizer, *columns, max_length=24)).logits.detach().numpy()
    shutil.rmtree(folder)
    load, _, rest = result["usage"].rpartition("\n\n")
    example, *run = rest.splitlines()
    names = {"texts": list(zip(*columns, strict=True)) if pair else TEXTS}
    exec("\n".join([load, *run]), names)

    assert example.startswith("texts = ")
    assert ("differences" in result["check"]) == is_inexact
    if form == "hf":
        best = [row[0] if task == "multilabel" else row for row in names["outputs"]]
        assert [row["label"] for row in best] == [model.labels[i] for i in expected.argmax(1)]
        if task == "regression":
            np.testing.assert_allclose([row["score"] for row in best], expected[:, 0], atol=1e-5)
    else:
        logits = names["outputs"]["logits"] if form == "savedmodel" else names["logits"]
        np.testing.assert_allclose(logits, expected, atol=1e-5)
    manifest = json.loads((FORMATS[form].extras(out) / "export.json").read_text())
    assert (manifest["task"], manifest["max_length"]) == (task, 24)
    assert manifest["labels"] == list(model.labels)
