"""The training rows whose labels a model that never saw them finds least likely."""

from collections import defaultdict
from typing import Any

import numpy as np

from tfbert._base.errors import clip
from tfbert._contracts.labels import Choices, Labels
from tfbert._data.columns.examples import Examples
from tfbert._review.records import ReviewedRow, about, option_in_words
from tfbert._tasks.data_warnings import text_codes


def mislabelled(labels: Labels, examples: Examples, outputs: np.ndarray) -> list[ReviewedRow]:
    """Return the rows that the model would label otherwise, and all copies that disagree."""
    targets = labels.targets(examples)
    given = [labels.spelled(target) for target in targets]
    suggested = [labels.spelled(target) for target in labels.predicted(outputs)]
    other_copies = _disagreeing_copies(examples, given)
    found = []
    for example in range(len(examples)):
        if given[example] == suggested[example] and example not in other_copies:
            continue
        cells = [column[example].as_py() for column in examples.texts]
        choices = labels.choices(outputs[example], cells[0])
        options = np.atleast_1d(targets[example]).astype(int)
        likelihoods = choices.probabilities[np.arange(len(options)), options]
        reasons = []
        if given[example] != suggested[example]:
            reasons.append(_disagreement(choices, int(likelihoods.argmin()), options))
        if example in other_copies:
            other = other_copies[example]
            reasons.append(f"its copy in row {examples.rows[other]} has {_in_words(given[other])}")
        row = int(examples.rows[example])
        finding = ReviewedRow(row, cells, given[example], suggested[example], "; ".join(reasons))
        found.append((likelihoods.min(), finding))
    return [finding for _, finding in sorted(found, key=lambda entry: entry[0])]


def _disagreement(choices: Choices, decision: int, options: np.ndarray) -> str:
    best = option_in_words(choices, decision, int(choices.probabilities[decision].argmax()))
    own = option_in_words(choices, decision, options[decision])
    return f"{about(choices, decision)}the model prefers {best} to {own}"


def _disagreeing_copies(examples: Examples, given: list[Any]) -> dict[int, int]:
    """Return for each such example one with the same text and another label."""
    by_text: dict[int, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for example, code in enumerate(text_codes([examples.texts]).tolist()):
        by_text[code][repr(given[example])].append(example)
    others: dict[int, int] = {}
    for by_label in by_text.values():
        groups = list(by_label.values())
        for place, group in enumerate(groups if len(groups) > 1 else ()):
            others |= dict.fromkeys(group, groups[1 if place == 0 else 0][0])
    return others


def _in_words(label: str | list[str]) -> str:
    return label if isinstance(label, str) else clip(" ".join(label)) or "no label"
