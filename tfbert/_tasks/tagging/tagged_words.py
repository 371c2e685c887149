"""A table's words and their tags, as two columns of lists: from lists, or from character spans."""

from bisect import bisect_left, bisect_right
from contextlib import suppress
from dataclasses import dataclass, field

import pyarrow as pa

from tfbert._base.console import warn
from tfbert._base.errors import TfbertError, listing
from tfbert._data.batching.words import spelled_out
from tfbert._data.columns.choice import NoLabel, label_columns, text_columns
from tfbert._data.columns.layouts.cells import holds_printed_lists, holds_records, printed_list
from tfbert._data.columns.layouts.spans import Span, holds_spans
from tfbert._data.readers.table import LISTS, Table, is_list
from tfbert._tasks.columns import Names

_WORDS = ("tokens", "words", "text")
_TAGS = ("tags", "ner_tags", "labels", "ner", "label")
_SAMPLE = 200


def holds_tagged_words(table: Table, text: Names, label: Names) -> bool:
    """Whether a table has lists of words beside lists of the same lengths, or spans as labels."""
    if _has_aligned_lists(table, text, label):
        return True
    if not _span_columns(table):
        return False
    with suppress(TfbertError):  # then the columns are asked for later
        labels = label_columns(table, label, text_columns(table, text, label))
        return holds_spans(table, labels[0])
    return False


def with_words_and_tags(table: Table, text: Names, label: Names) -> tuple[Table, int, int]:
    """Return the table with lists in both columns, the words' index, and the tags' index."""
    spans = _chosen_spans(table, text, label)
    if spans is not None:
        texts = text_columns(table, text, (table.name_of(spans),))
        if len(texts) > 1 or is_list(table.columns[texts[0]]):
            raise TfbertError(
                f"the spans in {table.source} count the characters of one text. Name its column "
                "with --text."
            )
        return _from_spans(table, texts[0], spans), texts[0], spans
    words, tags = _columns(table, text, label)
    if words is None or tags is None or words == tags:
        raise (NoLabel if tags is None and not label else TfbertError)(
            f"tagging needs a column of words and one of tags, and {table.source} (read as "
            f"{table.how}) has {listing(table.names)}. Name one each with --text and --label."
        )
    for index in (words, tags):
        table = table.with_cells(index, as_lists(table, index))
    return table, words, tags


def named_words(table: Table) -> Names:
    """The column that is named as a list of words, if there is one."""
    index = _named(table, _WORDS[:2])
    return () if index is None else (table.name_of(index),)


def holds_lists(table: Table, index: int) -> bool:
    return is_list(table.columns[index]) or holds_printed_lists(table, index)


def as_lists(table: Table, index: int) -> pa.ChunkedArray:
    """A cell of text holds a printed list, or else words or tags between spaces."""
    if is_list(table.columns[index]):
        cells = [cell or [] for cell in table.cast(index, LISTS).to_pylist()]
    elif holds_printed_lists(table, index):
        cells = [printed_list(cell) if cell else [] for cell in table.strings(index).to_pylist()]
    else:
        cells = [cell.split() for cell in table.strings(index).to_pylist()]
    for row, cell in enumerate(cells):
        if cell is None or None in cell or (cell and cell[0][:2] in ("['", '["')):
            raise TfbertError(
                f"{table.at(row)}: column {table.names[index]!r} holds a null, or a list that is "
                "cut short. Give whole lists, or words between spaces."
            )
    return pa.chunked_array([cells], LISTS)


def _has_aligned_lists(table: Table, text: Names, label: Names) -> bool:
    words, tags = _columns(table, text, label)
    if words is None or tags is None or holds_spans(table, tags):
        return False
    if not (holds_lists(table, words) and holds_lists(table, tags)):
        return False

    def lists(index: int) -> list[list[str]]:
        cells = table.columns[index][:_SAMPLE].to_pylist()
        return [(printed_list(c) if isinstance(c, str) else c) or [] for c in cells]

    rows = list(zip(lists(words), lists(tags), strict=True))
    aligned = [row for row in rows if len(row[0]) == len(row[1])]
    has_words = not all(str(word).isdecimal() for cell, _ in rows for word in cell)
    return has_words and len(aligned) > len(rows) / 2


def _columns(table: Table, text: Names, label: Names) -> tuple[int | None, int | None]:
    if len(text) > 1 or len(label) > 1:
        return None, None
    words = table.require(text[0], "--text") if text else _named(table, _WORDS)
    tags = table.require(label[0], "--label") if label else _named(table, _TAGS)
    is_bare_pair = len(table.names) == 2 and (
        table.names == ("0", "1") or all(holds_lists(table, index) for index in (0, 1))
    )
    if is_bare_pair and words is None:
        words = 1 if tags == 0 else 0
    if is_bare_pair and tags is None:
        tags = 0 if words == 1 else 1
    return words, tags


def _named(table: Table, usual: Names) -> int | None:
    names = [name.casefold() for name in table.names]
    found = (names.index(name) for name in usual if name in names)
    return next((index for index in found if not holds_records(table, index)), None)


def _span_columns(table: Table) -> list[int]:
    return [index for index in range(len(table.names)) if holds_spans(table, index)]


def _chosen_spans(table: Table, text: Names, label: Names) -> int | None:
    if label:
        index = table.require(label[0], "--label")
        return index if len(label) == 1 and holds_spans(table, index) else None
    found = _span_columns(table)
    if not found or _has_aligned_lists(table, text, label):
        return None
    named = [index for index in found if table.names[index] in (table.annotations or _TAGS)]
    found = named or found
    if len(found) > 1:
        names = listing(map(table.name_of, found))
        raise TfbertError(f"{table.source} has spans in {names}. Choose one with --label.")
    return found[0]


@dataclass
class _Misfits:
    """The row of each span that tags cannot show as it is."""

    cutting: list[int] = field(default_factory=list)
    overlapping: list[int] = field(default_factory=list)


def _from_spans(table: Table, text_index: int, span_index: int) -> Table:
    """Split each text into the words that `predict` would, and give those BIO tags."""
    texts = table.strings(text_index).to_pylist()
    misfits = _Misfits()
    word_lists = []
    tag_lists = []
    misplaced = []
    for row, records in enumerate(table.columns[span_index].to_pylist()):
        text, places = spelled_out(texts[row])
        spans = [Span(**record) for record in records]
        if not all(_lies_in(span, text) for span in spans):
            misplaced.append(row)
            spans = []
        word_lists.append([text[start:end] for start, end in places])
        tag_lists.append(_tags(places, spans, row, misfits))
    for rows, problem in (
        (misfits.cutting, "begin or end inside a word, and get the whole word"),
        (misfits.overlapping, "overlap a longer or earlier one, and are left out"),
    ):
        if rows:
            where = table.where(sorted(set(rows)))
            warn(f"{table.source}: {len(rows):,} of its spans {problem}: {where}.")
    table = table.with_cells(text_index, pa.chunked_array([word_lists], LISTS))
    table = table.with_cells(span_index, pa.chunked_array([tag_lists], LISTS))
    return table.with_fault("a span whose offsets do not fit its text", misplaced)


def _lies_in(span: Span, text: str) -> bool:
    covered = text[span.start : span.end]
    if span.end > len(text) or not covered.strip():
        return False
    if span.text is None:
        return True
    # Label Studio spells out the line breaks in its copy.
    return covered.split() in (span.text.split(), span.text.replace("\\n", "\n").split())


def _tags(
    places: list[tuple[int, int]], spans: list[Span], row: int, misfits: _Misfits
) -> list[str]:
    starts = [start for start, _ in places]
    ends = [end for _, end in places]
    tags = ["O"] * len(places)
    for span in sorted(spans, key=lambda span: (span.start - span.end, span.start)):
        first = bisect_right(ends, span.start)
        after = bisect_left(starts, span.end)
        if first >= after or set(tags[first:after]) != {"O"}:
            misfits.overlapping.append(row)
            continue
        if starts[first] < span.start or ends[after - 1] > span.end:
            misfits.cutting.append(row)
        kind = "_".join(span.label.split())
        tags[first:after] = [f"B-{kind}", *[f"I-{kind}"] * (after - first - 1)]
    return tags
