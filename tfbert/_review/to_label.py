"""The unlabelled rows that would teach a model most: it is unsure of them, and they are unlike."""

import numpy as np

from tfbert._contracts.labels import Choices, Labels
from tfbert._data.batching.words import spelled_out
from tfbert._data.columns.examples import Texts
from tfbert._inference.loaded_model import LoadedModel
from tfbert._review.records import ReviewedRow, about, option_in_words
from tfbert._tasks.data_warnings import text_codes
from tfbert._tasks.similarity import unit_rows

_CANDIDATES_FOR_A_ROW = 5  # the least certain rows, among which the unlike ones are picked


def rows_to_label(
    model: LoadedModel, texts: Texts, rows: np.ndarray, count: int
) -> list[ReviewedRow]:
    """`rows` are the texts' places in their table. A text that has copies comes once."""
    labels = model.task.labels
    _, distinct = np.unique(text_codes([texts]), return_index=True)
    distinct.sort()
    texts = tuple(column.take(distinct) for column in texts)
    margins = np.concatenate([_margins(labels, chunk) for chunk in model.outputs(texts)])
    candidates = np.argsort(margins, kind="stable")[: count * _CANDIDATES_FOR_A_ROW]
    texts = tuple(column.take(candidates) for column in texts)
    # These few run again, so that the outputs of a large file are never held.
    outputs = model.predictor.outputs(model.preprocessor.tokens(texts))
    cells = [list(row) for row in zip(*(column.to_pylist() for column in texts), strict=True)]
    suggested = labels.predicted(outputs)
    found = []
    for place in _unlike_ones(labels, cells, outputs, 1 - margins[candidates], count):
        reason = _hesitation(labels.choices(outputs[place], cells[place][0]))
        row = int(rows[distinct[candidates[place]]])
        found.append(ReviewedRow(row, cells[place], None, labels.spelled(suggested[place]), reason))
    return found


def _margins(labels: Labels, outputs: np.ndarray) -> np.ndarray:
    """Return how far each example's closest decision is from a tie."""
    by_example = (labels.choices(output, "").probabilities for output in outputs)
    return np.array([_gaps(probabilities).min(initial=1) for probabilities in by_example])


def _gaps(probabilities: np.ndarray) -> np.ndarray:
    best_two = np.sort(probabilities, axis=1)[:, -2:]
    return best_two[:, 1] - best_two[:, 0]


def _unlike_ones(
    labels: Labels, cells: list[list], outputs: np.ndarray, doubts: np.ndarray, count: int
) -> list[int]:
    """Keep picking the most doubtful row, discounted by its likeness to those picked before.

    Two rows are alike if their words are, and if the model weighs the same labels for them.
    """
    from sklearn.feature_extraction.text import TfidfVectorizer

    texts = [" ".join(spelled_out(cell)[0] for cell in row) for row in cells]
    words = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4)).fit_transform(texts)
    scores = unit_rows(np.sqrt(labels.scores_of(outputs))) if labels.has_probabilities else None
    nearest = np.zeros(len(texts))
    picked: list[int] = []
    for _ in range(min(count, len(texts))):
        worth = doubts * (1 - nearest)
        worth[picked] = -np.inf
        picked.append(int(worth.argmax()))
        likeness = (words @ words[picked[-1]].T).toarray().ravel()
        if scores is not None:
            likeness = (likeness + scores @ scores[picked[-1]]) / 2
        nearest = np.maximum(nearest, likeness)
    return picked


def _hesitation(choices: Choices) -> str:
    decision = int(_gaps(choices.probabilities).argmin())
    options = np.argsort(-choices.probabilities[decision], kind="stable")[:2]
    first, second = (option_in_words(choices, decision, option) for option in options)
    return f"{about(choices, decision)}the model wavers between {first} and {second}"
