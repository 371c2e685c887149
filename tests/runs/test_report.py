"""The report's figures, the warning about guessing, and tuned thresholds."""

import base64
import random
import re
from html import unescape

import numpy as np
import pyarrow as pa
import pytest
import support
from sklearn import metrics

import tfbert
from tfbert._contracts.thresholds import Aim
from tfbert._data.batching.tokenized_split import TokenizedSplit
from tfbert._reports.mistake_sections import Scored
from tfbert._reports.page import Grid, Text, to_html
from tfbert._tasks.classification.task import Classification
from tfbert._tasks.multilabel.task import Multilabel
from tfbert._tasks.regression.task import Regression

MARKUP = "<script>alert(1)</script><img src=x> $a^2$ 中"


def blocks_for(task, logits, targets):
    texts = (pa.chunked_array([[f"{i} {MARKUP}" for i in range(len(targets))]]),)
    split = TokenizedSplit(None, targets, texts, np.arange(len(targets)))
    return task.scores.report(Scored(split, logits, task.columns.as_text))


def grids(blocks):
    return [block for block in blocks if isinstance(block, Grid)]


def case(kind):
    rng, labels = np.random.default_rng(0), (MARKUP, "b", "c")
    logits = rng.normal(0, 2, (200, 3)).astype(np.float32)
    noisy = logits + rng.normal(0, 1.5, logits.shape)
    if kind is Regression:
        return Regression.with_names(labels[:1]), logits[:, :1], noisy[:, :1].astype(np.float32)
    return (
        kind.with_names(labels),
        logits,
        noisy > 1 if kind is Multilabel else noisy.argmax(axis=1),
    )


@pytest.mark.parametrize("kind", [Classification, Multilabel, Regression])
def test_texts_and_labels_stay_text(kind):
    page = to_html("a page", blocks_for(*case(kind)))

    assert MARKUP in unescape(page)
    pictures = [base64.b64decode(found).decode() for found in re.findall('base64,(.*?)"', page)]
    assert pictures
    assert not any("<script" in part or "<img src=x" in part for part in (page, *pictures))


@pytest.mark.parametrize("kind", [Classification, Multilabel])
def test_scores_per_label_are_scikit_learns(kind):
    task, logits, targets = case(kind)
    chosen = logits > 0 if kind is Multilabel else logits.argmax(axis=1)
    *expected, rows = metrics.precision_recall_fscore_support(targets, chosen)

    by_label, *_, worst = grids(blocks_for(task, logits, targets))

    found = np.array([row[1:5] for row in by_label.rows], float)
    np.testing.assert_allclose(found, np.transpose([rows, *expected]), atol=5e-4)
    first = int(worst.rows[0][0].split()[0])
    assert np.any(chosen[first] != targets[first])
    sureness = [abs(float(row[-1]) - 0.5) for row in worst.rows]
    assert sureness == sorted(sureness, reverse=True)


def test_the_calibration_error():
    logits = np.log([[0.85, 0.15]] * 10 + [[0.35, 0.65]] * 30)
    blocks = blocks_for(Classification.with_names(("a", "b")), logits, np.array([0] * 5 + [1] * 35))
    assert any("off by 0.350" in block.text for block in blocks if isinstance(block, Text))


@pytest.mark.parametrize("kind", [Classification, Multilabel, Regression])
def test_a_model_that_ignores_the_text_is_warned_of(kind):
    task, logits, targets = case(kind)
    constant = np.broadcast_to(task.labels.prior(targets), logits.shape)

    assert task.scores.against_guessing(logits, targets, targets) is None
    assert "no better than" in task.scores.against_guessing(constant, targets, targets)


def test_no_threshold_beats_a_tuned_one():
    task, logits, targets = case(Multilabel)
    targets[:, 2] = False
    tuned = task.with_labels(thresholds=task.scores.tuned_thresholds(logits, targets, Aim())[0])

    assert tuned.labels.thresholds[2] == 0.5
    for values, truth, cut in zip(
        logits.T[:2], targets.T, tuned.labels.logit_thresholds, strict=False
    ):
        best = max(metrics.f1_score(truth, values >= other) for other in values)
        assert metrics.f1_score(truth, values > cut) == pytest.approx(best)


def test_tuned_thresholds_go_with_the_model(bert, reviews, tmp_path):
    rng = random.Random(0)
    rows = [
        {"text": text, "good": int(label == "good"), "rare": int(rng.random() < 0.2)}
        for text, label in support.reviews(60)
    ]
    settings = {"model": bert, "max_steps": 2, "xla": "off", "precision": "float32"}
    run = tfbert.fit(train=rows, eval=rows, tune_thresholds=True, out=tmp_path / "a", **settings)
    model, scores = tfbert.load(run, precision="float32"), run.metrics["eval"]

    assert scores["thresholds"] == "tuned"
    assert scores["macro_f1"] > scores["untuned_macro_f1"]
    again = model.evaluate(rows)
    assert again == support.approximately({name: scores[name] for name in again})
    said = [["good" in r["labels"], "rare" in r["labels"]] for r in model.predict(rows)]
    truth = [[row["good"], row["rare"]] for row in rows]
    assert metrics.f1_score(truth, said, average="macro") == pytest.approx(scores["macro_f1"])
    assert "thresholds were tuned on these rows" in (run.path / "report.html").read_text()
    binary = tfbert.fit(train=reviews, tune_thresholds=True, out=tmp_path / "b", **settings)
    thresholds = [own["threshold"] for own in binary.metrics["eval"]["per_label"].values()]
    assert sum(thresholds) == pytest.approx(1)
    with pytest.raises(tfbert.TfbertError, match="are for multilabel and for two classes"):
        support.job_for(bert, reviews, task="mlm", eval=reviews, tune_thresholds=True)
