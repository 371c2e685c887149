"""From the logits of a question's windows to its one answer."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tfbert._tasks.qa.preprocessor import (
    AFTER,
    ANSWER_POSITION,
    ENDS_ANSWER,
    FIRST,
    OUTSIDE,
    STARTS_ANSWER,
)


class ScoredSpan(NamedTuple):
    logit: float  # of its start plus that of its end
    start: int
    end: int
    probability: float


class WindowResult(NamedTuple):
    span: ScoredSpan
    no_answer: ScoredSpan
    loss: float  # 0 where there are no labels


def window_result(logits: np.ndarray, offsets: np.ndarray, most_tokens: int) -> WindowResult:
    """`logits` are a window's, [tokens, 2]."""
    logits = logits.astype(np.float64)
    inside = np.flatnonzero(offsets[:, FIRST] != OUTSIDE)
    # A probability is among the context's tokens and the first, which stands for no answer.
    log_total = np.logaddexp.reduce(logits[[0, *inside]]).sum()
    no_answer = ScoredSpan(logits[0].sum(), 0, 0, np.exp(logits[0].sum() - log_total))
    span = ScoredSpan(-np.inf, 0, 0, 0.0)
    if inside.size:
        ends = np.pad(logits[inside, 1], (0, most_tokens - 1), constant_values=-np.inf)
        sums = logits[inside, :1] + sliding_window_view(ends, most_tokens)
        first, more = np.unravel_index(sums.argmax(), sums.shape)
        start = offsets[inside[first], FIRST]
        end = max(start, offsets[inside[first + more], AFTER])
        span = ScoredSpan(sums.max(), start, end, np.exp(sums.max() - log_total))
    is_target = (offsets[:, ANSWER_POSITION, None] & [STARTS_ANSWER, ENDS_ANSWER]) > 0
    losses = np.logaddexp.reduce(logits) - logits
    return WindowResult(span, no_answer, losses[is_target].sum() / 2)


def best_answer(windows: list[WindowResult], allows_no_answer: bool) -> list[float]:
    """As in BERT's own script, no answer wins only if every window prefers it to the best span."""
    best = max((window.span for window in windows), key=lambda choice: choice.logit)
    no_answer = min((window.no_answer for window in windows), key=lambda choice: choice.logit)
    if allows_no_answer and no_answer.logit > best.logit:
        best = no_answer
    return [best.start, best.end, best.probability, float(np.mean([w.loss for w in windows]))]
