"""A table's words and their tags, as two columns of lists: from lists, or from character spans."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field

import pyarrow as pa

from tfbert._base.console import warn
from tfbert._data.batching.words import spelled_out
from tfbert._data.columns.layouts.cells import holds_printed_lists, printed_list
from tfbert._data.columns.layouts.spans import Span
from tfbert._data.readers.table import LISTS, Table, is_list


def holds_lists(table: Table, index: int) -> bool:
    return is_list(table.columns[index]) or holds_printed_lists(table, index)


def list_cells(table: Table, index: int) -> list[list[str] | None]:
    """A cell of text holds a printed list, or else words or tags between spaces.

    A list that has a null, or is cut short, becomes None.
    """
    if is_list(table.columns[index]):
        cells = [cell or [] for cell in table.cast(index, LISTS).to_pylist()]
    elif holds_printed_lists(table, index):
        cells = [printed_list(cell) if cell else [] for cell in table.strings(index).to_pylist()]
    else:
        cells = [cell.split() for cell in table.strings(index).to_pylist()]
    return [None if _is_broken(cell) else cell for cell in cells]


def _is_broken(cell: list[str] | None) -> bool:
    return cell is None or None in cell or (bool(cell) and cell[0][:2] in ("['", '["'))


def broken_list(table: Table, index: int) -> str:
    return (
        f"column {table.names[index]!r} holds a null, or a list that is cut short. Give whole "
        "lists, or words between spaces."
    )


@dataclass
class _Misfits:
    """The row of each span that tags cannot show as it is."""

    cutting: list[int] = field(default_factory=list)
    overlapping: list[int] = field(default_factory=list)


def from_spans(table: Table, text_index: int, span_index: int) -> Table:
    """Split each text into the words that `predict` would, and give those BIO tags."""
    texts = table.strings(text_index).to_pylist()
    misfits = _Misfits()
    word_lists = []
    tag_lists = []
    misplaced = []
    for row, records in enumerate(table.columns[span_index].to_pylist()):
        text, places = spelled_out(texts[row])
        spans = [_with_exclusive_end(Span(**record), text) for record in records]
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


def _with_exclusive_end(span: Span, text: str) -> Span:
    """Some tools give the place of a span's last character, as its own text then shows."""
    is_inclusive = text[span.start : span.end] != span.text == text[span.start : span.end + 1]
    return span._replace(end=span.end + 1) if is_inclusive else span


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
