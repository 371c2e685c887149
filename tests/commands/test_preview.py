import csv
import json

import pytest
from support import reviews, run_command, write_csv
from tables import TEXTS

from tfbert.__main__ import main
from tfbert._data.readers import grid


def preview(capsys, *arguments):
    assert main(["preview", *map(str, arguments), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_preview_shows_everything_without_a_framework_and_texts_stay_text(bert, tmp_path):
    rows = [("\x1b[2J[red] is bad", "bad"), ("", "good"), ("good " * 40, "good"), *reviews(20)]
    path = write_csv(tmp_path / "a.csv", ["text", "label"], rows)

    result = run_command(
        "preview",
        path,
        "--model",
        bert,
        "--max-length",
        32,
        without=("tensorflow", "keras", "torch"),
    )

    assert result.returncode == 0, result.stderr
    for words in ("22 rows", "1 with no text: line 3", "1 of 22 texts, at 32", "% with fixed"):
        assert words in result.stdout
    assert "\\x1b[2J[red]" in result.stdout


def test_the_json_has_the_promised_fields(bert, tmp_path, capsys):
    rows = [["good", "a film", "x"], ["bad", "the plot", "y"], ["poor", "cast", ""]]
    path = write_csv(tmp_path / "a.csv", ["sentence1", "sentence2", "label"], rows)

    found = preview(capsys, path, "--model", bert, "--max-length", 12)

    assert (found["rows"], found["skipped"], found["task"]) == (2, 1, "classification")
    assert found["labels"] == {"x": 1, "y": 1}
    assert found["examples"][1] == {"text": "bad", "text_pair": "the plot", "label": "y"}
    assert found["skipped_rows"][0]["lines"] == [4]
    assert found["tokens"]["histogram"] == [{"up_to": 6, "rows": 2}]
    assert found["tokens"]["padding"]["fixed"] == 0.5


def test_preview_and_train_warn_alike(bert, tmp_path, capsys):
    rows = [(f"{text} 好 好", "ab"[i % 2]) for i, text in enumerate(TEXTS * 6)]
    train = write_csv(tmp_path / "a.csv", ["text", "label"], [*rows, (rows[1][0], "c"), ("a", "c")])
    dev = write_csv(tmp_path / "b.csv", ["text", "label"], [("new", "a"), rows[0]])

    warnings = preview(capsys, train, "--eval", dev, "--model", bert)["warnings"]
    flags = (
        f"--train {train} --eval {dev} --model {bert} --out {tmp_path}/run --max-steps 1 --xla off"
    )
    assert main(["train", *flags.split()]) == 0

    expected = ["scores: line 3 of", "different labels, as in lines 3, 74", "c (2)", "are unknown"]
    notes = capsys.readouterr().err
    for warning, words in zip(warnings, expected, strict=True):
        assert words in warning
        assert warning in notes


@pytest.mark.parametrize(
    ("header", "cells", "task", "labels", "skipped"),
    [
        (
            ["label"],
            lambda i: [(-1, 3, 70)[i % 3]],
            "classification",
            {"-1": 4, "3": 4, "70": 4},
            0,
        ),
        (["label"], lambda i: [0], "classification", {"0": 12, "1": 0}, 0),
        (["label"], lambda i: [(0, 1, "NA")[i % 3]], "classification", {"0": 4, "1": 4}, 4),
        (["x", "y"], lambda i: [i % 2, 0] if i else [-1, -1], "multilabel", {"x": 6, "y": 0}, 1),
        (
            ["x", "y"],
            lambda i: [f"{i % 2}e0", 0 if i else "NaN"],
            "multilabel",
            {"x": 6, "y": 0},
            1,
        ),
        (["classId"], lambda i: [i % 2], "classification", {"0": 6, "1": 6}, 0),
        (["n"], lambda i: [3 * i], None, {}, 0),
        (["PhraseId", "when"], lambda i: [i % 3, f"2024-05-0{i % 2 + 1}"], None, {}, 0),
    ],
)
def test_what_counts_as_a_label(header, cells, task, labels, skipped, tmp_path, capsys):
    rows = [[text, *cells(i)] for i, text in enumerate(TEXTS)]
    found = preview(capsys, write_csv(tmp_path / "a.csv", ["text", *header], rows))
    assert (found["task"], found["labels"], found["skipped"]) == (task, labels, skipped)
    assert any("cannot be learned" in w for w in found["warnings"]) == (0 in labels.values())


def test_predict_keeps_every_row_with_its_id_across_chunks(bert, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(grid, "_CHUNK_ROWS", 5)
    ids = ["007", "=A1", " +x", "-5", *map(str, range(9))]
    rows = list(zip(ids, [*TEXTS[:7], "", *TEXTS[7:]], strict=True))
    path, out = write_csv(tmp_path / "a.csv", ["@key", "text"], rows), tmp_path / "out.csv"

    assert main(["predict", str(bert), "--data", str(path), "--id", "@key", "--out", str(out)]) == 0

    records = list(csv.DictReader(out.read_text().splitlines()))
    assert [record["'@key"] for record in records] == ["007", "'=A1", "' +x", *ids[3:]]
    assert "no text in line 9" in capsys.readouterr().err
    assert set(records.pop(7).values()) == {ids[7], ""}
    for record in records:
        gap = float(record["score_positive"]) - float(record["score_negative"])
        assert float(record["sentiment"]) == pytest.approx(gap)
