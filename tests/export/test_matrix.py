"""Each family in each format that is new work for it. Tasks and pairs take turns."""

import json
import shutil
from itertools import product

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from support import ENCODERS, edited_copy, in_torch, tagged, torch_inputs, write_lines

import tfbert
from tfbert.export._formats import FORMATS

TEXTS = ["a good film", "the plot was very bad and the cast was awful", "fine"]
CASES = {
    "bert": ("classification", False),
    "roberta": ("multilabel", True),
    "xlm-roberta": ("regression", False),
    "distilbert": ("multilabel", False),
    "electra": ("classification", True),
    "modernbert": ("classification", False),
    "camembert": ("regression", True),
}
# CamemBERT has XLM-R's network. A SavedModel adds only the tokenizer to the graph that onnx and
# litert take, and DistilBERT has BERT's.
REPEATS = [("camembert", form) for form in ("keras", "onnx", "litert")]
REPEATS += [("distilbert", "savedmodel")]
NOT_KERASHUB = [form for form in FORMATS if form != "kerashub"]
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


def used(result, texts):
    """The names that the printed lines leave, when they are run on `texts`."""
    load, _, rest = result["usage"].rpartition("\n\n")
    example, *run = rest.splitlines()
    assert example.startswith("texts = ")
    exec("\n".join([load, *run]), names := {"texts": texts})
    return names


@pytest.mark.parametrize(
    ("family", "form"), [case for case in product(ENCODERS, FORMATS) if case not in REPEATS]
)
def test_an_export_gives_pytorchs_logits(family, form, checkpoint_of, tmp_path, in_this_process):
    task, pair = CASES[family]
    folder = with_task(checkpoint_of(family), tmp_path / "source", task)
    model, out = tfbert.load(folder, max_length=24), tmp_path / f"new/model{FORMATS[form].suffix}"
    if form == "kerashub" and family in ("electra", "modernbert"):
        with pytest.raises(tfbert.TfbertError, match=f"KerasHub has no classifier for {family}"):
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
    names = used(result, list(zip(*columns, strict=True)) if pair else TEXTS)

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


@pytest.mark.parametrize(
    ("form", "family"),
    [*zip(NOT_KERASHUB, ("modernbert", "roberta", "bert", "distilbert", "electra"), strict=True)],
)
def test_a_tagger_gives_pytorchs_logits(form, family, checkpoint_of, tmp_path, in_this_process):
    model = tfbert.load(folder := checkpoint_of(family, "token"), precision="float32")
    reference, tokenizer = in_torch(folder)
    spaced = [" " * (family in ("roberta", "modernbert")) + text for text in TEXTS]
    inputs = torch_inputs(tokenizer, spaced)
    real, expected = inputs["attention_mask"].numpy() > 0, reference(**inputs).logits.detach()

    names = used(model.export(tmp_path / f"model{FORMATS[form].suffix}", form), TEXTS)

    if form == "hf":
        ours = [[e["label"] for e in r["entities"]] for r in model.predict(TEXTS)]
        assert [[e["entity_group"] for e in row] for row in names["outputs"]] == ours != [[]] * 3
    else:
        logits = np.array(names["outputs"]["logits"] if form == "savedmodel" else names["logits"])
        np.testing.assert_allclose(logits[real], expected[real], atol=1e-5)
    if form == "litert":
        data = write_lines(tmp_path / "dev.jsonl", tagged(40))
        check = model.export(tmp_path / "small.tflite", int8=True, data=data)["check"]
        assert check["scores"]["entity_f1"]["source"] == model.evaluate(data)["entity_f1"] > 0
        assert check["agreement"] > 0.9


@pytest.mark.parametrize(
    ("form", "family"),
    [*zip(NOT_KERASHUB, ("t5", "flan", "t5", "flan", "t5"), strict=True), ("keras", "flan")],
)
def test_a_t5_writes_pytorchs_texts(form, family, checkpoint_of, tmp_path, in_this_process):
    settings = {"max_length": 24, "prefix": "a story:", "max_target_length": 5}
    model = tfbert.load(folder := checkpoint_of(family), **settings)
    reference, tokenizer = in_torch(folder)
    inputs = torch_inputs(tokenizer, [f"a story: {text}" for text in TEXTS])
    ids = reference.generate(**inputs, max_new_tokens=5)

    names = used(model.export(tmp_path / f"model{FORMATS[form].suffix}", form), TEXTS)

    found = [text.decode() if form == "savedmodel" else text for text in names["outputs"]]
    assert found == tokenizer.batch_decode(ids, skip_special_tokens=True)
    assert any(found)


@pytest.mark.parametrize(
    ("family", "head", "settings", "options", "message"),
    [
        ("bert", "token", {}, {"format": "kerashub"}, "no exact model for tagging"),
        ("t5", "text", {}, {"format": "kerashub"}, "no exact model for seq2seq"),
        ("t5", "text", {}, {"format": "litert", "int8": True}, "Remove --int8"),
        ("t5", "text", {"beams": 2}, {"format": "onnx"}, "greedily.*--accept-differences"),
        ("bert", "text", {"long_texts": "windows"}, {"format": "hf"}, "--accept-differences"),
    ],
)
def test_what_an_export_cannot_do_is_refused(
    family, head, settings, options, message, checkpoint_of, tmp_path
):
    with pytest.raises(tfbert.TfbertError, match=message):
        tfbert.load(checkpoint_of(family, head), **settings).export(tmp_path / "out", **options)
    assert not list(tmp_path.iterdir())
