"""Models that are scored on one file."""

import json

import numpy as np
import pytest
import support

import tfbert
from tfbert import compare

QUICK = ["--precision", "float32", "--xla", "off"]
TEXTS = [f"{text} <b>" for text in dict.fromkeys(text for text, _ in support.reviews(150))]


@pytest.fixture(scope="module")
def models(shallow, tmp_path_factory):
    """A model, one that is a little worse, and each one's labels."""
    folder = tmp_path_factory.mktemp("paired")
    first = tfbert.load(shallow, precision="float32", xla="off").predict(TEXTS)
    logits = np.log([list(record["scores"].values()) for record in first])
    model, tokenizer = support.in_torch(shallow)
    shifts = -np.median(logits, axis=0)  # so that every class is chosen
    labels = []
    for name, extra in (("old", 0), ("new", logits[:, 0].std())):
        shift = shifts + np.array([extra, 0, 0])
        bias = model.classifier.bias.data.clone()
        model.classifier.bias.data += model.classifier.bias.new_tensor(shift)
        model.save_pretrained(folder / name)
        tokenizer.save_pretrained(folder / name)
        model.classifier.bias.data = bias
        labels.append(np.array(support.LABELS)[(logits + shift).argmax(axis=1)])
    truth = labels[0].copy()
    truth[::10] = "positive"
    data = support.write_csv(folder / "new.csv", ["text", "label"], zip(TEXTS, truth, strict=True))
    arguments = [str(folder / "old"), str(folder / "new"), "--data", str(data), *QUICK]
    return arguments, [own == truth for own in labels]


def test_differences_have_paired_intervals(models, tmp_path, capsys):
    arguments, (old, new) = models
    page = tmp_path / "page.html"
    capsys.readouterr()

    assert compare.main([*arguments, "--json", "--out", str(page), "--max-drop", "0.01"]) == 1

    found = json.loads(capsys.readouterr().out)
    [accuracy] = [own["accuracy"] for own in found["differences"].values()]
    each = new.astype(float) - old
    margin = 1.96 * each.std() / len(each) ** 0.5
    assert accuracy["difference"] == pytest.approx(each.mean())
    assert accuracy["high"] - each.mean() == pytest.approx(margin, rel=0.15)
    assert each.mean() - accuracy["low"] == pytest.approx(margin, rel=0.15)
    [flipped] = found["flipped"].values()
    assert [(flip["row"], flip["fixed"]) for flip in flipped] == [
        (row, new[row]) for row in np.flatnonzero(each)
    ]
    assert "Labels that lost" in page.read_text()
    assert "<b>" not in page.read_text()


def test_a_gain_passes_the_gate(models, capsys):
    (old, new, *rest), _ = models
    assert compare.main([new, old, *rest, "--max-drop", "0"]) == 0
    assert "its accuracy is better" in capsys.readouterr().out


def test_a_class_that_one_model_lacks_counts_against_it(models, tmp_path, capsys):
    (old, _, *rest), _ = models
    names = {0: "positive", 1: "negative", 2: "other"}
    renamed = support.edited_copy(old, tmp_path / "renamed", id2label=names, label2id=None)
    capsys.readouterr()

    assert compare.main([old, str(renamed), *rest, "--json"]) == 0

    [labels] = json.loads(capsys.readouterr().out)["labels"].values()
    assert [(own["label"], own["after"]) for own in labels] == [("neutral", 0)]


def test_a_gate_needs_data_and_two_models(models, capsys):
    (old, new, *rest), _ = models
    assert compare.main([old, new, "--max-drop", "0.1"]) == 2
    assert compare.main([old, *rest]) == 2
    assert "two or more models" in capsys.readouterr().err
