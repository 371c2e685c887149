"""Correlations, and the root of the mean squared error."""

import warnings
from typing import Any

import numpy as np

from tfbert._contracts.scores import Metric, Scores, no_better_than
from tfbert._reports.mistake_sections import BINS, WORST_ROWS, Scored, dots_to_plot, with_key
from tfbert._reports.page import Element, Grid, Heading, Plot, legend
from tfbert._tasks.regression.labels import NumberLabels, quantile_bands


class RegressionScores(Scores[NumberLabels]):
    metrics = (Metric("pearson"), Metric("spearman"), Metric("rmse", is_lower_better=True))

    def compute(self, outputs: np.ndarray, targets: np.ndarray) -> dict[str, Any]:
        return column_scores(self.labels.activated(outputs[:, 0]), targets[:, 0])

    def against_guessing(
        self, outputs: np.ndarray, targets: np.ndarray, training_targets: np.ndarray
    ) -> str | None:
        ours = rmse(outputs - targets)
        guessed = rmse(self.labels.prior(training_targets) - targets)
        if ours < guessed:
            return None
        return no_better_than("the mean label", "rmse", ours, guessed)

    def agreement(self, outputs: np.ndarray, reference: np.ndarray) -> dict[str, float]:
        return {"correlation": self.compute(outputs, self.labels.activated(reference))["pearson"]}

    def report(self, scored: Scored) -> list[Element]:
        targets = scored.targets[:, 0]
        values = self.labels.activated(scored.outputs[:, 0])
        errors = values - targets
        bands = quantile_bands(targets)
        by_band = []
        for band in np.unique(bands):
            own = bands == band
            limits = f"{targets[own].min():.4g} to {targets[own].max():.4g}"
            by_band.append(
                [limits, own.sum(), f"{rmse(errors[own]):.3g}", f"{errors[own].mean():+.3g}"]
            )
        largest = np.argsort(-np.abs(errors), kind="stable")[:WORST_ROWS]
        worst = [
            [text, f"{targets[example]:.4g}", f"{values[example]:.4g}"]
            for example, text in zip(largest, scored.highlighted(largest), strict=True)
        ]
        return [
            Heading("Scores per range of labels"),
            Grid(["labels", "rows", "rmse", "mean error"], by_band),
            Heading("Calibration"),
            scatter_plot("Labels against predictions", values, targets),
            Heading("The largest errors"),
            *with_key(Grid(["text", "label", "predicted"], worst)),
        ]


def rmse(errors: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(errors, dtype=np.float64))))


def column_scores(values: np.ndarray, targets: np.ndarray) -> dict[str, float]:
    from scipy import stats

    values = values.astype(np.float64)
    targets = targets.astype(np.float64)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a constant side has no correlation, and gives NaN
        pearson = stats.pearsonr(targets, values)[0] if len(targets) > 1 else np.nan
        spearman = stats.spearmanr(targets, values)[0]
    return {"pearson": float(pearson), "spearman": float(spearman), "rmse": rmse(values - targets)}


def scatter_plot(title: str, values: np.ndarray, targets: np.ndarray) -> Plot:
    def draw(axes: Any) -> None:
        some = dots_to_plot(len(values))
        axes.plot(values[some], targets[some], ".", alpha=0.35, markersize=4, label="rows")
        tenths = np.array_split(np.argsort(values, kind="stable"), min(BINS, len(values)))
        mean_values = [values[tenth].mean() for tenth in tenths]
        mean_targets = [targets[tenth].mean() for tenth in tenths]
        axes.plot(mean_values, mean_targets, "o-", label="mean of each tenth")
        ends = [targets.min(), targets.max()]
        axes.plot(ends, ends, ":", color="grey", label="perfect")
        axes.set(xlabel="predicted", ylabel="label")
        legend(axes)

    return Plot(title, draw, height=4.0)
