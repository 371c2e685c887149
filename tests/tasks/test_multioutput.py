import csv
import random

import numpy as np
import pytest
from scipy import stats
from support import BAD, GOOD, in_torch, job_for, sentence, torch_inputs, write_csv

import tfbert
from tfbert.predict import main as predict

NAMES = ("good", "bad", "length")


def scored_texts(count, seed=0):
    rng = random.Random(seed)
    rows = []
    for _ in range(count):
        words = sentence(rng, [*GOOD, *BAD, "film"]).split()
        shares = [sum(word in kind for word in words) / len(words) for kind in (GOOD, BAD)]
        rows.append([" ".join(words), *(round(share, 2) for share in shares), len(words) / 10])
    return rows


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("several")
    return write_csv(folder / "train.csv", ["text", *NAMES], scored_texts(200))


@pytest.fixture(scope="module")
def run(shallow, data):
    settings = {
        "epochs": 20,
        "batch_size": 8,
        "learning_rate": 5e-3,
        "precision": "float32",
        "dropout": 0,
    }
    return tfbert.fit(model=shallow, train=data, label=NAMES, out=data.parent / "run", **settings)


def test_several_columns_of_measurements_are_learned(run):
    assert run.config.task == "regression"
    assert set(run.metrics["eval"]["by_label"]) == set(NAMES)
    assert run.metrics["eval"]["by_label"]["good"]["pearson"] > 0.7
    assert (run.path / "report.html").read_text().count("labels against predictions") >= 3


def test_predictions_are_pytorchs_and_scores_are_scipys(run, tmp_path):
    rows = scored_texts(30, seed=1)
    texts = [row[0] for row in rows]
    targets = np.array([row[1:] for row in rows])
    reference, tokenizer = in_torch(run.path / "model")
    expected = reference(**torch_inputs(tokenizer, texts)).logits.detach().numpy()
    model = tfbert.load(run, precision="float32")

    values = [[record["values"][name] for name in NAMES] for record in model.predict(texts)]
    # The columns are found by name, in any order.
    scores = model.evaluate(
        write_csv(tmp_path / "test.csv", [*NAMES[::-1], "text"], [row[::-1] for row in rows])
    )

    np.testing.assert_allclose(values, expected, atol=1e-5)
    assert reference.config.problem_type == "regression"
    assert scores["loss"] == pytest.approx(np.mean((expected - targets) ** 2), rel=1e-3)
    assert scores["rmse"] == pytest.approx(scores["loss"] ** 0.5, rel=1e-4)
    assert scores["pearson"] == pytest.approx(stats.pearsonr(expected, targets)[0].mean(), abs=1e-4)


def test_a_csv_has_a_column_for_each_output(run, data, tmp_path):
    predict([str(run.path), str(data), "--out", str(tmp_path / "out.csv")])
    with (tmp_path / "out.csv").open() as file:
        assert next(csv.reader(file)) == ["value_good", "value_bad", "value_length"]


def test_further_training_keeps_outputs_by_name(run, tmp_path):
    path = write_csv(tmp_path / "more.csv", ["text", "bad", "good", "mood"], scored_texts(40))
    assert job_for(run.path, path, label=("bad", "good", "mood")).spec.kept == [1, 0, None]


def test_columns_of_zero_and_one_are_labels_unless_regression_is_asked_for(bert, tmp_path):
    rows = [[text, i % 2, i // 2 % 2] for i, (text, *_) in enumerate(scored_texts(20))]
    path = write_csv(tmp_path / "flags.csv", ["text", "a", "b"], rows)
    assert job_for(bert, path).config.task == "multilabel"
    assert job_for(bert, path, task="regression").train.targets.tolist() == [r[1:] for r in rows]
