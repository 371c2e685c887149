"""Calibration, abstaining, and records with few scores."""

import csv
import json
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
import support
from exports import used
from scipy.special import expit, softmax
from support import in_full

import tfbert
from tfbert import evaluate, predict
from tfbert._tasks.confidence import cut_for, fitted_temperature
from tfbert.export._formats import FORMATS

QUICK = {"precision": "float32", "xla": "off"}
TEXTS = list(dict.fromkeys(text for text, _ in support.reviews(200)))


@pytest.fixture
def folder(shallow, tmp_path):
    return shutil.copytree(shallow, tmp_path / "model")


@pytest.fixture(scope="module")
def model(shallow):
    return tfbert.load(shallow, **QUICK)


@pytest.fixture(scope="module")
def rows(model):
    """The model's own labels, but for some of the rows that it is least sure of."""
    records = model.predict(TEXTS)
    doubtful = np.argsort([record["confidence"] for record in records])[:60:2]
    labels = [record["label"] for record in records]
    for row in doubtful:
        labels[row] = model.labels[model.labels.index(labels[row]) - 1]
    return [{"text": text, "label": label} for text, label in zip(TEXTS, labels, strict=True)]


def scores_in(records):
    return np.array([list(record["scores"].values()) for record in records])


@pytest.mark.parametrize("temperature", [0.3, 1.0, 4.0])
def test_the_temperature_of_the_labels_is_found(temperature):
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (5000, 4))
    classes = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    flags = rng.random(logits.shape) < expit(logits)

    for targets in (classes, flags):
        found = fitted_temperature(logits * temperature, targets)
        assert found == pytest.approx(temperature, rel=0.06)


def test_a_cut_holds_its_accuracy_on_new_rows_and_wastes_little():
    rng = np.random.default_rng(0)
    accuracies = []
    for _ in range(200):
        confidence = rng.uniform(0.3, 1, 1000)
        cut = cut_for(0.9, confidence, rng.random(1000) < confidence)
        accuracies += [(1 + cut.min_confidence) / 2] if cut.is_reached else []

    assert len(accuracies) > 190
    assert np.mean(np.array(accuracies) >= 0.9) > 0.9
    assert np.mean(accuracies) < 0.935


def test_a_temperature_is_kept_only_when_asked(model, rows, folder, tmp_path, capsys):
    before = model.predict(TEXTS)
    tried = model.evaluate(rows, calibrate=True)
    assert model.predict(TEXTS) == before
    assert tried["uncalibrated_error"] == model.evaluate(rows)["calibration_error"]
    assert tried["calibration_error"] < tried["uncalibrated_error"]

    data = support.write_lines(tmp_path / "new.jsonl", rows)
    flags = ["--calibrate", "--save-thresholds", "--precision", "float32", "--xla", "off"]
    assert evaluate.main([str(folder), "--data", str(data), *flags]) == 0

    saved = tfbert.load(folder, **QUICK)
    expected = softmax(np.log(scores_in(before)) / tried["temperature"], axis=1)
    np.testing.assert_allclose(scores_in(saved.predict(TEXTS)), expected, atol=1e-4)
    again = saved.evaluate(rows, calibrate=True)
    assert again["temperature"] == pytest.approx(tried["temperature"], rel=0.01)
    saved.save(tmp_path / "copy")
    copied = tfbert.load(tmp_path / "copy", **QUICK).predict(TEXTS)
    np.testing.assert_allclose(scores_in(copied), expected, atol=1e-4)


@pytest.mark.parametrize("form", ["savedmodel", "onnx", in_full("hf"), in_full("keras")])
def test_a_stored_cut_is_followed(form, rows, folder, tmp_path, in_this_process):
    model = tfbert.load(folder, **QUICK)
    page = tmp_path / "page.html"
    found = model.evaluate(
        rows, calibrate=True, min_accuracy=0.93, save_thresholds=True, report=page
    )

    saved = tfbert.load(folder, **QUICK)
    records = saved.predict(TEXTS)
    labels = [record["label"] for record in records]
    answered = [(label, row["label"]) for label, row in zip(labels, rows, strict=True) if label]
    assert 0.5 < found["coverage"] == len(answered) / len(rows) < 1
    assert found["covered_accuracy"] == np.mean([ours == own for ours, own in answered]) > 0.93
    assert [record["label"] for record in model.predict(TEXTS)] == labels
    assert all(record["label"] for record in saved.predict(TEXTS, min_confidence=0))
    assert 'alt="Accuracy against coverage"' in page.read_text()

    names = used(saved.export(tmp_path / f"out{FORMATS[form].suffix}", form), TEXTS)
    if form == "savedmodel":
        exported = [label.decode() or None for label in names["outputs"]["label"].numpy()]
    else:
        exported = list(names["chosen" if form == "hf" else "labels"])
    assert exported == labels


def test_an_accuracy_out_of_reach_is_said_to_be(model, rows, capsys):
    assert model.evaluate(rows[:20], min_accuracy=0.99)["unreached"] == ["min_accuracy"]
    assert "Score more rows" in capsys.readouterr().err


def test_top_k_keeps_the_best_scores_in_every_format(model, shallow, tmp_path):
    best = [
        sorted(record["scores"].items(), key=lambda entry: -entry[1])[:2]
        for record in model.predict(TEXTS[:5])
    ]
    for suffix in ("jsonl", "csv", "parquet"):
        out = ["--out", str(tmp_path / f"out.{suffix}")]
        flags = ["--top-k", "2", "--precision", "float32", "--xla", "off"]
        assert predict.main([str(shallow), *TEXTS[:5], *flags, *out]) == 0

    lines = map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())
    cells = csv.DictReader((tmp_path / "out.csv").read_text(encoding="utf-8-sig").splitlines())
    for found in (
        [list(record["scores"].items()) for record in lines],
        [[(row[f"label_{k}"], float(row[f"score_{k}"])) for k in (1, 2)] for row in cells],
        pq.read_table(tmp_path / "out.parquet")["scores"].to_pylist(),
    ):
        assert [dict(row) for row in found] == [pytest.approx(dict(row), abs=1e-4) for row in best]
        assert [row[0][0] for row in found] == [row[0][0] for row in best]


def test_a_class_that_the_model_lacks_counts_against_it(model, rows, capsys):
    known = model.evaluate(rows[:30])
    found = model.evaluate(rows[:30] + [{"text": text, "label": "spam"} for text in TEXTS[-10:]])

    assert found["accuracy"] == pytest.approx(known["accuracy"] * 30 / 40)
    assert found["unknown_labels"] == ["spam"]
    assert "lacks the labels spam" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"min_accuracy": 95}, "from 0 to 1"),
        ({"min_accuracy": 0.9, "min_confidence": 0.5}, "Give one"),
        ({"save_thresholds": True}, "saving needs"),
    ],
)
def test_a_wrong_wish_is_refused(keywords, message, model, rows):
    with pytest.raises(tfbert.TfbertError, match=message):
        model.evaluate(rows, **keywords)


def test_a_run_reports_the_score_of_a_model_that_could_do_its_task(model, shallow, rows, tmp_path):
    data = {"train": rows[:40], "eval": rows[40:80]}
    run = tfbert.fit(model=shallow, **data, max_steps=1, out=tmp_path / "run", **QUICK)

    before = model.evaluate(data["eval"])
    assert run.metrics["eval_before"]["loss"] == pytest.approx(before["loss"], abs=1e-5)
