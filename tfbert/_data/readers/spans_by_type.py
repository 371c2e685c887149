"""Entities under their types: `{"place": {"shed": [[51, 54]]}}` or `{"place": [[51, 55]]}`."""

from typing import Any

_SpanRecords = list[dict[str, Any]]


def spans_by_type(cells: list[Any]) -> list[_SpanRecords] | None:
    """Return each cell as a list of spans, or None unless every cell has that form or is empty."""
    found = []
    for cell in cells:
        spans = _spans(cell or {})
        if spans is None:
            return None
        found.append(spans)
    return found if any(found) else None


def _spans(cell: Any) -> _SpanRecords | None:
    if type(cell) is not dict:
        return None
    spans = []
    for label, entities in cell.items():
        by_text = entities if type(entities) is dict else {None: entities}
        for text, places in by_text.items():
            if type(places) is not list or not all(map(_is_place, places)):
                return None
            spans += [{"start": a, "end": b, "label": label, "text": text} for a, b in places]
    return spans


def _is_place(item: Any) -> bool:
    return type(item) is list and len(item) == 2 and all(str(end).isdecimal() for end in item)
