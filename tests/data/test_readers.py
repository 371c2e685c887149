import json

import pandas as pd
import pytest
from support import write_csv
from tables import TEXTS, read, rows_of

from tfbert import TfbertError
from tfbert._data.columns.examples import select_examples


def chosen(table, text=(), label=()):
    examples = select_examples(table, text, label, lambda column: False)
    return examples.text_names, tuple(column.name for column in examples.labels)


def test_json_lines_keep_numbers_as_spelled_and_count_lines(tmp_path):
    path = tmp_path / "a.jsonl"
    path.write_text(
        '{"text": "a b", "label": 1.50}\n\n{"label": 2, "text": "c\u2028d", "x": [1]}\n'
    )
    table = read(path)
    assert rows_of(table) == [["a b", "1.50", None], ["c\u2028d", "2", ["1"]]]
    assert table.where([1]) == "line 3"


def test_a_json_array_may_hold_nan_and_keeps_numbers_as_spelled(tmp_path):
    path = tmp_path / "a.json"
    path.write_text('[{"text": "a b", "label": 1e3}, {"text": "c d", "label": NaN}]')
    assert rows_of(read(path)) == [["a b", "1e3"], ["c d", None]]


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.csv", b"", "empty"),
        ("a.csv", b"text,label\n", "no rows"),
        ("a.csv", b"text,label\n" + b"a b,1\n" * 9 + b"a,1,1\n" * 3, "line 11 has 3 fields"),
        ("a.xls", b"\xd0\xcf\x11\xe0", "Save it as plain xlsx"),
        ("a.csv", b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        ("a.json", b'[{"text": "a"},\n {"text" "b"}]', "line 2, is not valid JSON"),
        ("a.json", b'{"text": ["a", "b"], "label": [1]}', "same rows"),
        ("a.csv", b"\x1f\x8b\x08", "damaged gzip"),
        ("a.csv", "text,label\nфильм был хороший,1\n".encode() + b"\xff,0\n", "near line 3"),
        ("a.jsonl", b'{"text": "a"}\n{"text": \n', "line 2"),
        ("a.jsonl", json.dumps({"text": "\ud83d"}).encode(), "broken Unicode"),
        ("a.parquet", b"PAR1 cut short", "damaged"),
    ],
)
def test_a_bad_file_is_named(name, content, words, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(TfbertError, match=words):
        read(tmp_path / name)


def test_python_data_in_every_form_gives_one_table(tmp_path):
    columns = {"text": ["a b", "c d"], "label": [1, None]}
    frame = pd.DataFrame(columns).astype({"label": "Int64"})
    frame.to_parquet(tmp_path / "a.parquet")
    forms = [
        columns,
        frame,
        frame.to_dict("records"),
        [("a b", 1), ("c d", None)],
        tmp_path / "a.parquet",
    ]
    for form in forms:
        table = read(form)
        assert [table.strings(i).to_pylist() for i in (0, 1)] == [["a b", "c d"], ["1", ""]]


@pytest.mark.parametrize(
    ("header", "row", "text", "label"),
    [
        (
            ["id", "comment_text", "x", "y"],
            lambda i, t: [i, t, i % 2, i % 3 // 2],
            ["comment_text"],
            ["x", "y"],
        ),
        (
            ["Quality", "#1 ID", "#1 String", "#2 String"],
            lambda i, t: [i % 2, i, t, t],
            ["#1 String", "#2 String"],
            ["Quality"],
        ),
        (
            None,
            lambda i, t: [
                i % 2 * 4,
                900 + i,
                f"Mon Apr 06 22:19:{i:02} PDT 2009",
                "NO_QUERY",
                f"u{i}",
                t,
            ],
            ["5"],
            ["0"],
        ),
    ],
)
def test_columns_are_detected(header, row, text, label, tmp_path):
    path = write_csv(
        tmp_path / "a.csv",
        header,
        [row(i, t) for i, t in enumerate(TEXTS * 2)][:12]
        + [row(i + 12, t + " too") for i, t in enumerate(TEXTS)],
    )
    assert chosen(read(path)) == (tuple(text), tuple(label))


@pytest.mark.parametrize("pair", [("sentence1", "sentence2"), ("premise", "hypothesis")])
def test_a_pair_is_ordered_by_its_names(pair):
    table = read({"label": [0, 1] * 6, pair[1]: TEXTS, pair[0]: TEXTS})
    assert chosen(table)[0] == pair


def test_two_possible_labels_are_not_guessed_between(tmp_path):
    rows = [[text, i / 7, "ab"[i % 2]] for i, text in enumerate(TEXTS)]
    table = read(write_csv(tmp_path / "a.csv", ["sentence", "relatedness", "judgment"], rows))
    with pytest.raises(TfbertError, match=r"relatedness, judgment.*--label"):
        chosen(table)
    assert chosen(table, label=("2",)) == (("sentence",), ("judgment",))


def test_unusable_rows_are_counted_with_their_lines(tmp_path, capsys):
    rows = [["two\nlines", "a"], [" ", "b"], ["NA", ""], ["NA", "b"]]
    table = read(write_csv(tmp_path / "a.csv", ["text", "label"], rows))

    examples = select_examples(table, (), (), lambda column: False)

    assert examples.texts[0].to_pylist() == ["two\nlines", "NA"]
    warnings = capsys.readouterr().err
    assert "1 with no text: line 4" in warnings
    assert "1 with no label: line 5" in warnings
