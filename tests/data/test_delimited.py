import csv
import random

import pytest
from tables import ROWS, TEXTS, awkward_rows, read, rows_of

from tfbert import TfbertError
from tfbert._data.columns.examples import select_examples

LINES = [",".join(row) for row in ROWS]


def written(folder, *lines, name="a.csv"):
    (folder / name).write_text("\n".join(lines) + "\n")
    return folder / name


@pytest.mark.parametrize("seed", range(300))
def test_whatever_the_csv_module_writes_comes_back(seed, tmp_path):
    rng = random.Random(seed)
    rows, header = awkward_rows(rng), rng.choice([None, ["text", "label"]])
    if rng.random() < 0.3:  # an index column
        rows, header = [[str(i), *row] for i, row in enumerate(rows)], header and ["", *header]
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    quotes = rng.choice([{}, {}, {"quotechar": "'"}, {"doublequote": False, "escapechar": "\\"}])
    path = tmp_path / rng.choice(["a.csv", "a.tsv", "a.txt", "a"])
    encoding = rng.choice(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
    with path.open("w", newline="", encoding=encoding) as file:
        writer = csv.writer(
            file,
            delimiter=rng.choice(",;\t|^~\x01"),
            quoting=csv.QUOTE_ALL if "escapechar" in quotes else quoting,
            lineterminator=rng.choice(["\n", "\r\n", "\r"][: 2 + (quoting == csv.QUOTE_ALL)]),
            **quotes,
        )
        if header:
            writer.writerows([*rng.choice([[], [["Reviews of May"], []]]), header])
        for row in rows:
            writer.writerow(row)
            if rng.random() < 0.05:
                writer.writerow([])

    table = read(path)

    assert rows_of(table) == rows
    assert table.names == tuple(header or "012"[: len(rows[0])])


@pytest.mark.parametrize("seed", range(40))
def test_text_without_quoting_comes_back_whatever_quotes_it_holds(seed, tmp_path):
    rng = random.Random(seed)
    words = ['"Well', 'so,"', 'a "b"', "it's", "'tis", '5"x', "plain", "words", "here"]
    rows = [[" ".join(rng.choices(words, k=5)) + " .", str(i % 2)] for i in range(30)]
    path = written(tmp_path, "sentence\tlabel", *map("\t".join, rows))
    assert rows_of(read(path)) == rows


@pytest.mark.parametrize(
    ("line", "row", "note"),
    [
        ('"an open quote,pos', ['"an open quote', "pos"], "stray quote"),
        ('"he said "no", twice",neg', ['he said "no", twice', "neg"], "stray quote"),
        ("well, a comma, or two,neg", ["well, a comma, or two", "neg"], "too many fields"),
        ("no label here", ["no label here", ""], "too few fields"),
        ("padded out,pos,,", ["padded out", "pos"], None),
    ],
)
def test_one_odd_row_among_quoted_ones_loses_nothing(line, row, note, tmp_path, capsys):
    quoted = [f'"{text}, too",{label}' for text, label in ROWS]
    path = written(tmp_path, "text,label", *quoted[:3], line, *quoted[3:])
    expected = [[f"{text}, too", label] for text, label in ROWS]

    assert rows_of(read(path)) == [*expected[:3], row, *expected[3:]]
    warnings = capsys.readouterr().err
    assert (note in warnings and "line 5." in warnings) if note else not warnings


def test_unquoted_commas_in_every_text_are_joined(tmp_path):
    rows = [[label, f"well,{' so,' * i} {text}"] for i, (text, label) in enumerate(ROWS)]
    assert rows_of(read(written(tmp_path, "label,text", *map(",".join, rows)))) == rows


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("a fine film,pos,and a note", "a wrong number of fields"),
        ("a fine film,pos,neg", "a wrong number of fields"),
        ("text,label", "the header again"),
    ],
)
def test_a_row_that_cannot_be_repaired_is_counted(line, reason, tmp_path):
    table = read(written(tmp_path, "text,label", *LINES, line, *LINES))
    examples = select_examples(table, (), (), lambda column: False)
    assert len(examples) == 2 * len(LINES)
    assert {why: table.where(rows) for why, rows in examples.skipped.items()} == {reason: "line 14"}


def test_an_unquoted_decimal_comma_is_never_joined_to_the_text(tmp_path):
    path = written(tmp_path, "text,score", *(f"{text},{i},5" for i, text in enumerate(TEXTS)))
    with pytest.raises(TfbertError, match="line 2 has 3 fields"):
        read(path)


def test_ragged_rows_can_be_skipped_or_refused(tmp_path):
    path = written(tmp_path, "text,label", *LINES, "well, a comma,neg")
    assert read(path, ragged="skip").faults["a wrong number of fields"].tolist() == [12]
    with pytest.raises(TfbertError, match="line 14 has 3 fields"):
        read(path, ragged="refuse")


def test_semicolons_beat_decimal_commas_in_a_csv_file(tmp_path):
    rows = [[text, f"{i},5"] for i, text in enumerate(TEXTS)]
    assert rows_of(read(written(tmp_path, *map(";".join, rows)))) == rows


def test_two_separators_that_both_fit_ask_for_the_flag(tmp_path):
    path = written(tmp_path, *(f"{line};x" for line in LINES))
    with pytest.raises(TfbertError, match=r"comma-separated or as semicolon.*--delimiter"):
        read(path)
    assert rows_of(read(path, delimiter=";"))[0] == [LINES[0], "x"]


@pytest.mark.parametrize(
    ("top", "flags"),
    [
        (["sep=,"], {}),
        (["Exported 1 May, 2024", "# by hand", ","], {}),
        (["text,label", "not this one,0"], {"skip_lines": 2}),
    ],
)
def test_what_stands_above_the_header_is_left_out(top, flags, tmp_path):
    table = read(written(tmp_path, *top, " Text , LABEL", *LINES), **flags)
    assert (table.names, rows_of(table)) == (("Text", "LABEL"), ROWS)
    assert table.where([0]) == f"line {len(top) + 2}"


def test_row_numbers_without_a_name_are_a_column(tmp_path):
    table = read(written(tmp_path, "text,label", *(f"{i},{x}" for i, x in enumerate(LINES))))
    assert table.names == ("", "text", "label")


@pytest.mark.parametrize("form", ["@user {}", "{} @user", "Note: {}", "#{}", "'{}' he said"])
def test_lines_of_prose_stay_whole(form, tmp_path):
    lines = [form.format(text) for text in TEXTS]
    assert rows_of(read(written(tmp_path, *lines, name="a.txt"))) == [[line] for line in lines]


def test_another_quote_character_can_be_named(tmp_path):
    path = written(tmp_path, *(f"`{text}, so`,{label}" for text, label in ROWS))
    assert rows_of(read(path, quote="`"))[1] == [f"{TEXTS[1]}, so", "neg"]


def test_unbalanced_quotes_lose_no_row(tmp_path):
    rows = [[f'"{text}' if i % 5 == 1 else text, str(i % 2)] for i, text in enumerate(TEXTS)]
    path = tmp_path / "glue.tsv"
    path.write_text("\ufeffsentence\tlabel\n" + "".join("\t".join(r) + "\n" for r in rows))
    assert rows_of(read(path)) == rows


def test_quotes_that_read_both_ways_ask_for_the_flag(tmp_path):
    path = tmp_path / "a.tsv"
    path.write_text('text\tlabel\n"one two\t0\nthree four"\t1\nfive six\t0\nseven eight\t1\n')
    with pytest.raises(TfbertError, match="--quoting"):
        read(path)
    assert (len(read(path, quoting="on")), len(read(path, quoting="off"))) == (3, 4)


def test_latin_1_with_at_signs_and_carriage_returns(tmp_path):
    rows = [[f"{text} , in Järvenpää", ("up", "down")[i % 2]] for i, text in enumerate(TEXTS)]
    rows[2][0] = rows[5][0] = rows[7][0] = "a line with no comma in it"
    path = tmp_path / "bank.txt"
    path.write_bytes("\r".join(map("@".join, rows)).encode("latin-1"))
    assert rows_of(read(path)) == rows


def test_a_stray_zero_byte_is_text(tmp_path):
    assert rows_of(read(written(tmp_path, "a b\0,pos", *LINES))) == [["a b\0", "pos"], *ROWS]


@pytest.mark.parametrize(
    ("content", "names", "first"),
    [
        ('text,label,note|"good, so",pos|bad film,neg|fine,pos,see', "text label note", "good, so"),
        ("no,text,topic|1,good film,arts,|2,late goal,sport,", "no text topic", "1"),
        ("Reviews|review,stars|good film,5|bad film,1", "review stars", "good film"),
        ("how so,question|so it is,statement|what time,question|no,statement", "0 1", "how so"),
    ],
)
def test_small_tables_that_invite_a_misreading(content, names, first, tmp_path):
    table = read(written(tmp_path, *content.split("|")))
    assert (" ".join(table.names), rows_of(table)[0][0]) == (names, first)


def test_a_column_without_a_name_is_not_joined_to_the_text(tmp_path):
    with pytest.raises(TfbertError, match="has 3 fields"):
        read(written(tmp_path, "text,label", *(f"{line},2024" for line in LINES)))
