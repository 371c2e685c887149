"""Models that were scored on one file, as JSON, as text and as a page."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from tfbert._data.columns.assignment import Names
from tfbert._experiments.paired import ModelChange
from tfbert._inference.scored_examples import row_names
from tfbert._reports.mistake_sections import shown
from tfbert._reports.page import Element, Grid, Heading, Text

_LABELS_PRINTED = 5  # of those that lost, and of those that gained
_FLIPS_PRINTED = 5
_FLIPS_ON_THE_PAGE = 100


def paired_json(changes: list[ModelChange]) -> dict[str, Any]:
    first = changes[0].first
    sides = [first, *(change.later for change in changes)]
    return {
        "rows": len(first.examples),
        "metric": first.task.scores.names()[0],
        "models": [{"model": side.name, "scores": side.scores} for side in sides],
        "differences": {change.later.name: change.differences for change in changes},
        "labels": {change.later.name: change.by_label for change in changes},
        "flipped": {change.later.name: _flips_as_json(change) for change in changes},
    }


def paired_blocks(changes: list[ModelChange], id_columns: Names, is_whole: bool) -> list[Element]:
    """Unless `is_whole`, the lists are cut to what a terminal should show."""
    blocks: list[Element] = []
    for change in changes:
        first = change.first
        blocks += [
            Heading(f"{change.later.name} against {first.name}"),
            Text(_verdict(change), lead=True),
        ]
        rows = [
            [
                name,
                f"{first.scores[name]:.4f}",
                f"{change.later.scores[name]:.4f}",
                f"{own['difference']:+.4f}",
                f"{own['low']:+.4f} to {own['high']:+.4f}",
            ]
            for name, own in change.differences.items()
        ]
        blocks.append(Grid(["score", "before", "after", "difference", "95% interval"], rows))
        blocks += _labels(change, None if is_whole else _LABELS_PRINTED)
        blocks += _flips(change, id_columns, _FLIPS_ON_THE_PAGE if is_whole else _FLIPS_PRINTED)
    return blocks


def _verdict(change: ModelChange) -> str:
    examples = change.first.examples
    name, own = next(iter(change.differences.items()))
    if not (own["low"] > 0 or own["high"] < 0):
        verdict = "not clearly different"
    else:
        verdict = "worse" if change.drop > 0 else "better"
    rows = f"{len(examples):,} rows of {Path(examples.table.source).name}"
    return f"On {rows}, its {name} is {verdict}: {own['difference']:+.4f}."


def _labels(change: ModelChange, most: int | None) -> list[Element]:
    lost = [own for own in change.by_label if own["difference"] < 0]
    gained = [own for own in change.by_label[::-1] if own["difference"] > 0]
    blocks: list[Element] = []
    for verb, labels in (("lost", lost), ("gained", gained)):
        rows = [
            [own["label"], own["support"], *(f"{own[name]:.3f}" for name in ("before", "after"))]
            for own in labels[:most]
        ]
        if rows:
            blocks.append(Text(f"Labels that {verb}: {_count(len(labels), len(rows))}"))
            blocks.append(Grid(["label", "support", "f1 before", "f1 after"], rows))
    return blocks


def _flips(change: ModelChange, id_columns: Names, most: int) -> list[Element]:
    scored = replace(change.first.scored, ids=row_names(change.first.examples, id_columns))
    blocks: list[Element] = []
    for state, is_fixed in (("wrong", False), ("right", True)):
        flips = [flip for flip in change.flips or () if flip.is_fixed == is_fixed]
        rows = [
            [scored.text(flip.example), *map(_spelled, (flip.label, flip.before, flip.after))]
            for flip in flips[:most]
        ]
        if rows:
            blocks.append(Text(f"Rows that are now {state}: {_count(len(flips), len(rows))}"))
            blocks.append(Grid(["text", "label", "before", "after"], rows))
    return blocks


def _flips_as_json(change: ModelChange) -> list[dict[str, Any]] | None:
    if change.flips is None:
        return None
    rows = change.first.examples.rows
    return [
        {
            "row": int(rows[flip.example]),
            "fixed": flip.is_fixed,
            "label": flip.label,
            "before": flip.before,
            "after": flip.after,
        }
        for flip in change.flips
    ]


def _count(total: int, listed: int) -> str:
    return (
        f"{total:,}." if listed == total else f"{total:,}, of which these are the first {listed}."
    )


def _spelled(label: str | list[str]) -> str:
    return shown(label if isinstance(label, str) else " ".join(label) or "none")
