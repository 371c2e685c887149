import shutil
from pathlib import Path

import numpy as np
import pytest
import support
from safetensors.numpy import load_file, save_file
from support import LABELS, job_for, write_csv

import tfbert
from tfbert._training import results

QUICK = {"precision": "float32", "xla": "off"}
TEXTS = [text for text, _ in support.reviews(50)]


@pytest.fixture(scope="module")
def teacher(checkpoint_of):
    """It has another tokenizer than its students."""
    return checkpoint_of("roberta")


def probabilities_of(folder, texts, names):
    model, tokenizer = support.in_torch(folder)
    values = model(**support.torch_inputs(tokenizer, texts)).logits.softmax(-1).detach().numpy()
    return values[:, [LABELS.index(name) for name in names]]


def test_a_student_learns_labels_and_unlabelled_texts_from_a_teacher_that_runs_once(
    teacher, shallow, tmp_path, capsys
):
    rows = [(text, LABELS[i % 3]) for i, text in enumerate(TEXTS[:30])]
    train = write_csv(tmp_path / "train.csv", ["text", "label"], rows[:24])
    scored = write_csv(tmp_path / "dev.csv", ["text", "label"], rows[24:])
    more = tmp_path / "more.txt"
    more.write_text("\n".join(TEXTS[28:]))
    settings = {"eval": scored, "teacher": teacher, "unlabelled": more, "head": "new", **QUICK}

    job = job_for(shallow, train, **settings)

    names = job.spec.task.labels.names
    expected = probabilities_of(teacher, TEXTS[:24] + TEXTS[30:], names)
    expected[:24] = (expected[:24] + [[name == row[1] for name in names] for row in rows[:24]]) / 2
    np.testing.assert_allclose(job.train.soft_targets, expected, atol=1e-5)
    assert "2 texts are in the eval set too" in capsys.readouterr().err

    run = tfbert.fit(model=shallow, train=train, epochs=1, out=tmp_path / "run", **settings)

    assert capsys.readouterr().err.count("are in the cache") == 2
    sides = run.metrics["distillation"]
    assert (
        sides["teacher"]["accuracy"] == tfbert.load(teacher, **QUICK).evaluate(scored)["accuracy"]
    )
    assert sides["student"]["accuracy"] == run.metrics["eval"]["accuracy"]
    assert sides["student"]["parameters"] == support.in_torch(shallow)[0].num_parameters()
    assert min(side["texts_per_second"] for side in sides.values()) > 0
    assert "Teacher and student" in (run.path / "report.html").read_text()


@pytest.mark.full
def test_a_failed_timing_loses_nothing_and_a_retrained_teacher_is_noticed(
    teacher, shallow, tmp_path, monkeypatch
):
    def fails(*arguments):
        raise tfbert.TfbertError("it ended with status -9.")

    monkeypatch.setattr(results, "texts_per_second", fails)
    own = shutil.copytree(teacher, tmp_path / "teacher")
    train = write_csv(tmp_path / "texts.csv", ["text"], [[text] for text in TEXTS])
    settings = {"teacher": own, "max_steps": 1, "holdout": 0, **QUICK}

    run = tfbert.fit(model=shallow, train=train, out=tmp_path / "run", **settings)

    assert run.metrics["distillation"]["student"]["texts_per_second"] is None
    weights = load_file(own / "model.safetensors")
    save_file({name: 2 * each for name, each in weights.items()}, own / "model.safetensors")
    with pytest.raises(tfbert.TfbertError, match="the teacher changed"):
        tfbert.fit(out=run.path, resume=True)


def test_a_student_needs_no_labels(teacher, shallow, tmp_path):
    train = write_csv(tmp_path / "texts.csv", ["text"], [[text] for text in TEXTS])

    job = job_for(shallow, train, teacher=teacher, **QUICK)

    assert job.spec.task.labels.names == LABELS
    assert job.config.label == ()
    expected = probabilities_of(teacher, TEXTS, LABELS)
    np.testing.assert_allclose(job.train.soft_targets, expected, atol=1e-5)


def test_a_teacher_with_other_labels_is_refused(teacher, shallow, reviews):
    with pytest.raises(tfbert.TfbertError, match="the teacher's labels are positive, negative"):
        job_for(shallow, reviews, teacher=teacher)


def test_lists_of_probabilities_are_soft_targets(shallow):
    job = job_for(shallow, Path(__file__).parents[1] / "inputs/soft_labels.jsonl")
    assert job.spec.task.labels.names == ("0", "1")
    np.testing.assert_allclose(job.train.soft_targets[:2], [[0.3, 0.7], [0.5, 0.5]])


@pytest.mark.parametrize("task", ["classification", "multilabel"])
def test_columns_of_probabilities_are_learned(task, shallow, tmp_path):
    shares = {"good": [0.8, 0.2], "bad": [0.3, 0.7]}
    rows = [(text, *shares[label]) for text, label in support.reviews(64)]
    header = ["text", "score_good", "score_bad"]
    data = write_csv(tmp_path / "soft.csv", header, rows)
    settings = {
        "label": header[1:],
        "learning_rate": 1e-2,
        "epochs": 40,
        "dropout": 0,
        "holdout": 0,
    }

    run = tfbert.fit(model=shallow, train=data, task=task, out=tmp_path / "run", **settings)

    model = tfbert.load(run, **QUICK)
    found = [record["scores"]["good"] for record in model.predict(data)]
    np.testing.assert_allclose(found, [row[1] for row in rows], atol=0.06)
    assert model.evaluate(data)["macro_f1"] == 1


def test_probabilities_must_sum_to_one(shallow, tmp_path):
    rows = [{"text": text, "label": [0.5, 0.25]} for text in TEXTS]
    with pytest.raises(tfbert.TfbertError, match=r"line 1: the probabilities sum to 0\.75"):
        job_for(shallow, support.write_lines(tmp_path / "rows.jsonl", rows))
