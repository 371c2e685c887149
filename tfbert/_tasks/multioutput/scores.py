"""Each output's scores, and their summary."""

from typing import Any

import numpy as np

from tfbert._reports.mistake_sections import WORST_ROWS, Scored
from tfbert._reports.page import Element, Grid, Heading, Text
from tfbert._tasks.regression.scores import RegressionScores, column_scores, rmse, scatter_plot

_MOST_PLOTS = 6


class MultioutputScores(RegressionScores):
    def compute(self, outputs: np.ndarray, targets: np.ndarray) -> dict[str, Any]:
        """Correlations are the means of the outputs' own. `rmse` is over all numbers."""
        by_label = self._by_label(outputs, targets)
        return {
            "pearson": float(np.mean([scores["pearson"] for scores in by_label.values()])),
            "spearman": float(np.mean([scores["spearman"] for scores in by_label.values()])),
            "rmse": rmse(outputs - targets),
            "by_label": by_label,
        }

    def report(self, scored: Scored) -> list[Element]:
        names = self.labels.names
        outputs = scored.outputs
        targets = scored.targets
        by_label = [
            [name, *(f"{score:.3g}" for score in scores.values())]
            for name, scores in self._by_label(outputs, targets).items()
        ]
        blocks: list[Element] = [
            Heading("Scores per output"),
            Grid(["output", *self.names()], by_label),
            Heading("Calibration"),
        ]
        for output, name in enumerate(names[:_MOST_PLOTS]):
            title = f"{name}: labels against predictions"
            blocks.append(scatter_plot(title, outputs[:, output], targets[:, output]))
        if len(names) > _MOST_PLOTS:
            blocks.append(Text(f"The other {len(names) - _MOST_PLOTS} outputs are not plotted."))

        errors = np.abs(outputs - targets)
        worst = []
        for example in np.argsort(-errors.max(axis=1), kind="stable")[:WORST_ROWS]:
            output = errors[example].argmax()
            numbers = [f"{values[example, output]:.4g}" for values in (targets, outputs)]
            worst.append([scored.text(example), names[output], *numbers])
        header = ["text", "output", "label", "predicted"]
        return [*blocks, Heading("The largest errors"), Grid(header, worst)]

    def _by_label(self, outputs: np.ndarray, targets: np.ndarray) -> dict[str, dict[str, float]]:
        return {
            name: column_scores(outputs[:, output], targets[:, output])
            for output, name in enumerate(self.labels.names)
        }
