"""The classes in exports of spaCy, Prodigy and doccano. Their entities are ordinary spans."""

from itertools import compress

import pyarrow as pa

from tfbert._data.columns.layouts.cells import label_lists
from tfbert._data.columns.layouts.spans import holds_spans
from tfbert._data.readers.table import LISTS, TEXT, Table, is_list

_ON = {"1", "1.0", "true"}
_OFF = {"0", "0.0", "false", ""}
_ANSWERS = {"accept", "reject", "ignore"}


def read_spacy_categories(table: Table) -> Table:
    """Turn `cats`, an object with 0 or 1 for each category, into a list of those that apply."""
    name = next((name for name in table.names if name.rpartition(".")[2] == "cats"), None)
    if name is None:
        return table
    prefix = f"{name}."
    indices = [index for index, field in enumerate(table.names) if field.startswith(prefix)]
    if not indices or any(is_list(table.columns[index]) for index in indices):
        return table
    columns = [table.strings(index).to_pylist() for index in indices]
    if not {cell.casefold() for column in columns for cell in column} <= _ON | _OFF:
        return table
    categories = [table.names[index].removeprefix(prefix) for index in indices]
    rows = list(zip(*columns, strict=True))
    cells = [list(compress(categories, (cell.casefold() in _ON for cell in row))) for row in rows]
    unlabelled = [number for number, row in enumerate(rows) if not any(row)]
    table = table.with_column(name, pa.chunked_array([cells], LISTS))
    return table.with_fault("no annotation", unlabelled).with_annotation(name)


def read_prodigy(table: Table) -> Table:
    """Keep the examples whose `answer` is accept, unless that answer is itself the label."""
    is_prodigy = {"accept", "label", "spans", "_task_hash"}.intersection(table.names)
    if "answer" not in table.names or not is_prodigy:
        return table
    index = table.names.index("answer")
    if is_list(table.columns[index]):
        return table
    answers = table.strings(index).to_pylist()
    if not any(answers) or not set(filter(None, answers)) <= _ANSWERS:
        return table
    if "accept" in table.names or "spans" in table.names:
        for name in ("accept", "spans"):
            if name in table.names and any(table.columns[table.names.index(name)].to_pylist()):
                table = table.with_annotation(name)
    elif _asks_about_one_label(table):
        ignored = [row for row, answer in enumerate(answers) if answer == "ignore"]
        return table.with_fault("the answer ignore", ignored).with_annotation("answer")
    others = [row for row, answer in enumerate(answers) if answer != "accept"]
    return table.with_fault("an answer other than accept", others)


def _asks_about_one_label(table: Table) -> bool:
    if "label" not in table.names or is_list(table.columns[table.names.index("label")]):
        return False
    return len(table.strings(table.names.index("label")).unique()) == 1


def read_doccano(table: Table) -> Table:
    """Read doccano's classes: a list even for one class, or in CSV several with # between."""
    has_text = "text" in table.names or "data" in table.names
    if not (has_text and "label" in table.names and {"id", "Comments"}.intersection(table.names)):
        return table
    index = table.names.index("label")
    column = table.columns[index]
    if holds_spans(table, index):
        return table
    if is_list(column) and column.type.value_type in (TEXT, pa.string()):
        cells = column.to_pylist()
    elif "Comments" in table.names and _joins_with_hashes(table, index):
        cells = [list(filter(None, cell.split("#"))) for cell in table.strings(index).to_pylist()]
    else:
        return table
    return table.with_cells(index, label_lists(cells)).with_annotation("label")


def _joins_with_hashes(table: Table, index: int) -> bool:
    """Return whether # stands between classes, and not at the end of one such as `C#`."""
    if is_list(table.columns[index]):
        return False
    return any("#" in cell.strip("#") for cell in table.strings(index).unique().to_pylist())
