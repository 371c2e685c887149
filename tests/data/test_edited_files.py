"""Files after they were joined, edited by hand, or passed through pandas or a spreadsheet."""

import json

import pytest
from tables import ROWS, TEXTS, previewed, read, rows_of

from tfbert import TfbertError

WORD_ROWS = """sentence_id,word,tag
1,Mira,B-PER
1,likes,O
1,Oslo,B-LOC
2,Omar,B-PER
2,left,O
2,early,O
"""
SENTENCES = [
    {"text": ["Mira", "likes", "Oslo"], "label": ["B-PER", "O", "B-LOC"]},
    {"text": ["Omar", "left", "early"], "label": ["B-PER", "O", "O"]},
]


def written(path, content):
    path.write_text(content, encoding="utf-8")
    return str(path)


@pytest.mark.parametrize(
    ("header", "line", "skipped"),
    [
        ("text,label\n", "{text},{label}\n", 1),
        ('"text","label"\n', '"{text}","{label}"\n', 1),
        ("", "{label}\t{text}\n", 0),
        ("", "__label__{label} {text}\n", 0),
    ],
    ids=["csv", "quoted csv", "tsv without a header", "fastText"],
)
def test_joined_files_with_byte_order_marks_keep_every_row(header, line, skipped, tmp_path):
    part = "\ufeff" + header + "".join(line.format(text=text, label=label) for text, label in ROWS)

    found = previewed(written(tmp_path / "joined.txt", part + part))

    assert found["labels"] == {"neg": 12, "pos": 12}
    assert found["skipped"] == skipped


def test_joined_conll_files_keep_no_byte_order_mark_in_a_word(tmp_path):
    part = "\ufeffMira B-PER\nlikes O\nOslo B-LOC\n\nOmar B-PER\nleft O\nearly O\n\n"
    assert previewed(written(tmp_path / "a.conll", part + part))["examples"] == SENTENCES * 2


@pytest.mark.parametrize("step", [1, -1], ids=["label last", "label first"])
def test_a_first_row_is_no_header_if_its_class_recurs_only_in_overlong_rows(step, tmp_path):
    rows = [[f"well, {text}" if label == "pos" else text, label][::step] for text, label in ROWS]
    path = written(tmp_path / "a.csv", "".join(",".join(row) + "\n" for row in rows))
    assert rows_of(read(path)) == rows


def test_fasttext_lines_without_a_label_are_skipped_however_small_the_file(tmp_path):
    lines = [f"__label__{label} {text}" for text, label in ROWS[:8]] + TEXTS[8:]

    found = previewed(written(tmp_path / "a.txt", "\n".join(lines)))

    assert found["labels"] == {"neg": 4, "pos": 4}
    assert found["skipped_rows"][0]["lines"] == [9, 10, 11, 12]


@pytest.mark.parametrize("row", ["1,likes,O ", "1,likes, O", "1 ,likes,O", "1.0,likes,O"])
def test_a_word_row_may_spell_its_id_and_its_tag_otherwise(row, tmp_path):
    path = written(tmp_path / "a.csv", WORD_ROWS.replace("1,likes,O", row))
    assert previewed(path)["examples"] == SENTENCES


def test_a_sentence_id_groups_sentences_of_one_word(tmp_path):
    path = written(tmp_path / "a.csv", WORD_ROWS + "3,Yes,O\n4,Lima,B-LOC\n5,No,O\n")
    words = [example["text"] for example in previewed(path)["examples"]]
    assert words[1:] == [["Omar", "left", "early"], ["Yes"], ["Lima"], ["No"]]


def test_span_offsets_may_be_whole_numbers_with_a_point(tmp_path):
    record = {"text": "Mira likes Oslo", "label": [[0.0, 4.0, "PER"], [11.0, 15.0, "LOC"]]}
    path = written(tmp_path / "a.jsonl", json.dumps(record) + "\n")
    assert previewed(path)["examples"] == SENTENCES[:1]


def test_an_empty_text_column_is_named_as_the_cause(tmp_path):
    lines = ["id,text,label", *(f"{i},,{label}" for i, (_, label) in enumerate(ROWS))]
    with pytest.raises(TfbertError, match=r"column 'text' of .* is empty"):
        previewed(written(tmp_path / "a.csv", "\n".join(lines)))
