"""A text on each line with its label beside it: fastText's `__label__`, or a first word."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

from tfbert._data.readers.file import File
from tfbert._data.readers.lines import read_lines
from tfbert._data.readers.records import record_tables
from tfbert._data.readers.table import Chunks, Reading, Table

_SAMPLE_LINES = 2000
_FASTTEXT_LABEL = re.compile(r'(?<!\S)__label__([^\s,;|"]+)(?!\S)')
# A number, or words that are joined as in `DESC:manner`. No sentence begins so on every line.
_CODE = re.compile(r"[+-]?\d{1,3}|[^\W_]+(?:[:_][^\W_]+)+")
_ROWS_IN_A_CLASS = 3

Fields = dict[str, Any]


def open_labelled_lines(file: File, encoding: str, reading: Reading) -> Chunks | None:
    """Open a file of labelled lines. Return None if the file is of another kind."""
    if reading.layout == "plain" or reading.header == "yes" or reading.delimiter not in (None, " "):
        return None

    def lines() -> Iterator[tuple[int, str]]:
        numbered = enumerate(read_lines(file, encoding), start=1)
        for number, line in islice(numbered, reading.skip_lines, None):
            if line.strip() or reading.for_prediction:
                yield number, line

    sample = [line for _, line in islice(lines(), _SAMPLE_LINES) if line.strip()]
    split: Callable[[str], Fields]
    if _is_fasttext(sample):
        texts = [_fasttext_fields(line)["text"] for line in sample]
        has_commas = all(text.startswith(",") for text in texts) and reading.repair_labels == "on"
        split = _fields_after_comma if has_commas else _fasttext_fields
        how = f"fastText, {encoding}"
    elif _begins_with_labels(sample, reading):
        split = _first_word_fields
        how = f"a label and a text on each line, {encoding}"
    else:
        return None

    def chunks() -> Iterator[Table]:
        records = ((number, len(line), split(line)) for number, line in lines())
        for table in record_tables(records, str(file), how, "line"):
            yield replace(table, annotations=("label",))

    return chunks


def _is_fasttext(sample: list[str]) -> bool:
    labels = [_FASTTEXT_LABEL.findall(line) for line in sample]
    if all("\t" in line for line in sample) and all(len(found) <= 1 for found in labels):
        return False  # one label in a field of its own makes an ordinary tab-separated table
    labelled_lines = sum(1 for found in labels if found)
    return labelled_lines > len(sample) / 2


def _fasttext_fields(line: str) -> Fields:
    labels = _FASTTEXT_LABEL.findall(line)
    return {"text": _FASTTEXT_LABEL.sub("", line).strip(), "label": labels or None}


def _fields_after_comma(line: str) -> Fields:
    """Drop the comma after the label, which fastText's own examples kept from their CSV files."""
    fields = _fasttext_fields(line)
    return fields | {"text": fields["text"].removeprefix(",").strip()}


def _begins_with_labels(sample: list[str], reading: Reading) -> bool:
    """Return whether the first word of each line is a label, and the rest its text."""
    rows = [line.split() for line in sample]
    if len({len(words) for words in rows}) < 2 or any("\t" in line for line in sample):
        return False
    if all(line.count('"') >= 2 and line.rstrip().endswith('"') for line in sample):
        return False  # the texts are quoted fields
    if reading.delimiter == " ":
        return True
    if all(len(words) > 1 and words[1] in (",", ";", "|") for words in rows):
        return False
    first_words = {words[0] for words in rows}
    if not all(map(_CODE.fullmatch, first_words)):
        return False
    if reading.for_prediction:
        return first_words <= set(reading.model_labels) and len(first_words) > 1
    return 1 < len(first_words) <= len(rows) / _ROWS_IN_A_CLASS


def _first_word_fields(line: str) -> Fields:
    label, _, text = line.strip().partition(" ")
    return {"text": text.strip(), "label": [label] if label else None}
