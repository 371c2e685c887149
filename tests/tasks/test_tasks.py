import numpy as np
import pytest
from sklearn import metrics

from tfbert import TfbertError
from tfbert._data.columns.examples import select_examples
from tfbert._data.readers.records import from_python
from tfbert._tasks.classification.task import Classification
from tfbert._tasks.detect import detect_task
from tfbert._tasks.lists import look_like_lists
from tfbert._tasks.multilabel.task import Multilabel
from tfbert._tasks.regression.task import Regression


def examples(*labels, **columns):
    columns = columns or {"label": list(labels)}
    table = from_python({"text": ["a text"] * len(next(iter(columns.values())))} | columns)
    return select_examples(table, ("text",), tuple(columns), look_like_lists)


def learned(data, names=()):
    task = detect_task(data).learn(data, names)
    return task, task.labels.targets(data).astype(float).tolist()


@pytest.mark.parametrize(
    ("given", "labels", "targets"),
    [
        ([4, 0, 4], ("0", "4"), [1, 0, 1]),
        (["10", "-1", "2", "+2.0"], ("-1", "2", "10"), [2, 0, 1, 1]),
        (["Spam", " ham", "spam"], ("ham", "Spam"), [1, 0, 1]),
        (["caf\u00e9", "cafe\u0301", "tea"], ("café", "tea"), [0, 0, 1]),
        (["007", "None", "Nan"], ("007", "Nan", "None"), [0, 2, 1]),
        (["Food, drink", "Sport", "Law; order"], ("Food, drink", "Law; order", "Sport"), [0, 2, 1]),
    ],
)
def test_classes_keep_their_spelling(given, labels, targets):
    assert learned(examples(*given)) == (Classification.with_names(labels), targets)


@pytest.mark.parametrize(
    "given",
    [
        [["a", "b"], ["b"], [], ["a"]],
        ["a;b", "b", "", "a"],
        ["b | a", "b", "", "a"],
        ["['a', 'b']", '["b"]', "[]", "[a]"],
    ],
)
def test_label_lists_in_any_form(given):
    assert learned(examples(*given)) == (
        Multilabel.with_names(("a", "b")),
        [[1, 1], [0, 1], [0, 0], [1, 0]],
    )


def test_a_list_is_seen_even_if_only_one_of_its_labels_stands_alone():
    assert learned(examples("a;b", "a"))[0] == Multilabel.with_names(("a", "b"))


def test_rows_of_flags_are_not_lists_of_the_labels_0_and_1():
    task, targets = learned(examples([0, 1, 1], [1, 0, 0]))
    assert (task.labels.names, targets) == (("0", "1", "2"), [[0, 1, 1], [1, 0, 0]])


def test_commas_are_lists_or_decimals_or_a_question():
    ids = [f"{a},{b}" for a in range(5) for b in range(a + 1, 5)] + list("01234")
    assert detect_task(examples(*ids)) is Multilabel
    assert learned(examples("2,5", "0,25", "3,75")) == (
        Regression.with_names(("label",)),
        [[2.5], [0.25], [3.75]],
    )
    with pytest.raises(TfbertError, match="--task multilabel or --task regression"):
        examples("1", "2", "1,2", "2,1")


def test_many_integers_are_classes_only_if_they_are_crowded_ids():
    assert detect_task(examples(*list(range(30)) * 5)) is Classification
    assert detect_task(examples(*range(100, 3100, 100))) is Regression


def test_label_columns_are_matched_by_name_not_order():
    task, _ = learned(examples(x=[1, 1], y=["false", "TRUE"]))
    assert task.labels.targets(examples(Y=[1], x=[0])).tolist() == [[False, True]]


def test_a_class_with_one_row_is_pointed_out(capsys):
    learned(examples(*["good", "bad"] * 10, "good."))
    assert "check their spelling: 'good.'" in capsys.readouterr().err


def test_names_stand_for_numbers():
    task, targets = learned(examples(2, 0), names=("low", "mid", "high"))
    assert (task.labels.names, targets) == (("low", "mid", "high"), [2, 0])
    assert task.labels.targets(examples("mid", "2")).tolist() == [1, 2]


def test_numbers_meet_a_named_head_by_position_with_a_warning(capsys):
    assert Classification.with_names(("NEG", "POS")).labels.targets(examples(1, 0)).tolist() == [
        1,
        0,
    ]
    assert "0 as NEG, 1 as POS" in capsys.readouterr().err
    with pytest.raises(TfbertError, match="'1' is not one of the model's"):
        Classification.with_names(("0", "4")).labels.targets(examples(1, 0))


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"label": ["a", "A"]}, "one class only"),
        ({"label": [*np.arange(30) / 7, "high"]}, "row 31: the label 'high' is not a number"),
        ({"x": [0, 1], "y": [1, 0.4]}, "row 2: column 'y' holds '0.4'"),
        ({"label": [f"id{i}" for i in range(40)]}, "does not look like labels"),
    ],
)
def test_bad_labels_are_named(columns, words):
    with pytest.raises(TfbertError, match=words):
        learned(examples(**columns))


def test_multilabel_scores_cut_logits_at_zero_and_name_what_they_leave_out():
    rng = np.random.default_rng(0)
    targets = rng.random((50, 3)) < [0.5, 0.2, 0]
    logits = rng.normal(size=(50, 3)) + targets

    scores = Multilabel.with_names(("a", "b", "c")).scores.compute(logits, targets)

    assert scores == {
        "roc_auc": pytest.approx(metrics.roc_auc_score(targets[:, :2], logits[:, :2])),
        "macro_f1": pytest.approx(metrics.f1_score(targets, logits > 0, average="macro")),
        "micro_f1": pytest.approx(metrics.f1_score(targets, logits > 0, average="micro")),
        "roc_auc_leaves_out": ["c"],
    }


def test_classification_and_regression_scores_on_known_cases():
    scores = Classification.with_names(("a", "b")).scores.compute(
        np.eye(2)[[0, 0, 1, 1]], np.array([0, 1, 1, 1])
    )
    assert scores == pytest.approx({"accuracy": 0.75, "macro_f1": 11 / 15, "mcc": 3**-0.5})
    scores = Regression.with_names(("y",)).scores.compute(
        np.array([[1.0], [2], [6]]), np.array([[1.0], [2], [3]])
    )
    assert scores == pytest.approx({"pearson": 5 / 28**0.5, "spearman": 1, "rmse": 3**0.5})


def test_a_label_with_stray_punctuation_gets_a_warning(capsys):
    learned(examples("good", "bad", "good.", "C", "C#"))
    warning = capsys.readouterr().err
    assert "'good' and 'good.'" in warning
    assert "C#" not in warning
