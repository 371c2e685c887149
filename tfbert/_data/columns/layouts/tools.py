"""The classes in exports of spaCy, Prodigy and doccano. Their entities are ordinary spans."""

from dataclasses import replace

import pyarrow as pa

from tfbert._data.columns.layouts.cells import label_lists
from tfbert._data.columns.layouts.spans import holds_spans
from tfbert._data.readers.table import LISTS, TEXT, Table, is_list

_IS_ON = {"1": True, "1.0": True, "true": True, "0": False, "0.0": False, "false": False, "": False}
_ANSWERS = {"accept", "reject", "ignore"}


def read_spacy_categories(table: Table) -> Table:
    """Turn `cats`, an object with 0 or 1 for each category, into a list of those that apply."""
    name = next((name for name in table.names if name.rpartition(".")[2] == "cats"), None)
    fields = [field for field in table.names if name and field.startswith(f"{name}.")]
    if (
        name is None
        or not fields
        or any(is_list(table.columns[table.names.index(f)]) for f in fields)
    ):
        return table
    columns = [table.strings(table.names.index(field)).to_pylist() for field in fields]
    if not all(cell.casefold() in _IS_ON for column in columns for cell in column):
        return table
    categories = [field.removeprefix(f"{name}.") for field in fields]
    rows = list(zip(*columns, strict=True))
    cells = [
        [
            category
            for category, cell in zip(categories, row, strict=True)
            if _IS_ON[cell.casefold()]
        ]
        for row in rows
    ]
    unlabelled = [number for number, row in enumerate(rows) if not any(row)]
    table = table.with_column(name, pa.chunked_array([cells], LISTS))
    return _marked(table.with_fault("no annotation", unlabelled), name)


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
                table = _marked(table, name)
    elif _asks_about_one_label(table):
        ignored = [row for row, answer in enumerate(answers) if answer == "ignore"]
        return _marked(table.with_fault("the answer ignore", ignored), "answer")
    others = [row for row, answer in enumerate(answers) if answer != "accept"]
    return table.with_fault("an answer other than accept", others)


def _asks_about_one_label(table: Table) -> bool:
    if "label" not in table.names or is_list(table.columns[table.names.index("label")]):
        return False
    return len(table.strings(table.names.index("label")).unique()) == 1


def read_doccano(table: Table) -> Table:
    """doccano writes a list even for one class, and in CSV puts # between several."""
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
    return _marked(table.with_cells(index, label_lists(cells)), "label")


def _joins_with_hashes(table: Table, index: int) -> bool:
    """And not a class such as `C#`."""
    if is_list(table.columns[index]):
        return False
    return any("#" in cell.strip("#") for cell in table.strings(index).unique().to_pylist())


def _marked(table: Table, name: str) -> Table:
    return replace(table, annotations=(*table.annotations, name))
