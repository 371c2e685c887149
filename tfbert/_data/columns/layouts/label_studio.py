"""Label Studio's exports: the full JSON, and the choices of JSON-MIN and CSV."""

from dataclasses import replace
from typing import Any

import pyarrow as pa

from tfbert._base.console import warn
from tfbert._base.errors import TfbertError, clip, listing
from tfbert._base.options import option
from tfbert._data.columns.layouts.cells import label_lists, parsed, parsed_column
from tfbert._data.columns.layouts.spans import as_span, span_column
from tfbert._data.readers.table import TEXT, Table

_ANNOTATIONS = ("annotations", "completions")  # the second in its early versions
_KINDS = ("choices", "taxonomy", "labels", "rating", "number", "textarea")

# The values of one annotation, by the name of the form's control that gave them.
LabelsByControl = dict[str, list[dict[str, Any]]]


def read_label_studio(table: Table, label: tuple[str, ...]) -> Table:
    """Add a column for each control of the labelling form, under that control's name."""
    if "annotation_id" in table.names and "annotator" in table.names:
        return _with_choices_as_lists(table)
    name = next((name for name in _ANNOTATIONS if name in table.names), None)
    if name is None or not _holds_annotations(table, table.names.index(name)):
        return table
    annotations = [_finished(cell) for cell in parsed_column(table, table.names.index(name))]
    kinds = _controls(table, annotations)
    answers = [[_answers(annotation) for annotation in row] for row in annotations]
    _warn_of_disagreement(table, answers)
    columns = {}
    for control, kind in kinds.items():
        values = [row[-1].get(control, []) if row else None for row in answers]
        columns[control] = _column(table, kind, values)
    if name in label:
        if len(columns) > 1:
            raise TfbertError(
                f"{table.source} has several annotations. Set {option('label')} to one of "
                f"{listing(kinds)}."
            )
        columns = {name: next(iter(columns.values()))}
    for control, cells in columns.items():
        table = table.with_column(control, cells)
    unlabelled = [number for number, row in enumerate(answers) if not row]
    table = table.with_fault("no annotation, or a cancelled one", unlabelled)
    return replace(table, annotations=tuple(columns))


def _holds_annotations(table: Table, index: int) -> bool:
    cells = (parsed(cell.as_py()) for cell in table.columns[index])
    first = next(filter(None, cells), None)
    return isinstance(first, list) and isinstance(first[0], dict) and "result" in first[0]


def _finished(cell: Any) -> list[dict[str, Any]]:
    """Return a task's annotations that were not cancelled. The one that counts comes last."""
    annotations = [item for item in cell or () if isinstance(item, dict)]
    kept = [item for item in annotations if not (item.get("was_cancelled") or item.get("skipped"))]
    return sorted(kept, key=lambda item: bool(item.get("ground_truth")))


def _results(annotation: dict[str, Any]) -> list[dict[str, Any]]:
    results = annotation.get("result")
    return list(filter(_is_usable, results)) if isinstance(results, list) else []


def _is_usable(result: Any) -> bool:
    if not isinstance(result, dict) or not isinstance(result.get("value"), dict):
        return False
    if result.get("type") not in _KINDS:
        return False
    # A choice with a place belongs to one span, and not to the text.
    return result["type"] == "labels" or "start" not in result["value"]


def _controls(table: Table, annotations: list[list[dict[str, Any]]]) -> dict[str, str]:
    """Return the kind of each control, by its name."""
    kinds = {
        str(result.get("from_name")): result["type"]
        for row in annotations
        for annotation in row
        for result in _results(annotation)
    }
    if not kinds:
        raise TfbertError(
            f"{table.source} is from Label Studio, and has no finished annotation of the kinds "
            f"{listing(_KINDS)}. Export tasks that have been labelled."
        )
    return kinds


def _answers(annotation: dict[str, Any]) -> LabelsByControl:
    answers: LabelsByControl = {}
    for result in _results(annotation):
        answers.setdefault(str(result.get("from_name")), []).append(result["value"])
    return answers


def _warn_of_disagreement(table: Table, answers: list[list[LabelsByControl]]) -> None:
    def unordered(answer: LabelsByControl) -> dict[str, list[str]]:
        return {control: sorted(map(repr, values)) for control, values in answer.items()}

    rows = [
        number
        for number, row in enumerate(answers)
        if any(unordered(answer) != unordered(row[-1]) for answer in row[:-1])
    ]
    if rows:
        warn(
            f"{table.source}: the annotations of {len(rows):,} tasks differ, so the ground truth "
            f"or else the last one is taken: {table.where(rows)}."
        )


def _column(table: Table, kind: str, rows: list[list[dict[str, Any]] | None]) -> pa.ChunkedArray:
    """Return one control's column. `rows` hold its values, or None for an unannotated task."""
    if kind == "labels":
        return span_column([_spans(table, row, values or []) for row, values in enumerate(rows)])
    field = "text" if kind == "textarea" else kind
    cells: list[list[str] | None] = []
    for values in rows:
        if values is None:
            cells.append(None)
        else:
            cells.append([item for value in values for item in _items(value.get(field))])
    if kind in ("choices", "taxonomy"):
        return label_lists(cells)
    texts = ["\n".join(cell or ()) or None for cell in cells]
    return pa.chunked_array([texts], TEXT)


def _items(value: Any) -> list[str]:
    """Return a value as a list of texts. An item of a taxonomy is a path, from the top down."""
    if value is None:
        return []
    items = value if isinstance(value, list) else [value]
    return ["/".join(map(str, item)) if isinstance(item, list) else str(item) for item in items]


def _spans(table: Table, row: int, values: list[dict[str, Any]]) -> list[Any]:
    spans = list(map(as_span, values))
    if None in spans:
        raise TfbertError(
            f"{table.at(row)}: {clip(str(values[spans.index(None)]))} is not a span of text with "
            "one label. Correct it in Label Studio."
        )
    return spans


def _with_choices_as_lists(table: Table) -> Table:
    """Read the short exports, which write one choice as it is and several as `{"choices": []}`."""
    for index, name in enumerate(table.names):
        cells = parsed_column(table, index)
        if f"{name}.choices" in table.names:
            nested = parsed_column(table, table.names.index(f"{name}.choices"))
            pairs = zip(cells, nested, strict=True)
            cells = [{"choices": several} if several else cell for cell, several in pairs]
        if any(isinstance(cell, dict) and "choices" in cell for cell in cells):
            table = table.with_cells(index, label_lists([_choices(cell) for cell in cells]))
            table = table.with_annotation(table.name_of(index))
    return table


def _choices(cell: Any) -> list[str]:
    if isinstance(cell, dict):
        return _items(cell.get("choices"))
    return _items(cell) if cell else []
