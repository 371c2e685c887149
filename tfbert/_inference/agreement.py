"""How well int8 agrees with float32, on a sample of the texts that it is first given."""

from collections.abc import Callable

import numpy as np

from tfbert._base.console import say, warn
from tfbert._contracts.task import Task
from tfbert._data.batching.tokens import Tokens

_MOST_TEXTS = 100
_MOST_TOKENS = 4096
_LEAST_GOOD_AGREEMENT = 0.95


def report_agreement(
    task: Task, tokens: Tokens, outputs: np.ndarray, in_float32: Callable[[Tokens], np.ndarray]
) -> None:
    """`outputs` are int8's for `tokens`."""
    shuffled = np.random.default_rng(0).permutation(len(tokens))[:_MOST_TEXTS]
    fitting = int(np.searchsorted(np.cumsum(tokens.lengths[shuffled]), _MOST_TOKENS, "right"))
    rows = shuffled[: max(1, fitting)]
    expected = in_float32(tokens.take(rows))
    gap = np.abs(np.vstack(list(outputs[rows])) - np.vstack(list(expected))).max(initial=0)
    # A correlation needs several texts.
    measures = task.scores.agreement(outputs[rows], expected) if len(rows) > 1 else {}
    found = [f"{name} {value:.3f}" for name, value in measures.items()]
    if task.outputs_are_logits or not found:
        found.append(
            f"{'logits' if task.outputs_are_logits else 'outputs'} move by up to {gap:.2g}"
        )
    say("int8", f"against float32 on {len(rows)} texts: {', '.join(found)}")
    if any(value < _LEAST_GOOD_AGREEMENT for value in measures.values()):
        warn("int8 changes many of this model's results. Compare the scores of both precisions.")
