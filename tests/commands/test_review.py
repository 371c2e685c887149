"""The rows that a person should look at."""

import csv
from pathlib import Path

import pytest
import support
from support import in_full

import tfbert
from tfbert import review

QUICK = {"precision": "float32", "xla": "off"}
LEARNING = {"learning_rate": 1e-2, "epochs": 10, "holdout": 0, **QUICK}
SWAPPED = (7, 40, 101, 150)
OTHER = {"good": "bad", "bad": "good"}


@pytest.fixture(scope="module")
def run(shallow, tmp_path_factory):
    folder = tmp_path_factory.mktemp("review")
    rows = [
        (f"t{row}", text, OTHER[label] if row in SWAPPED else label)
        for row, (text, label) in enumerate(support.reviews(200))
    ]
    rows += [("t200", "=the plot", "good"), ("t201", "=the plot", "bad")]
    data = support.write_csv(folder / "rows.csv", ["ticket", "text", "label"], rows)
    return tfbert.fit(model=shallow, train=data, text="text", out=folder / "run", **LEARNING)


def test_swapped_labels_and_disagreeing_copies_are_found(run, tmp_path, capsys):
    out = tmp_path / "doubts.csv"
    assert review.main([str(run.path), "--out", str(out), "--id", "ticket"]) == 0

    found = list(csv.DictReader(out.read_text(encoding="utf-8-sig").splitlines()))
    others = [row for row in found if int(row["row"]) < 200]
    assert {int(row["row"]) for row in others[:5]} >= set(SWAPPED)
    assert all(row["suggested"] == OTHER[row["label"]] for row in others)
    assert all(row["ticket"] == f"t{row['row']}" for row in found)
    [copy] = [row for row in found if row["row"] == "200"]
    assert "its copy in row 201 has bad" in copy["reason"]
    assert copy["text"] == "'=the plot"

    capsys.readouterr()
    again = tfbert.load(run, **QUICK).review(count=2)
    assert [record["row"] for record in again] == [int(row["row"]) for row in found[:2]]
    assert "Fold" not in capsys.readouterr().err


def test_rows_to_label_are_uncertain_and_unlike(run):
    model = tfbert.load(run, **QUICK)
    texts = [text for text, _ in support.reviews(60, seed=5)]
    texts += ["the film was"] * 3 + ["", "the film was was", "a cast and a story", "is very very"]
    confidence = [record["confidence"] for record in model.predict(texts)]

    found = model.review(texts, count=4)

    assert len({record["text"] for record in found}) == 4
    assert all(texts[record["row"]] == record["text"] != "" for record in found)
    least = sorted(filter(None, confidence))
    assert confidence[found[0]["row"]] == pytest.approx(least[0], abs=1e-5)
    assert all(confidence[record["row"]] < least[25] for record in found)
    assert all(record["label"] is None and "wavers" in record["reason"] for record in found)


@pytest.mark.parametrize("task", ["tagging", in_full("multilabel")])
def test_other_tasks(task, shallow, tmp_path):
    if task == "tagging":
        rows = support.tagged(200)
        rows[9] = {"tokens": ["the", "good", "film"], "tags": ["O", "B-BAD", "O"]}
        right = ["O", "B-GOOD", "O"]
    else:
        rows = [{"text": text, "labels": [label, "any"]} for text, label in support.reviews(200)]
        rows[9] = {"text": "the good great film", "labels": ["any", "bad"]}
        rows[10]["labels"] = ["good"]
        right = ["any", "good"]
    data = support.write_lines(tmp_path / "rows.jsonl", rows)
    model = tfbert.load(tfbert.fit(model=shallow, train=data, out=tmp_path / "run", **LEARNING))

    [planted] = [record for record in model.review(count=3) if record["row"] == 9]

    assert planted["suggested"] == right
    assert planted["reason"].startswith("for '")
    assert len(model.review(["a good film", "the plot", "bad"], count=2)) == 2


def test_what_cannot_be_reviewed_is_refused(run, shallow, embedder, capsys):
    with pytest.raises(tfbert.TfbertError, match="training rows are unknown"):
        tfbert.load(shallow).review()
    with pytest.raises(tfbert.TfbertError, match="review is for classification"):
        tfbert.load(embedder).review(["a film"])
    before = Path(run.config.train).read_bytes()
    assert review.main([str(run.path), "--out", run.config.train]) == 2
    assert Path(run.config.train).read_bytes() == before
