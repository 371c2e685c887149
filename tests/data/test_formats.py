import bz2
import gzip
import json
import lzma
import random
import zipfile
from contextlib import suppress
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from tables import ROWS, awkward_rows, mutations, read, rows_of

from tfbert import RunConfig, TfbertError
from tfbert._data.readers import grid, json_cursor, limits
from tfbert._data.readers.sources import open_source, portable
from tfbert._data.readers.table import SCORING, Reading
from tfbert._training.preview import look_at

SAVED = Path(__file__).parents[1] / "foreign" / "save_to_disk"


def packed(compress, write):
    def both(frame, path):
        write(frame, path)
        path.write_bytes(compress(path.read_bytes()))

    return both


def as_zip(frame, path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("train.csv", frame.to_csv(index=False))
        archive.writestr("__MACOSX/._train.csv", "x")


def as_stream(frame, path):
    table = pa.Table.from_pandas(frame)
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table, 5)


def as_workbook(frame, path):
    book = openpyxl.Workbook()
    for row in [["A title"], [], list(frame), *frame.to_numpy().tolist()]:
        book.active.append(row)
    for cell in book.active["A"]:
        cell.data_type = "s"  # and no formula
    book.create_sheet("Empty")
    book.create_sheet("Read me", 0).append(["Some notes"])
    book.save(path)


def as_json(layout, **options):
    return lambda frame, path: path.write_text(json.dumps(layout(frame), **options))


WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    **{
        f"json-{orient}": lambda frame, path, orient=orient: frame.to_json(path, orient=orient)
        for orient in ("records", "columns", "index", "split", "table")
    },
    "json-lists": as_json(lambda frame: frame.to_dict("list"), indent=1),
    "json-wrapped": as_json(lambda frame: {"v": 1, "rows": frame.to_dict("records")}, indent=2),
    "json-utf16": lambda f, path: path.write_text(f.to_json(orient="records"), "utf-16"),
    "parquet": lambda frame, path: frame.astype({"label": "category"}).to_parquet(path),
    "feather": lambda frame, path: frame.to_feather(path),
    "arrow": as_stream,
    "xlsx": as_workbook,
    "zip": as_zip,
}
WRITERS |= {
    "csv.gz": packed(gzip.compress, WRITERS["csv"]),
    "jsonl.bz2": packed(bz2.compress, WRITERS["jsonl"]),
    "parquet.xz": packed(lzma.compress, WRITERS["parquet"]),
}


def save(kind, rows, folder):
    path = folder / ("a.json" if kind.startswith("json-") else "a")
    WRITERS[kind](pd.DataFrame(rows, columns=["text", "label"]), path)
    return path


def looked_at(path, **settings):
    return look_at(RunConfig(model="m", train=path, **settings), False, lambda topic, text: None)


@pytest.mark.parametrize("kind", WRITERS)
def test_every_format_gives_the_same_rows_across_its_chunks(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(grid, "_CHUNK_ROWS", 7)
    monkeypatch.setattr(json_cursor, "_BLOCK", 3)
    for seed in range(4):
        rows = awkward_rows(random.Random(seed))
        table = read(save(kind, rows, tmp_path))
        assert rows_of(table.with_columns(("text", "label"))) == rows


@pytest.mark.parametrize("kind", WRITERS)
def test_a_damaged_file_gives_a_result_or_a_clear_error(kind, tmp_path):
    path, refused = save(kind, awkward_rows(random.Random(0)), tmp_path), 0
    for content in mutations(path.read_bytes(), 60):
        path.write_bytes(content)
        refused += 1
        with suppress(TfbertError):
            assert looked_at(path)["rows"] > 0
            refused -= 1
    assert refused, "the changes must be able to break the file"


def test_nested_fields_are_columns_but_come_last_in_detection(tmp_path):
    records = [
        {"data": {"body": text}, "meta": {"set": i % 3}, "y": y} for i, (text, y) in enumerate(ROWS)
    ]
    (tmp_path / "a.json").write_text(json.dumps(records))
    pd.DataFrame(records).to_parquet(tmp_path / "a.parquet")
    for name in ("a.json", "a.parquet"):
        found = looked_at(tmp_path / name)
        assert (found["text"], found["label"]) == (["data.body"], ["y"])


def test_a_workbook_with_two_tables_asks_which(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as writer:
        for name, rows in (("May", ROWS[:4]), ("June", ROWS[4:])):
            pd.DataFrame(rows, columns=["text", "label"]).to_excel(
                writer, sheet_name=name, index=False
            )
    with pytest.raises(TfbertError, match="--sheet to one of May, June"):
        read(tmp_path / "a.xlsx")
    assert rows_of(read(tmp_path / "a.xlsx", sheet="june")) == ROWS[4:]


def test_a_saved_data_set_gives_its_splits_and_class_names():
    found = looked_at(SAVED, eval=SAVED)
    assert (found["labels"], found["skipped"]) == ({"good": 6, "bad": 5, "mixed": 0}, 1)
    assert len(read(SAVED, splits=SCORING)) == len(read(SAVED / "validation")) == 4
    assert looked_at(SAVED, label_names=["up", "down"])["labels"] == {"up": 6, "down": 5}


def test_shards_are_read_in_order_and_rows_are_named_by_file(tmp_path, monkeypatch):
    for number, rows in ((10, ROWS[8:]), (2, ROWS[:8])):
        frame = pd.DataFrame(rows, columns=["text", "label"])
        frame[list(frame)[:: 1 if number == 2 else -1]].to_csv(
            tmp_path / f"train-{number}.csv", index=False
        )
    (tmp_path / "test.csv").write_text("text,other\na b,c\nd e,f\n")
    monkeypatch.chdir(tmp_path)

    for name in ("train-*.csv", portable("train-*.csv"), "."):
        table = read(name)
        assert rows_of(table) == ROWS
        assert table.where([0, 9]) == "lines 2 of train-2.csv, 3 of train-10.csv"
    with pytest.raises(TfbertError, match="has the columns text, label, but"):
        read("*.csv")
    with pytest.raises(TfbertError, match="no file matches"):
        read("*.tsv")


def test_a_folder_for_each_class(tmp_path):
    for i, (text, label) in enumerate([*ROWS, ("", "pos"), ("no label", "unsup")]):
        folder = tmp_path / "train" / label
        folder.mkdir(parents=True, exist_ok=True)
        content = f"{text} é\n" if text else ""
        (folder / f"{i}.txt").write_text(content, ("utf-8", "cp1252")[i % 2])
    (tmp_path / "train" / "README").write_text("about")
    (tmp_path / "train" / "pos" / ".DS_Store").write_bytes(bytes(9))

    found = looked_at(tmp_path)

    assert found["labels"] == {"neg": 6, "pos": 6}
    assert found["examples"][0] == {"text": f"{ROWS[1][0]} é", "label": "neg"}
    assert [s["where"] for s in found["skipped_rows"]] == ["file pos/12.txt", "file unsup/13.txt"]
    assert "1 other file" in found["reading"]


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.csv.gz", gzip.compress(b"a,b\n" * 1_000_000), "expands to over"),
        ("a.csv", b"x" * (3 << 20), "a cell or a line of over"),
        ("a.json", b'[{"text": "' + b"x" * (5 << 20), "a cell or a line of over"),
        ("a.csv", b"a,1" + b",0" * 10_000 + b"\n", "over 10,000 columns"),
        ("a.jsonl", json.dumps(dict.fromkeys(range(10_001), 0)).encode(), "over 10,000 columns"),
        ("a.jsonl", b'{"a":' * 40 + b"1" + b"}" * 40, "nested over"),
        ("a.json", b"[" * 100_000, "nested over"),
        (
            "a.csv",
            b"text,label\n" + b"".join(b"a b,x%d\n" % i for i in range(60)),
            "different labels",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_limits(name, content, words, tmp_path, monkeypatch):
    for limit, value in (("CELL", 1 << 20), ("_ANY_EXPANSION", 1 << 20), ("LABELS", 50)):
        monkeypatch.setattr(limits, limit, value)
    (tmp_path / name).write_bytes(content)
    with pytest.raises(TfbertError, match=words):
        looked_at(tmp_path / name, task="classification")


@pytest.mark.parametrize("kind", ["csv", "jsonl", "json-records", "json-wrapped", "xlsx"])
def test_a_file_comes_a_part_at_a_time(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(grid, "_CHUNK_ROWS", 5)
    assert list(map(len, open_source(save(kind, ROWS, tmp_path), Reading())())) == [5, 5, 2]


def test_the_sheet_of_the_wanted_split_is_read_though_it_has_one_column(tmp_path):
    frame = pd.DataFrame(ROWS, columns=["text", "label"])
    with pd.ExcelWriter(tmp_path / "a.xlsx") as writer:
        frame.to_excel(writer, sheet_name="train", index=False)
        frame[["text"]][:2].to_excel(writer, sheet_name="test", index=False)
    assert len(read(tmp_path / "a.xlsx", splits=SCORING)) == 2


def test_late_cells_beside_a_sheets_table_are_not_dropped_in_silence(tmp_path, capsys):
    book = openpyxl.Workbook()
    for row in (("text", "label"), *[("a text", "good")] * grid.SAMPLE_ROWS, ("a", "bad", "note")):
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    assert len(read(tmp_path / "a.xlsx")) == grid.SAMPLE_ROWS + 1
    assert f"first in row {grid.SAMPLE_ROWS + 2:,}" in capsys.readouterr().err


def test_parquet_keeps_its_numbers_unless_the_labels_are_its_class_names(tmp_path):
    with pa.ipc.open_stream(SAVED / "train/data-00001-of-00002.arrow") as reader:
        pq.write_table(reader.read_all(), tmp_path / "a")
    assert looked_at(tmp_path / "a")["labels"] == {"0": 3, "1": 2}
    named = looked_at(tmp_path / "a", label_names=["bad", "mixed", "good"])
    assert named["labels"] == {"bad": 2, "mixed": 0, "good": 3}


def test_records_are_found_beside_a_query_and_beside_fields_with_endless_keys(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(limits, "COLUMNS", 110)
    records = [{"text": t, "label": y, "votes": {f"u{i}": 1}} for i, (t, y) in enumerate(ROWS * 10)]
    (tmp_path / "a.json").write_text(json.dumps({"query": "apple", "results": records}))
    assert looked_at(tmp_path / "a.json")["rows"] == 120


def test_splits_are_told_apart_before_classes_and_file_types(tmp_path):
    for split, label, count in (("train", "a", 2), ("train", "b", 2), ("test", "a", 1)):
        folder = tmp_path / "news" / f"by-date-{split}" / label
        folder.mkdir(parents=True)
        for i in range(count):
            (folder / str(i)).write_text(f"{label} text {i}")
    assert looked_at(tmp_path / "news")["labels"] == {"a": 2, "b": 2}

    (tmp_path / "flat").mkdir()
    save("csv", ROWS, tmp_path).rename(tmp_path / "flat/train.csv")
    save("jsonl", ROWS[:2], tmp_path).rename(tmp_path / "flat/test.jsonl")
    assert len(read(tmp_path / "flat")) == len(ROWS)


def test_an_eval_file_without_labels_is_named(tmp_path):
    (tmp_path / "b.csv").write_text("id,text\n1,a fine film\n")
    with pytest.raises(TfbertError, match=r"b\.csv .* has no label column"):
        looked_at(save("csv", ROWS, tmp_path), eval=tmp_path / "b.csv")
