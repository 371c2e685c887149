"""The scikit-learn estimators, and `train --folds`."""

import json
import pickle

import numpy as np
import pytest
import support
from scipy import sparse
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import estimator_checks

import tfbert
from tfbert.__main__ import main

TEXTS, LABELS = map(np.array, zip(*support.reviews(24), strict=True))
IS_GOOD = LABELS == "good"
QUICK = {"epochs": 12, "learning_rate": 0.01, "settings": {"xla": "off", "dropout": 0}}


def test_a_classifier_in_a_pipeline_survives_clone_and_pickle(shallow):
    labels = np.where(IS_GOOD, 10, -2)
    classifier = tfbert.TextClassifier(model=shallow, **QUICK)
    pipeline = clone(make_pipeline(FunctionTransformer(np.char.lower), classifier))
    assert is_classifier(pipeline)
    with pytest.raises(NotFittedError):
        classifier.predict(TEXTS)

    pipeline.fit(np.char.upper(TEXTS), labels)

    assert pipeline.score(TEXTS, labels) > 0.9
    probabilities = pipeline.predict_proba(TEXTS)
    assert list(pipeline.classes_[probabilities.argmax(axis=1)]) == list(pipeline.predict(TEXTS))
    copy = pickle.loads(pickle.dumps(pipeline))
    np.testing.assert_array_equal(copy.predict_proba(TEXTS), probabilities)


def test_many_classes_and_several_labels_keep_their_columns(shallow):
    settings = QUICK | {"epochs": 1}
    many = tfbert.TextClassifier(model=shallow, **settings).fit(TEXTS, np.arange(24) % 12)
    assert list(many.predict(TEXTS)) == list(many.predict_proba(TEXTS).argmax(axis=1))
    flags = np.stack([IS_GOOD, ~IS_GOOD], axis=1)
    several = tfbert.TextClassifier(model=shallow, **QUICK).fit(TEXTS, sparse.csr_matrix(flags))
    assert np.mean(several.predict(TEXTS) == flags) > 0.9
    assert many.predict([]).shape == (0,)
    assert several.predict([]).shape == several.predict_proba([]).shape == (0, 2)


@pytest.mark.parametrize(
    ("texts", "y", "words"),
    [
        (TEXTS, np.linspace(0, 1, 24), "continuous"),
        (TEXTS, np.arange(48).reshape(24, 2) % 3, "must hold 0 and 1"),
        (TEXTS, np.where(IS_GOOD, 1, np.nan), "NaN"),
        (TEXTS, LABELS[1:], "inconsistent numbers of samples"),
        (TEXTS, None, "requires y"),
        ([], [], "0 sample"),
    ],
)
def test_a_classifier_refuses_what_are_not_classes(texts, y, words):
    with pytest.raises(ValueError, match=words):
        tfbert.TextClassifier().fit(texts, y)


# The other checks fit on matrices of numbers.
@pytest.mark.parametrize(
    "check",
    [
        "check_estimator_cloneable",
        "check_estimator_repr",
        "check_estimator_tags_renamed",
        "check_valid_tag_types",
        "check_no_attributes_set_in_init",
        "check_do_not_raise_errors_in_init_or_set_params",
        "check_parameters_default_constructible",
        "check_get_params_invariance",
        "check_set_params",
        "check_mixin_order",
        "check_estimators_unfitted",
    ],
)
@pytest.mark.parametrize("kind", ["TextClassifier", "TextRegressor"])
def test_scikit_learns_own_checks(kind, check):
    getattr(estimator_checks, check)(kind, getattr(tfbert, kind)())


def test_a_regressor_learns(shallow):
    regressor = tfbert.TextRegressor(model=shallow, **QUICK).set_params(epochs=40)
    regressor.fit(TEXTS, IS_GOOD * 1.0)
    assert is_regressor(regressor)
    assert regressor.score(TEXTS, IS_GOOD * 1.0) > 0.5


def test_folds_score_each_row_once(shallow, reviews, tmp_path, capsys):
    flags = f"--model {shallow} --train {reviews} --folds 2 --max-steps 2 --xla off --holdout 0"
    assert main(["train", *flags.split(), "--out", str(tmp_path / "run")]) == 0

    assert "+/-" in capsys.readouterr().out
    lines = (tmp_path / "run/out_of_fold.jsonl").read_text().splitlines()
    records = [json.loads(line) for line in lines]
    assert [record["row"] for record in records] == list(range(60))
    assert [record["target"] for record in records] == [label for _, label in support.reviews(60)]
    by_fold = [
        np.mean([each["label"] == each["target"] for each in records if each["fold"] == fold])
        for fold in (1, 2)
    ]
    accuracy = json.loads((tmp_path / "run/metrics.json").read_text())["folds"]["accuracy"]
    assert accuracy["values"] == pytest.approx(by_fold)
    assert accuracy["mean"] == pytest.approx(np.mean(by_fold))
    assert accuracy["std"] == pytest.approx(np.std(by_fold, ddof=1))
