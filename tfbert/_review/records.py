"""A row for a person to look at, as a record."""

from typing import Any, NamedTuple

import pyarrow as pa

from tfbert._contracts.labels import Choices, Record

FIELDS = ("row", "text", "text_pair", "label", "suggested", "reason")


class ReviewedRow(NamedTuple):
    row: int  # of its table
    cells: list[Any]  # its texts
    label: Any
    suggested: Any
    reason: str


def as_record(finding: ReviewedRow, id_columns: dict[str, pa.ChunkedArray]) -> Record:
    ids = {key: column[finding.row].as_py() for key, column in id_columns.items()}
    texts = [cell if isinstance(cell, str) else " ".join(map(str, cell)) for cell in finding.cells]
    return {
        "row": finding.row,
        **ids,
        **dict(zip(("text", "text_pair"), texts, strict=False)),
        "label": finding.label,
        "suggested": finding.suggested,
        "reason": finding.reason,
    }


def option_in_words(choices: Choices, decision: int, option: int) -> str:
    return f"{choices.options[option]} ({choices.probabilities[decision, option]:.2f})"


def about(choices: Choices, decision: int) -> str:
    """Return how a reason begins, if its decision is about a word or a label."""
    subject = choices.subjects[decision]
    return f"for {subject!r}, " if subject else ""
