"""Sections of a report that show where a model goes wrong, from which each task builds its own."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tfbert._base.console import printable
from tfbert._base.errors import clip
from tfbert._data.batching.tokenized_split import TokenizedSplit
from tfbert._reports.page import Element, Grid, Heading, Highlighted, Plot, Text, legend

WORST_ROWS = 20
BINS = 10
_MOST_LABELS = 200
_MOST_IN_MATRIX = 20
_MOST_CURVES = 10
_MOST_DOTS = 1500
_LONGEST_TEXT = 400


class WeightedSpan(NamedTuple):
    start: int
    end: int
    weight: float


@dataclass(frozen=True)
class Scored:
    """An eval set with a model's outputs for it."""

    split: TokenizedSplit
    outputs: np.ndarray
    as_text: Callable[[Any], str]  # for one cell of the split's texts
    ids: Callable[[int], str] | None = None  # by which a user finds each of the split's `rows`
    # For some examples, the weights of the words in each of their texts. It may leave some out.
    explain: Callable[[np.ndarray], dict[int, list[list[WeightedSpan]]]] | None = None

    @property
    def targets(self) -> np.ndarray:
        return self.split.targets

    def cells(self, example: int) -> list[Any]:
        return [column[self.split.rows[example]].as_py() for column in self.split.source]

    def text(self, example: int) -> str:
        """Return an example's text, or both texts of a pair, cut to a length that can be shown."""
        texts = " \u2016 ".join(shown(self.as_text(cell)) for cell in self.cells(example))
        return self.with_id(example, texts)

    def highlighted(self, examples: np.ndarray) -> list[str | Highlighted]:
        """Like `text`, with the words marked that decided, where that is known."""
        explained = self.explain(examples) if self.explain else {}
        return [
            self._marked(example, explained[example])
            if example in explained
            else self.text(example)
            for example in examples.tolist()
        ]

    def _marked(self, example: int, weights: list[list[WeightedSpan]]) -> Highlighted:
        parts = [(self.with_id(example, ""), 0.0)]
        for number, (text, words) in enumerate(zip(self.cells(example), weights, strict=True)):
            parts.append((" \u2016 " if number else "", 0.0))
            done = 0
            for start, end, weight in words:
                if end <= _LONGEST_TEXT:
                    parts += [(text[done:start], 0.0), (text[start:end], weight)]
                    done = end
            parts.append((clip(text[done:], max(3, _LONGEST_TEXT - done)), 0.0))
        return Highlighted([(printable(part), weight) for part, weight in parts])

    def with_id(self, example: int, text: str) -> str:
        return f"[{shown(self.ids(self.split.rows[example]))}] {text}" if self.ids else text


class LabelCounts(NamedTuple):
    """Each array has a count for each label."""

    correct: np.ndarray
    predicted: np.ndarray
    actual: np.ndarray


def shown(text: str, most: int = _LONGEST_TEXT) -> str:
    return printable(clip(text, most))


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
) -> list[Element]:
    more_columns = more_columns or {}
    rows = []
    for label in _commonest(counts.actual, _MOST_LABELS):
        correct, predicted, actual = (column[label] for column in counts)
        precision = _ratio(correct, predicted)
        recall = _ratio(correct, actual)
        f1 = _ratio(2 * correct, predicted + actual)
        more = [column[label] for column in more_columns.values()]
        rows.append([names[label], actual, precision, recall, f1, *more])
    blocks: list[Element] = [Heading("Scores per label")]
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
        tick_names = [shown(names[label], 24) for label in labels]
        axes.set_xticks(ticks, tick_names, rotation=30, ha="right")
        axes.set_yticks(ticks, tick_names)
        axes.set(xlabel="predicted", ylabel="label", ylim=(len(labels), 0))

    title = "Confusion matrix"
    if len(labels) < len(names):
        title += f", of the {len(labels)} commonest labels"
    return Plot(title, draw, height=2.6 + 0.27 * len(labels))


def precision_recall_curves(
    names: Sequence[str], ranking: np.ndarray, truth: np.ndarray, counts: LabelCounts
) -> list[Element]:
    """Plot a curve for each of the commonest labels. `ranking` and `truth` are [rows, labels]."""
    labels = [label for label in _commonest(counts.actual, _MOST_CURVES) if counts.actual[label]]

    def draw(axes: Any) -> None:
        from sklearn.metrics import average_precision_score, precision_recall_curve

        lines = []
        entries = []
        for label in labels:
            own = (truth[:, label], ranking[:, label])
            precision, recall, _ = precision_recall_curve(*own)
            some = np.unique(np.linspace(0, len(recall) - 1, _MOST_DOTS).astype(int))
            lines += axes.step(recall[some], precision[some], where="post", linewidth=1.2)
            entries.append(f"{shown(names[label], 24)} ({average_precision_score(*own):.3f})")
            correct, predicted, actual = (column[label] for column in counts)
            if predicted:
                point = (correct / actual, correct / predicted)
                axes.plot(*point, "o", color=lines[-1].get_color(), clip_on=False)
        axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1.01), ylim=(0, 1.03))
        legend(axes, lines, entries)

    if not labels:
        return []
    which = f"the {len(labels)} commonest labels" if len(labels) < len(names) else "each label"
    return [
        Heading("Precision and recall"),
        Text(
            f"What any threshold would give, for {which}. A dot is where the model decides now, "
            "and the legend has the average precision."
        ),
        Plot("Precision against recall", draw, height=4.0),
    ]


def calibration_error(probabilities: np.ndarray, is_right: np.ndarray) -> float:
    """Return the expected calibration error, over bins of equal width."""
    counts, claimed, right = _by_bin(probabilities, is_right)
    return float(np.average(np.abs(claimed - right), weights=counts))


def _by_bin(probabilities: np.ndarray, is_right: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return each used bin's count, its mean probability, and its share that came true."""
    bins = np.minimum((probabilities * BINS).astype(int), BINS - 1)
    is_used = np.bincount(bins) > 0
    counts = np.bincount(bins)[is_used]
    claimed = np.bincount(bins, probabilities)[is_used] / counts
    return counts, claimed, np.bincount(bins, is_right)[is_used] / counts


def calibration(probabilities: np.ndarray, is_right: np.ndarray, meaning: str) -> list[Element]:
    """Set probabilities against how often they came true. `meaning` labels the horizontal axis."""
    counts, claimed, right = _by_bin(probabilities, is_right)

    def draw(axes: Any) -> None:
        axes.plot([0, 1], [0, 1], ":", color="grey", label="perfect")
        axes.plot(claimed, right, "o-", label="this model", clip_on=False)
        for x, y, count in zip(claimed, right, counts, strict=True):
            axes.annotate(f"{count:,}", (x, y), (0, 7), textcoords="offset points", ha="center")
        axes.set(xlabel=meaning, ylabel="share that is right", xlim=(0, 1.02), ylim=(0, 1.12))
        legend(axes)

    error = calibration_error(probabilities, is_right)
    return [
        Heading("Calibration"),
        Text(
            f"Probabilities are off by {error:.3f} on average (the expected calibration error). "
            "Each point has its number of cases."
        ),
        Plot("Probability against outcome", draw),
    ]


def confident_mistakes(header: list[str], rows: list[list[Any]]) -> list[Element]:
    heading = Heading("The most confident mistakes")
    if not rows:
        return [heading, Text("The model made no mistake.")]
    return [heading, Text("Such rows often have a wrong label."), *with_key(Grid(header, rows))]


def with_key(grid: Grid) -> list[Element]:
    """Say what the colours mean, if a table has any."""
    if not any(isinstance(cell, Highlighted) for row in grid.rows for cell in row):
        return [grid]
    return [
        Text("Orange words raised the model's score for its answer, and blue ones lowered it."),
        grid,
    ]


def _commonest(counts: np.ndarray, most: int) -> np.ndarray:
    """Return the commonest labels, in the head's order."""
    return np.sort(np.argsort(-counts, kind="stable")[:most])


def _ratio(part: int, whole: int) -> str:
    return f"{part / whole:.3f}" if whole else "none"


def _text_colour(count: int, share: float) -> str:
    if share > 0.55:
        return "white"
    return "black" if count else "silver"
