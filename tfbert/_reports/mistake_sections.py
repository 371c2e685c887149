"""Sections of a report that show where a model goes wrong, from which each task builds its own."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tfbert._base.console import printable
from tfbert._base.errors import clip
from tfbert._data.batching.tokenized_split import TokenizedSplit
from tfbert._reports.page import Block, Grid, Heading, Plot, Text, legend

WORST_ROWS = 20
BINS = 10
_MOST_LABELS = 200
_MOST_IN_MATRIX = 20
_MOST_DOTS = 1500
_LONGEST_TEXT = 400


@dataclass(frozen=True)
class Scored:
    """An eval set with a model's outputs for it."""

    split: TokenizedSplit
    outputs: np.ndarray
    as_text: Callable[[Any], str]  # for one cell of the split's texts

    @property
    def targets(self) -> np.ndarray:
        return self.split.targets

    def cells(self, example: int) -> list[Any]:
        return [column[self.split.rows[example]].as_py() for column in self.split.source]

    def text(self, example: int) -> str:
        """Return an example's text, or both texts of a pair, cut to a length that can be shown."""
        return " \u2016 ".join(shown(self.as_text(cell)) for cell in self.cells(example))


class LabelCounts(NamedTuple):
    """Each array has a count for each label."""

    correct: np.ndarray
    predicted: np.ndarray
    actual: np.ndarray


def shown(text: str) -> str:
    return printable(clip(text, _LONGEST_TEXT))


def dots_to_plot(count: int) -> np.ndarray:
    """Return a fixed random sample of so many rows, small enough for a scatter plot."""
    return np.random.default_rng(0).permutation(count)[:_MOST_DOTS]


def most_confident(is_wrong: np.ndarray, confidence: np.ndarray) -> np.ndarray:
    """Return the wrong rows that are worth showing, the most confident first."""
    wrong = np.flatnonzero(is_wrong)
    return wrong[np.argsort(-confidence[wrong], kind="stable")[:WORST_ROWS]]


def scores_per_label(
    names: Sequence[str],
    counts: LabelCounts,
    more_columns: Mapping[str, Any] | None = None,
    unit: str = "rows",
) -> list[Block]:
    more_columns = more_columns or {}
    rows = []
    for label in _commonest(counts.actual, _MOST_LABELS):
        correct, predicted, actual = (column[label] for column in counts)
        precision = _ratio(correct, predicted)
        recall = _ratio(correct, actual)
        f1 = _ratio(2 * correct, predicted + actual)
        more = [column[label] for column in more_columns.values()]
        rows.append([names[label], actual, precision, recall, f1, *more])
    blocks: list[Block] = [Heading("Scores per label")]
    if len(rows) < len(names):
        blocks.append(Text(f"The {len(rows)} commonest of {len(names):,} labels."))
    blocks.append(Grid(["label", unit, "precision", "recall", "f1", *more_columns], rows))
    return blocks


def confusion_matrix(names: Sequence[str], targets: np.ndarray, predicted: np.ndarray) -> Plot:
    labels = _commonest(np.bincount(targets, minlength=len(names)), _MOST_IN_MATRIX)

    def draw(axes: Any) -> None:
        rows = [np.bincount(predicted[targets == label], minlength=len(names)) for label in labels]
        counts = np.array(rows)
        shares = counts[:, labels] / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        axes.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1)
        for (row, column), count in np.ndenumerate(counts[:, labels]):
            colour = _text_colour(int(count), shares[row, column])
            axes.text(column + 0.5, row + 0.5, f"{count:,}", ha="center", va="center", color=colour)
        ticks = np.arange(len(labels)) + 0.5
        tick_names = [printable(clip(names[label], 24)) for label in labels]
        axes.set_xticks(ticks, tick_names, rotation=30, ha="right")
        axes.set_yticks(ticks, tick_names)
        axes.set(xlabel="predicted", ylabel="label", ylim=(len(labels), 0))

    title = "Confusion matrix"
    if len(labels) < len(names):
        title += f", of the {len(labels)} commonest labels"
    return Plot(title, draw, height=2.6 + 0.27 * len(labels))


def calibration(probabilities: np.ndarray, is_right: np.ndarray, meaning: str) -> list[Block]:
    """Set probabilities against how often they came true. `meaning` labels the horizontal axis."""
    bins = np.minimum((probabilities * BINS).astype(int), BINS - 1)
    is_used = np.bincount(bins) > 0
    counts = np.bincount(bins)[is_used]
    claimed = np.bincount(bins, probabilities)[is_used] / counts
    right = np.bincount(bins, is_right)[is_used] / counts

    def draw(axes: Any) -> None:
        axes.plot([0, 1], [0, 1], ":", color="grey", label="perfect")
        axes.plot(claimed, right, "o-", label="this model", clip_on=False)
        for x, y, count in zip(claimed, right, counts, strict=True):
            axes.annotate(f"{count:,}", (x, y), (0, 7), textcoords="offset points", ha="center")
        axes.set(xlabel=meaning, ylabel="share that is right", xlim=(0, 1.02), ylim=(0, 1.12))
        legend(axes)

    error = np.average(np.abs(claimed - right), weights=counts)
    return [
        Heading("Calibration"),
        Text(
            f"Probabilities are off by {error:.3f} on average (the expected calibration error). "
            "Each point has its number of cases."
        ),
        Plot("Probability against outcome", draw),
    ]


def confident_mistakes(header: list[str], rows: list[list[str]]) -> list[Block]:
    heading = Heading("The most confident mistakes")
    if not rows:
        return [heading, Text("The model made no mistake.")]
    return [heading, Text("Such rows often have a wrong label."), Grid(header, rows)]


def _commonest(counts: np.ndarray, most: int) -> np.ndarray:
    """Return the commonest labels, in the head's order."""
    return np.sort(np.argsort(-counts, kind="stable")[:most])


def _ratio(part: int, whole: int) -> str:
    return f"{part / whole:.3f}" if whole else "none"


def _text_colour(count: int, share: float) -> str:
    if share > 0.55:
        return "white"
    return "black" if count else "silver"
