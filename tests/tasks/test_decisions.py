"""Scores for each label, thresholds, and the report on new data."""

import json

import numpy as np
import pytest
import support
from exports import used
from scipy.special import expit
from sklearn import metrics

import tfbert
from tfbert import evaluate, predict
from tfbert._contracts.thresholds import Aim, best_threshold
from tfbert.export._formats import FORMATS

QUICK = {"precision": "float32", "xla": "off"}
TEXTS = list(dict.fromkeys(text for text, _ in support.reviews(60)))


@pytest.fixture
def binary(shallow, tmp_path):
    names = {0: "fine", 1: "toxic"}
    model, tokenizer = support.in_torch(
        shallow, id2label=names, label2id={"fine": 0, "toxic": 1}, ignore_mismatched_sizes=True
    )
    model.classifier.weight.data = support.in_torch(shallow)[0].classifier.weight.data[:2]
    model.save_pretrained(tmp_path / "binary")
    tokenizer.save_pretrained(tmp_path / "binary")
    return tmp_path / "binary"


@pytest.fixture
def multilabel(shallow, tmp_path):
    problem = "multi_label_classification"
    return support.edited_copy(shallow, tmp_path / "multilabel", problem_type=problem)


def scores_of(model):
    return np.array([list(record["scores"].values()) for record in model.predict(TEXTS)])


def noisy_truth(scores):
    """Return flags that the scores rank well, but not perfectly."""
    ranks = scores.argsort(0).argsort(0) / len(scores)
    return ranks + np.random.default_rng(0).normal(0, 0.2, scores.shape) > 0.65


def labelled_rows(model, truth):
    if model.task == "multilabel":
        labels = [np.array(model.labels)[row].tolist() for row in truth]
    else:
        labels = np.where(truth[:, 1], "toxic", "fine").tolist()
    return [{"text": text, "label": label} for text, label in zip(TEXTS, labels, strict=True)]


def chosen_in(records, names):
    return np.array(
        [[name in r.get("labels", [r.get("label")]) for name in names] for r in records]
    )


@pytest.mark.parametrize("seed", range(20))
def test_no_other_threshold_serves_the_aim_better(seed):
    rng = np.random.default_rng(seed)
    truth = np.append(rng.random(40) < 0.4, [True, False])
    logits = (truth + rng.normal(0, 1, len(truth))).round(1).astype(np.float32)  # with ties

    def scored(chosen):
        hits = (chosen & truth).sum()
        return hits / chosen.sum(), hits / truth.sum(), 2 * hits / (chosen.sum() + truth.sum())

    def tuned(aim):
        threshold, is_reached = best_threshold(logits, truth, aim)
        return *scored(expit(logits) > threshold), is_reached

    precisions, recalls, f1s = np.transpose([scored(logits >= lowest) for lowest in logits])
    assert tuned(Aim())[2] == pytest.approx(f1s.max())
    precision, recall, _, is_reached = tuned(Aim(min_recall=0.9))
    assert is_reached
    assert recall >= 0.9
    assert precision == precisions[recalls >= 0.9].max()
    precision, recall, _, is_reached = tuned(Aim(min_precision=0.9))
    assert is_reached == (precisions.max() >= 0.9)
    assert precision >= min(0.9, precisions.max())
    assert recall == recalls[precisions >= min(0.9, precisions.max())].max()


@pytest.mark.parametrize("fixture", ["binary", "multilabel"])
def test_scores_for_each_label_are_scikit_learns(fixture, request):
    model = tfbert.load(request.getfixturevalue(fixture), **QUICK)
    scores = scores_of(model)
    rows = labelled_rows(model, noisy_truth(scores))
    truth = chosen_in([{"labels": np.atleast_1d(row["label"])} for row in rows], model.labels)

    found = model.evaluate(rows)

    chosen = chosen_in(model.predict(TEXTS), model.labels)
    expected = metrics.precision_recall_fscore_support(truth, chosen, zero_division=0)
    areas = metrics.average_precision_score(truth, scores, average=None)
    names = ("precision", "recall", "f1", "support", "average_precision")
    for name, values in zip(names, (*expected, areas), strict=True):
        assert [own[name] for own in found["per_label"].values()] == pytest.approx(values)
    assert found["average_precision"] == pytest.approx(areas.mean())


@pytest.mark.parametrize(
    ("fixture", "form"), [("binary", "onnx"), ("multilabel", "savedmodel"), ("binary", "hf")]
)
def test_thresholds_are_kept_only_when_asked_and_then_followed(
    fixture, form, request, tmp_path, capsys
):
    folder = request.getfixturevalue(fixture)
    model = tfbert.load(folder, **QUICK)
    truth = noisy_truth(scores_of(model))
    data = support.write_lines(tmp_path / "new.jsonl", labelled_rows(model, truth))
    before = model.predict(TEXTS)
    config = (folder / "config.json").read_bytes()

    tried = model.evaluate(data, tune_thresholds=True, min_precision=0.8)
    assert (model.predict(TEXTS), (folder / "config.json").read_bytes()) == (before, config)
    flags = ["--tune-thresholds", "--min-precision", "0.8", "--save-thresholds", "--json"]
    flags += ["--xla", "off"]
    capsys.readouterr()
    assert evaluate.main([str(folder), "--data", str(data), "--precision", "float32", *flags]) == 0
    assert json.loads(capsys.readouterr().out)["per_label"] == tried["per_label"]

    saved = tfbert.load(folder, **QUICK)
    chosen = chosen_in(saved.predict(TEXTS), model.labels)
    assert (chosen != chosen_in(before, model.labels)).any()
    precision = metrics.precision_score(truth[:, 1], chosen[:, 1])
    assert precision == tried["per_label"][model.labels[1]]["precision"] >= 0.8
    overridden = saved.predict(TEXTS, threshold=0.5)
    np.testing.assert_array_equal(
        chosen_in(overridden, model.labels), chosen_in(before, model.labels)
    )

    request.getfixturevalue("in_this_process")
    names = used(saved.export(tmp_path / f"out{FORMATS[form].suffix}", form), TEXTS)
    if form == "savedmodel":
        np.testing.assert_array_equal(names["outputs"]["labels"].numpy() != b"", chosen)
    else:
        decided = names["chosen" if form == "hf" else "labels"]
        records = [{"labels": np.atleast_1d(own)} for own in decided]
        np.testing.assert_array_equal(chosen_in(records, model.labels), chosen)


def test_a_threshold_for_one_label_leaves_the_others(multilabel, capsys):
    model = tfbert.load(multilabel, **QUICK)
    scores = scores_of(model)
    middle = float(np.sort(scores[:, 2])[20:22].mean())
    flags = ["--precision", "float32", "--threshold", f"neutral={middle}"]
    capsys.readouterr()

    assert predict.main([str(multilabel), *TEXTS, *flags]) == 0

    records = map(json.loads, capsys.readouterr().out.splitlines())
    np.testing.assert_array_equal(chosen_in(records, model.labels), scores > [0.5, 0.5, middle])


def test_an_aim_out_of_reach_is_said_to_be(binary, tmp_path, capsys):
    model = tfbert.load(binary, **QUICK)
    rows = labelled_rows(model, noisy_truth(-scores_of(model)))

    found = model.evaluate(
        rows, tune_thresholds=True, min_precision=0.99, report=tmp_path / "page.html"
    )

    assert found["unreached"] == ["toxic"]
    assert "no threshold reaches a precision of 0.99" in capsys.readouterr().err
    assert "No threshold reaches it for: toxic" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize("fixture", ["binary", "multilabel"])
def test_the_report_has_curves_and_the_worst_rows_ids_as_text(fixture, request, tmp_path):
    model = tfbert.load(request.getfixturevalue(fixture), **QUICK)
    scores = scores_of(model)
    truth = scores > 0.5
    worst = int(np.abs(scores[:, 1] - 0.5).argmax())
    truth[worst] = ~truth[worst]
    rows = [row | {"key": f"<b>{i}"} for i, row in enumerate(labelled_rows(model, truth))]

    model.evaluate(rows, text="text", label="label", report=tmp_path / "page.html", id="key")

    page = (tmp_path / "page.html").read_text()
    assert f"[&lt;b&gt;{worst}]" in page
    assert "<b>0" not in page
    assert 'alt="Precision against recall"' in page


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"min_precision": 0.9}, "needs tune_thresholds=True"),
        ({"tune_thresholds": True, "min_precision": 95}, "above 0 and up to 1"),
        ({"tune_thresholds": True, "min_precision": 0.9, "min_recall": 0.9}, "only one"),
        ({"tune_thresholds": True, "positive": "spam"}, "no label 'spam'"),
        ({"id": "text"}, "Give `report` too"),
    ],
)
def test_a_wrong_aim_is_refused(keywords, message, binary):
    with pytest.raises(tfbert.TfbertError, match=message):
        tfbert.load(binary, **QUICK).evaluate([{"text": "a", "label": "fine"}], **keywords)


def test_three_classes_have_no_threshold(shallow):
    with pytest.raises(tfbert.TfbertError, match="this is 3 classes"):
        tfbert.load(shallow, **QUICK).predict(TEXTS, threshold=0.9)
