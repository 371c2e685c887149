"""`predict` gives exactly one record for each input row."""

import gzip
import io
import json
from pathlib import Path

import openpyxl
import pytest
from support import write_csv

import tfbert
from tfbert.__main__ import main
from tfbert._inference.inputs import labelled_examples, open_data

INPUTS = Path(__file__).parents[1] / "inputs"
QUICK = {"xla": "off", "precision": "float32", "max_steps": 1, "holdout": 0}


@pytest.fixture(scope="module")
def run(shallow, tmp_path_factory):
    """Its text is column 1 of two."""
    out = tmp_path_factory.mktemp("run")
    return tfbert.fit(model=shallow, train=INPUTS / "headerless_train.csv", out=out, **QUICK)


@pytest.fixture(scope="module")
def model(run):
    return tfbert.load(run, precision="float32")


def good(record):
    return record["scores"] and record["scores"]["good"]


def scores(records):
    return pytest.approx(list(map(good, records)), abs=1e-6)


def assert_predicts(model, data, texts, **flags):
    found = list(map(good, model.predict(data, **flags)))
    assert found == scores(model.predict(texts))


@pytest.mark.parametrize(
    ("name", "content", "texts"),
    [
        ("a.csv", "text\na film\n\nthe plot\n", ["a film", "", "the plot"]),
        ("a.txt", "\na film\n  \nthe plot\n\n", ["", "a film", "", "the plot", ""]),
        ("a.txt", "Bad review\nthe film was good\n", ["Bad review", "the film was good"]),
        ("a.txt", "odd\ngood\ngood\ngood\n", ["odd", "good", "good", "good"]),
        ("a.txt", "review_text\na film\n", ["a film"]),
        ("a.txt", "fine, very good\npoor, awful\n", ["fine, very good", "poor, awful"]),
        ("a.txt", "well, a film\nthe plot, and, so on\n", ["well, a film", "the plot, and, so on"]),
        ("a.txt", "the film, good\nthe plot, bad\n", ["the film", "the plot"]),
        (
            "a.txt",
            "__label__bad a film\n\n" + "__label__good the plot\n",
            ["a film", "", "the plot"],
        ),
        ("a.csv", "id,text\n1,a film\n,\n\n3,the plot\n,\n", ["a film", "", "the plot", ""]),
        ("a.jsonl", '{"text": "a film"}\n{}\n{"text": null}\n', ["a film", "", ""]),
    ],
)
def test_every_row_has_its_record(name, content, texts, model, tmp_path):
    (tmp_path / name).write_text(content)
    assert_predicts(model, tmp_path / name, texts)


def test_blank_rows_of_a_sheet_and_a_doubtful_header(model, tmp_path, capsys):
    book = openpyxl.Workbook()
    for text in ("Bad review", "a film", None, "the plot", "the cast"):
        book.active.append([text])
    book.save(tmp_path / "a.xlsx")

    assert_predicts(model, tmp_path / "a.xlsx", ["a film", "", "the plot", "the cast"])
    assert capsys.readouterr().err.count("'Bad review' is taken as the column's name") == 1
    assert len(model.predict(tmp_path / "a.xlsx", header="no")) == 5


def test_a_position_carries_over_only_if_what_it_holds_fits(model, tmp_path):
    dated = INPUTS / "headerless_text_date.csv"
    texts = [line.rpartition(",")[0] for line in dated.read_text().splitlines()]
    assert_predicts(model, dated, texts)
    for other in (
        lambda i: i * 7 % 30,
        lambda i: ["good", "bad"][i % 2],
        lambda i: f"May {i + 1}, 2024",
    ):
        rows = [[text, other(i)] for i, text in enumerate(texts)]
        assert_predicts(model, write_csv(tmp_path / "a.csv", None, rows), texts)
    names = write_csv(tmp_path / "a.csv", None, [[t, f"user{i}"] for i, t in enumerate(texts)])
    with pytest.raises(tfbert.TfbertError, match="text='1' or text='0'"):
        model.predict(names)


@pytest.mark.parametrize(
    "content",
    [
        b"good, a film\n\nthe plot\n",
        b'{"text": "good, a film"}\n{"text": ""}\n{"text": "the plot"}\n',
        gzip.compress(b'id,text\n1,"good, a film"\n2,\n3,the plot\n'),
    ],
    ids=["lines", "json lines", "packed csv"],
)
def test_standard_input(content, run, model, monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))

    assert main(["predict", str(run.path), "--data", "-", "--precision", "float32"]) == 0

    printed = capsys.readouterr()
    found = [good(json.loads(line)) for line in printed.out.splitlines()]
    assert found == scores(model.predict(["good, a film", "", "the plot"]))
    assert "3 rows of standard input" in printed.err


def test_several_id_columns_are_kept(run, model, tmp_path, capsys):
    rows = [["007", "a", "x", "a film"], ["8", "b", "y", "the plot"]]
    path = write_csv(tmp_path / "a.csv", ["id", "shop", "label", "text"], rows)
    flags = ["--id", "id", "--id", "shop", "--id", "label"]

    assert main(["predict", *flags, str(run.path), "--data", str(path)]) == 0

    last = json.loads(capsys.readouterr().out.splitlines()[-1])
    assert list(last.items())[:3] == [("id", "8"), ("shop", "b"), ("id_label", "y")]
    assert last["label"] in ("good", "bad")
    assert model.predict(path, id=["shop", 0])[0].items() >= {("shop", "a"), ("id", "007")}


def test_a_prefix_column_is_used_only_by_a_model_that_was_trained_with_one(
    checkpoint_of, tmp_path, capsys
):
    path, t5 = INPUTS / "t5_prefix_column.csv", checkpoint_of("t5")

    def source_read_by(**settings):
        out = tmp_path / "run"
        run = tfbert.fit(model=t5, train=path, out=out, overwrite=True, **QUICK | settings)
        inference = tfbert.load(run)._model
        examples = labelled_examples(inference, open_data(inference, path, {}, True), (), ())
        return str(examples.texts[0][0]), run

    source, run = source_read_by()
    assert source.startswith("shout: The kettle")
    with pytest.raises(tfbert.TfbertError, match="trained with a prefix"):
        tfbert.load(run).predict(["a film"])
    source, run = source_read_by(layout="plain")
    assert source.startswith("The kettle")
    assert tfbert.load(run, xla="off", max_target_length=2).predict(["a film"])
