import numpy as np
import pytest
import support
from scipy.special import expit, softmax
from sentence_transformers import SentenceTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from support import in_full
from transformers import AutoModelForSequenceClassification, pipeline

import tfbert
from tfbert._tasks.confidence import fitted_temperature
from tfbert._training.describe import describe_job

ROWS = support.reviews(24)
TEXTS = [text for text, _ in support.reviews(10, seed=1)]


def probabilities(run):
    records = tfbert.load(run, precision="float32").predict(TEXTS)
    return [list(record["scores"].values()) for record in records]


def folds_of(labels):
    """The rows of each class are dealt to five folds in turn."""
    return PredefinedSplit(np.argsort(np.argsort(labels, kind="stable")) % 5)


def test_the_head_starts_as_a_calibrated_logistic_regression(embedder, reviews, tmp_path):
    settings = {"max_steps": 1, "learning_rate": 1e-9, "precision": "float32", "xla": "off"}
    run = tfbert.fit(model=embedder, train=ROWS, few_shot=True, out=tmp_path / "run", **settings)

    reference = SentenceTransformer(str(embedder))
    texts, labels = map(list, zip(*ROWS, strict=True))
    head = LogisticRegression(C=10).fit(reference.encode(texts), labels)
    assert run.metrics["train_rows"] == len(ROWS)
    held_out = cross_val_predict(
        head, reference.encode(texts), labels, cv=folds_of(labels), method="predict_log_proba"
    )
    temperature = fitted_temperature(held_out, head.classes_.searchsorted(labels))
    logits = head.predict_log_proba(reference.encode(TEXTS))
    np.testing.assert_allclose(probabilities(run), softmax(logits / temperature, axis=1), atol=5e-3)
    again = support.job_for(run.path, reviews, few_shot=True).spec.architecture.embedder
    assert again.classifier_number == 4, "the old head must not stay under the new one"
    with pytest.raises(RuntimeError, match="mismatch"):
        AutoModelForSequenceClassification.from_pretrained(run.path / "model")
    with pytest.raises(KeyError, match="logits"):  # it has fallen back on the bare encoder
        pipeline("text-classification", model=str(run.path / "model"))("a film")


def test_known_classes_keep_their_rows_when_one_is_added(embedder, tmp_path):
    settings = {"max_steps": 1, "learning_rate": 1e-9, "precision": "float32", "xla": "off"}
    first = tfbert.fit(model=embedder, train=ROWS, few_shot=True, out=tmp_path / "1", **settings)
    added = [(f"plot plot {word}", "about") for word in ("a", "the", "film", "plot")]

    second = tfbert.fit(
        model=first.path, train=ROWS[:4] + added, holdout=0, out=tmp_path / "2", **settings
    )

    assert tfbert.load(second).labels == ("about", "bad", "good")
    before, after = (SentenceTransformer(str(run.path / "model")) for run in (first, second))
    np.testing.assert_allclose(after.encode(TEXTS)[:, 1:], before.encode(TEXTS), atol=1e-5)
    new_logits = [after.encode([text for text, _ in rows])[:, 0] for rows in (added, ROWS[:4])]
    assert new_logits[0].mean() > new_logits[1].mean()


@pytest.mark.parametrize("task", ["classification", in_full("multilabel")])
def test_a_run_learns_and_loads_in_sentence_transformers(task, embedder, tmp_path):
    from exports import used

    rows = ROWS
    if task == "multilabel":
        rows = [(text, [label, "film"] if "film" in text else [label]) for text, label in ROWS]
    settings = {"few_shot": True, "learning_rate": 3e-3, "precision": "float32"}

    run = tfbert.fit(model=embedder, train=rows, out=tmp_path / "run", **settings)

    model = tfbert.load(run)
    assert (model.task, run.metrics["steps"]) == (task, 40)
    assert model.evaluate(rows)["macro_f1"] > 0.9
    logits = SentenceTransformer(str(run.path / "model")).encode(TEXTS)
    expected = expit(logits) if task == "multilabel" else softmax(logits, axis=1)
    np.testing.assert_allclose(probabilities(run), expected, atol=1e-4)
    exported = used(model.export(tmp_path / "model.keras"), TEXTS)
    np.testing.assert_allclose(exported["logits"], logits, atol=1e-4)


@pytest.mark.parametrize(("settings", "warns"), [({}, True), ({"epochs": 20}, False)])
def test_a_plain_run_with_too_few_steps_names_the_flag(settings, warns, bert, reviews, capsys):
    job = support.job_for(bert, reviews, **settings)
    describe_job(job, job.plan)
    assert ("--few-shot" in capsys.readouterr().err) == warns


def test_other_tasks_are_refused(embedder, tmp_path):
    data = support.write_lines(tmp_path / "tagged.jsonl", support.tagged(20))
    with pytest.raises(tfbert.TfbertError, match="few_shot learns classes"):
        support.job_for(embedder, data, few_shot=True)
