"""Each encoder in a format, against PyTorch. Tasks and pairs take turns among the families."""

import json
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from support import CLASSIFIERS, edited_copy, in_torch, sampled, torch_inputs

import tfbert
from tfbert.export._formats import FORMATS

TEXTS = ["a good film", "the plot was very bad and the cast was awful", "fine"]
# Each family's task, and whether it reads pairs.
CASES = {
    "bert": ("classification", False),
    "roberta": ("multilabel", True),
    "xlm-roberta": ("regression", False),
    "distilbert": ("multilabel", False),
    "electra": ("classification", True),
    "modernbert": ("classification", False),
    "camembert": ("regression", True),
    "mpnet": ("several outputs", False),
    "deberta-v2": ("classification", True),
    "albert": ("classification", True),
    "nomic_bert": ("classification", False),
    "gte": ("multilabel", True),
    "bart": ("classification", True),
}
# CamemBERT has XLM-R's network. A SavedModel adds only the tokenizer to the graph that onnx and
# litert take, and DistilBERT has BERT's.
REPEATS = [("camembert", form) for form in ("keras", "onnx", "litert")]
REPEATS += [("distilbert", "savedmodel"), ("nomic_bert", "savedmodel"), ("gte", "savedmodel")]
# Without --full, each family and each format is exported once.
ALWAYS = [("bert", "savedmodel"), ("roberta", "litert"), ("distilbert", "kerashub")]
ALWAYS += [("camembert", "hf"), ("electra", "keras"), ("mpnet", "kerashub")]
ALWAYS += [(family, "onnx") for family in ("xlm-roberta", "modernbert", "mpnet", "deberta-v2")]
ALWAYS += [("albert", "keras"), ("nomic_bert", "keras"), ("gte", "hf"), ("bart", "onnx")]
INEXACT_IN_KERASHUB = ("distilbert", "xlm-roberta")  # the tiny ones have unusual activations
NOT_IN_KERASHUB = (
    "electra",
    "modernbert",
    "mpnet",
    "deberta-v2",
    "albert",
    "nomic_bert",
    "gte",
    "bart",
)
CHECKED_IN_A_FRESH_PROCESS = "bert"  # as users' exports are; the others spare those seconds


def cases(*formats):
    every = [(family, form) for form in formats for family in CLASSIFIERS]
    distinct = [case for case in every if case not in REPEATS]
    return sampled(distinct, *(case for case in ALWAYS if case in distinct))


def with_task(checkpoint, folder, task):
    if task != "regression":
        problem_types = {
            "multilabel": "multi_label_classification",
            "several outputs": "regression",
        }
        return edited_copy(checkpoint, folder, problem_type=problem_types.get(task))
    edited_copy(checkpoint, folder, id2label={"0": "score"}, label2id={"score": 0})
    tensors = load_file(folder / "model.safetensors")
    tensors = {name: value[:1] if "out_proj" in name else value for name, value in tensors.items()}
    save_file(tensors, folder / "model.safetensors", metadata={"format": "pt"})
    return folder


def used(result, texts):
    """Return the names that an export's printed lines leave, when they are run on `texts`."""
    load, _, rest = result["usage"].rpartition("\n\n")
    example, *run = rest.splitlines()
    assert example.startswith("texts = ")
    names = {"texts": texts}
    exec("\n".join([load, *run]), names)
    return names


def assert_gives_pytorchs_logits(family, form, request):
    tmp_path = request.getfixturevalue("tmp_path")
    if family != CHECKED_IN_A_FRESH_PROCESS:
        request.getfixturevalue("in_this_process")
    task, pair = CASES[family]
    folder = with_task(request.getfixturevalue("checkpoint_of")(family), tmp_path / "source", task)
    model = tfbert.load(folder, max_length=24)
    out = tmp_path / f"new/model{FORMATS[form].suffix}"
    if form == "kerashub" and family in NOT_IN_KERASHUB:
        with pytest.raises(tfbert.TfbertError, match=f"KerasHub has no classifier for {family}"):
            model.export(out, form)
        assert not out.parent.exists()
        return
    is_inexact = form == "kerashub" and family in INEXACT_IN_KERASHUB
    result = model.export(out, form, pair=pair, accept_differences=is_inexact)

    fields = {"activation": "gelu", "hidden_act": "gelu"} if is_inexact else {}
    reference, tokenizer = in_torch(edited_copy(folder, tmp_path / "reference", **fields))
    columns = [TEXTS, TEXTS[::-1]] if pair else [TEXTS]
    expected = reference(**torch_inputs(tokenizer, *columns, max_length=24)).logits.detach().numpy()
    shutil.rmtree(folder)
    names = used(result, list(zip(*columns, strict=True)) if pair else TEXTS)

    assert ("differences" in result["check"]) == is_inexact
    if form == "hf":
        gives_every_label = task in ("multilabel", "several outputs")
        best = [row[0] if gives_every_label else row for row in names["outputs"]]
        assert [row["label"] for row in best] == [model.labels[i] for i in expected.argmax(1)]
        if model.task == "regression":
            np.testing.assert_allclose([row["score"] for row in best], expected.max(1), atol=1e-5)
    else:
        logits = names["outputs"]["logits"] if form == "savedmodel" else names["logits"]
        np.testing.assert_allclose(logits, expected, atol=1e-5)
    manifest = json.loads((FORMATS[form].extras(out) / "export.json").read_text())
    assert manifest["task"] == task.replace("several outputs", "regression")
    assert manifest["max_length"] == 24
    assert manifest["labels"] == list(model.labels)
