"""Taggers and generators in each format that can hold them."""

import numpy as np
import pytest
from exports import TEXTS, used
from support import in_full, in_torch, sampled, tagged, torch_inputs, write_lines

import tfbert
from tfbert.export._formats import FORMATS

ON_IDS = [form for form in FORMATS if form not in ("kerashub", "savedmodel")]


@pytest.mark.parametrize(
    ("form", "family"),
    sampled(
        zip(ON_IDS, ("modernbert", "bert", "distilbert", "electra"), strict=True), ("hf", "bert")
    ),
)
def test_a_tagger_gives_pytorchs_logits(form, family, checkpoint_of, tmp_path, in_this_process):
    model = tfbert.load(folder := checkpoint_of(family, "token"), precision="float32")
    reference, tokenizer = in_torch(folder)
    inputs = torch_inputs(tokenizer, TEXTS)
    real, expected = inputs["attention_mask"].numpy() > 0, reference(**inputs).logits.detach()

    names = used(model.export(tmp_path / f"model{FORMATS[form].suffix}", form), TEXTS)

    if form == "hf":
        ours = [[e["label"] for e in r["entities"]] for r in model.predict(TEXTS)]
        assert [[e["entity_group"] for e in row] for row in names["outputs"]] == ours != [[]] * 3
    else:
        logits = np.array(names["logits"])
        np.testing.assert_allclose(logits[real], expected[real], atol=1e-5)
    if form == "litert":
        data = write_lines(tmp_path / "dev.jsonl", tagged(40))
        check = model.export(tmp_path / "small.tflite", int8=True, data=data)["check"]
        assert check["scores"]["entity_f1"]["source"] == model.evaluate(data)["entity_f1"] > 0
        assert check["agreement"] > 0.9


@pytest.mark.parametrize(
    ("form", "family"),
    [
        ("keras", "flan"),
        ("savedmodel", "bart"),
        *(in_full(form, "t5") for form in ("keras", "hf", "litert")),
        *(in_full(form, "flan") for form in ("savedmodel", "onnx")),
        *(in_full(form, "bart") for form in ON_IDS),
        in_full("onnx", "mt5"),
    ],
)
def test_a_generator_writes_pytorchs_texts(form, family, checkpoint_of, tmp_path, in_this_process):
    settings = {"max_length": 24, "prefix": "a story:", "max_target_length": 5}
    model = tfbert.load(folder := checkpoint_of(family, "generation"), **settings)
    reference, tokenizer = in_torch(folder)
    inputs = torch_inputs(tokenizer, [f"a story: {text}" for text in TEXTS], max_length=24)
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
        ("t5", "text", {}, {"format": "litert", "int8": True}, "Remove int8=True"),
        ("t5", "text", {"beams": 2}, {"format": "onnx"}, "greedily.*accept_differences=True"),
        ("bert", "text", {"long_texts": "windows"}, {"format": "hf"}, "accept_differences=True"),
    ],
)
def test_what_an_export_cannot_do_is_refused(
    family, head, settings, options, message, checkpoint_of, tmp_path
):
    with pytest.raises(tfbert.TfbertError, match=message):
        tfbert.load(checkpoint_of(family, head), **settings).export(tmp_path / "out", **options)
    assert not list(tmp_path.iterdir())
