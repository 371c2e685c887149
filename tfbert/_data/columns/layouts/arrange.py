"""Labelled tables that are not one example a row with plain labels, put into that form."""

from dataclasses import replace

from tfbert._data.columns.layouts.label_studio import read_label_studio
from tfbert._data.columns.layouts.spans import holds_spans, read_span_columns
from tfbert._data.columns.layouts.tools import read_doccano, read_prodigy, read_spacy_categories
from tfbert._data.columns.layouts.word_rows import group_word_rows
from tfbert._data.readers.table import Table


def arranged(
    table: Table, text: tuple[str, ...], label: tuple[str, ...], for_tagging: bool | None
) -> Table:
    """Unpack an annotation tool's export, or gather a word a row into sentences.

    `text` and `label` are the columns that were asked for. `for_tagging` is None where the task
    is still to be detected.
    """
    if table.reading.layout == "plain":
        return table
    table = read_label_studio(table, label)
    table = read_span_columns(table)
    table = read_spacy_categories(table)
    table = read_prodigy(table)
    table = read_doccano(table)
    if for_tagging is not None:
        table = _with_annotations_for(table, for_tagging)
    if for_tagging is False:
        return table
    return group_word_rows(table, text, label, is_wanted=bool(for_tagging))


def _with_annotations_for(table: Table, tagging: bool) -> Table:
    """Of an export with both spans and classes, keep the kind that the task needs."""
    names = [
        name for name in table.annotations if holds_spans(table, table.names.index(name)) == tagging
    ]
    return replace(table, annotations=tuple(names))
