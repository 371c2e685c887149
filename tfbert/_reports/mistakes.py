"""Where a model goes wrong on its eval set: by label, by confidence and by example."""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from tfbert._base.console import printable
from tfbert._base.errors import clip
from tfbert._reports.page import Block, Grid, Heading, Plot, Text, legend
from tfbert._specs.tokenized_split import TokenizedSplit
from tfbert._tasks import Multilabel, Seq2Seq, Tagging, Task

_WORST, _MOST_LABELS, _MOST_IN_MATRIX, _MOST_DOTS, _BINS = 20, 200, 20, 1500, 10
_LONGEST_TEXT = 400


@dataclass(frozen=True)
class Scored:
    task: Task
    part: TokenizedSplit
    logits: np.ndarray

    def text(self, example: int) -> str:
        cells = [column[self.part.rows[example]].as_py() for column in self.part.source]
        if isinstance(cells[0], list) and isinstance(self.task, Tagging):
            cells = [" ".join(cells[0])]
        elif isinstance(cells[0], list):
            cells = [f"(token ids) {' '.join(map(str, cells[0]))}"]
        return " \u2016 ".join(printable(clip(cell, _LONGEST_TEXT)) for cell in cells)


def mistakes(scored: Scored) -> list[Block]:
    kinds = {
        "classification": _classification,
        "multilabel": _multilabel,
        "regression": _regression,
        "tagging": _tagging,
        "seq2seq": _seq2seq,
    }
    return kinds[scored.task.name](scored)


def _classification(scored: Scored) -> list[Block]:
    from scipy.special import softmax

    labels, targets = scored.task.labels, scored.part.targets
    chosen, sureness = scored.logits.argmax(axis=1), softmax(scored.logits, axis=1).max(axis=1)
    hits, said, real = (
        np.bincount(x, minlength=len(labels)) for x in (targets[chosen == targets], chosen, targets)
    )
    wrong = np.flatnonzero(chosen != targets)
    rows = [
        [scored.text(i), labels[targets[i]], labels[chosen[i]], f"{sureness[i]:.3f}"]
        for i in wrong[np.argsort(-sureness[wrong], kind="stable")[:_WORST]]
    ]
    return [
        *_by_label(labels, hits, said, real, {}),
        _matrix(labels, targets, chosen),
        *_calibration(sureness, chosen == targets, "probability of the chosen label"),
        *_worst(["text", "label", "predicted", "probability"], rows),
    ]


def _multilabel(scored: Scored) -> list[Block]:
    from scipy.special import expit
    from sklearn.metrics import roc_auc_score

    task, targets, logits = scored.task, scored.part.targets, scored.logits
    assert isinstance(task, Multilabel)
    chosen, chances = logits > task.cuts, expit(logits)
    hits, said, real = (chosen & targets).sum(axis=0), chosen.sum(axis=0), targets.sum(axis=0)
    areas = [
        f"{roc_auc_score(targets[:, i], logits[:, i]):.3f}" if 0 < n < len(targets) else "none"
        for i, n in enumerate(real)
    ]
    more = {"roc_auc": areas, "threshold": [f"{cut:.3g}" for cut in expit(task.cuts)]}
    more |= {"found": hits, "missed": real - hits, "false alarms": said - hits}
    more["rightly off"] = len(targets) - real - said + hits
    misses = np.where(chosen != targets, np.abs(logits - task.cuts), -1)
    worst, rows = misses.argmax(axis=1), []
    for i in np.argsort(-misses.max(axis=1), kind="stable")[:_WORST]:
        if misses[i, label := worst[i]] >= 0:
            fault = f"{'missed' if targets[i, label] else 'wrongly'} {task.labels[label]}"
            truth = ", ".join(task.spelled(targets[i])) or "none"
            rows.append([scored.text(i), truth, fault, f"{chances[i, label]:.3f}"])
    return [
        *_by_label(task.labels, hits, said, real, more),
        *_calibration(chances.ravel(), targets.ravel(), "probability of a label"),
        *_worst(["text", "labels", "worst mistake", "its probability"], rows),
    ]


def _regression(scored: Scored) -> list[Block]:
    targets, values = scored.part.targets[:, 0], scored.logits[:, 0]
    groups = np.array_split(np.argsort(values, kind="stable"), min(_BINS, len(values)))

    def draw(axes: Any) -> None:
        some = np.random.default_rng(0).permutation(len(values))[:_MOST_DOTS]
        axes.plot(values[some], targets[some], ".", alpha=0.35, markersize=4, label="rows")
        means = [[side[group].mean() for group in groups] for side in (values, targets)]
        axes.plot(*means, "o-", label="mean of each tenth")
        ends = [targets.min(), targets.max()]
        axes.plot(ends, ends, ":", color="grey", label="perfect")
        axes.set(xlabel="predicted", ylabel="label")
        legend(axes)

    errors, strata = values - targets, scored.task.strata(scored.part.targets)
    bands = [
        [f"{targets[at].min():.4g} to {targets[at].max():.4g}", at.sum(), *_errors(errors[at])]
        for at in (strata == stratum for stratum in np.unique(strata))
    ]
    rows = [
        [scored.text(i), f"{targets[i]:.4g}", f"{values[i]:.4g}"]
        for i in np.argsort(-np.abs(errors), kind="stable")[:_WORST]
    ]
    return [
        Heading("Scores per range of labels"),
        Grid(["labels", "rows", "rmse", "mean error"], bands),
        Heading("Calibration"),
        Plot("Labels against predictions", draw, 4.0),
        Heading("The largest errors"),
        Grid(["text", "label", "predicted"], rows),
    ]


def _tagging(scored: Scored) -> list[Block]:
    from scipy.special import softmax

    task, part = scored.task, scored.part
    assert isinstance(task, Tagging)
    real, said = (
        {(i, *entity) for i, tags in enumerate(rows) for entity in task.entities(tags)}
        for rows in (part.targets, (logits.argmax(axis=1) for logits in scored.logits))
    )
    kinds = tuple(sorted({entity[1] for entity in real | said}))
    counts = (Counter(entity[1] for entity in side) for side in (real & said, said, real))
    hits, chosen_counts, real_counts = (np.array([n[kind] for kind in kinds]) for n in counts)
    logits, targets = task.flat(scored.logits, part.targets)
    chosen, sureness = logits.argmax(axis=1), softmax(logits, axis=1).max(axis=1)
    ends, wrong, rows = np.cumsum(list(map(len, part.targets))), chosen != targets, []
    for i in np.flatnonzero(wrong)[np.argsort(-sureness[wrong], kind="stable")[:_WORST]]:
        example = int(np.searchsorted(ends, i, "right"))
        word = part.source[0][part.rows[example]].as_py()[i - ends[example]]
        tags = task.labels[targets[i]], task.labels[chosen[i]]
        rows.append([scored.text(example), printable(clip(word)), *tags, f"{sureness[i]:.3f}"])
    return [
        *_by_label(kinds, hits, chosen_counts, real_counts, {}, "entities"),
        _matrix(task.labels, targets, chosen),
        *_calibration(sureness, ~wrong, "probability of a word's chosen tag"),
        *_worst(["text", "word", "tag", "predicted", "probability"], rows),
    ]


def _seq2seq(scored: Scored) -> list[Block]:
    task, outputs, targets = scored.task, scored.logits, scored.part.targets
    assert isinstance(task, Seq2Seq)
    rouges, texts = task.rouges(outputs, targets), [output.text for output in outputs]

    def draw(axes: Any) -> None:
        some = np.random.default_rng(0).permutation(len(texts))[:_MOST_DOTS]
        words = [[len(side[i].split()) for i in some] for side in (targets, texts)]
        axes.plot(*words, ".", alpha=0.35, label="rows")
        axes.plot(*[[0, max(words[0])]] * 2, ":", color="grey", label="equal")
        axes.set(xlabel="words in the target", ylabel="words in the output")
        legend(axes)

    def spread(axes: Any) -> None:
        axes.hist(rouges, np.linspace(0, 1, 21))
        axes.set(xlabel="rouge_l", ylabel="rows")

    def table(examples: np.ndarray) -> Grid:
        cells = (
            (i, (printable(clip(x[i], _LONGEST_TEXT)) for x in (targets, texts))) for i in examples
        )
        rows = [[scored.text(i), *both, f"{rouges[i]:.3f}"] for i, both in cells]
        return Grid(["source", "target", "output", "rouge_l"], rows)

    return [
        Heading("Outputs"),
        Text(f"{sum(output.hit_limit for output in outputs):,} hit the length limit."),
        Plot("Scores by row", spread, 2.4),
        Plot("Lengths", draw),
        Heading("The first outputs"),
        table(np.arange(min(5, len(texts)))),
        Heading("The worst outputs"),
        table(np.argsort(rouges, kind="stable")[:_WORST]),
    ]


def _matrix(labels: tuple[str, ...], targets: np.ndarray, chosen: np.ndarray) -> Plot:
    shown = np.sort(np.argsort(-np.bincount(targets, minlength=len(labels)))[:_MOST_IN_MATRIX])
    cut = f", of the {len(shown)} commonest labels" * (len(shown) < len(labels))
    draw = partial(_confusion, labels, shown, targets, chosen)
    return Plot(f"Confusion matrix{cut}", draw, 2.6 + 0.27 * len(shown))


def _errors(errors: np.ndarray) -> tuple[str, str]:
    return f"{np.mean(errors**2) ** 0.5:.3g}", f"{errors.mean():+.3g}"


def _by_label(
    labels: tuple[str, ...],
    hits: Any,
    said: Any,
    real: Any,
    more: dict[str, Any],
    unit: str = "rows",
) -> list[Block]:
    def share(part: int, whole: int) -> str:
        return f"{part / whole:.3f}" if whole else "none"

    rows = [
        [
            *(labels[i], real[i], share(hits[i], said[i]), share(hits[i], real[i])),
            share(2 * hits[i], said[i] + real[i]),
            *(column[i] for column in more.values()),
        ]
        for i in np.sort(np.argsort(-real, kind="stable")[:_MOST_LABELS])
    ]
    cut = [Text(f"The {len(rows)} commonest of {len(labels):,} labels.")] * (
        len(rows) < len(labels)
    )
    header = ["label", unit, "precision", "recall", "f1", *more]
    return [Heading("Scores per label"), *cut, Grid(header, rows)]


def _confusion(
    labels: tuple[str, ...], shown: np.ndarray, targets: np.ndarray, chosen: np.ndarray, axes: Any
) -> None:
    counts = np.array([np.bincount(chosen[targets == i], minlength=len(labels)) for i in shown])
    shares = counts[:, shown] / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(counts[:, shown]):
        colour = "white" if shares[row, column] > 0.55 else "black" if count else "silver"
        axes.text(column + 0.5, row + 0.5, f"{count:,}", ha="center", va="center", color=colour)
    places, names = np.arange(len(shown)) + 0.5, [printable(clip(labels[i], 24)) for i in shown]
    axes.set_xticks(places, names, rotation=30, ha="right")
    axes.set_yticks(places, names)
    axes.set(xlabel="predicted", ylabel="label", ylim=(len(shown), 0))


def _calibration(chances: np.ndarray, truths: np.ndarray, meaning: str) -> list[Block]:
    bins = np.minimum((chances * _BINS).astype(int), _BINS - 1)
    counts = np.bincount(bins)
    said, right = (np.bincount(bins, x)[counts > 0] / counts[counts > 0] for x in (chances, truths))
    counts = counts[counts > 0]

    def draw(axes: Any) -> None:
        axes.plot([0, 1], [0, 1], ":", color="grey", label="perfect")
        axes.plot(said, right, "o-", label="this model", clip_on=False)
        for x, y, count in zip(said, right, counts, strict=True):
            axes.annotate(f"{count:,}", (x, y), (0, 7), textcoords="offset points", ha="center")
        axes.set(xlabel=meaning, ylabel="share that is right", xlim=(0, 1.02), ylim=(0, 1.12))
        legend(axes)

    error = np.average(np.abs(said - right), weights=counts)
    words = f"Probabilities are off by {error:.3f} on average (the expected calibration error). "
    return [
        Heading("Calibration"),
        Text(f"{words}Each point has its number of cases."),
        Plot("Probability against outcome", draw),
    ]


def _worst(header: list[str], rows: list[list[str]]) -> list[Block]:
    hint = Text("Such rows often have a wrong label." if rows else "The model made no mistake.")
    return [Heading("The most confident mistakes"), hint, *[Grid(header, rows)] * bool(rows)]
