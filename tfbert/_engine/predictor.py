"""Logits for tokenized texts, in a few shapes that are compiled only when that will pay."""

from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from tfbert._checkpoints.family import Arrays, to_ours
from tfbert._checkpoints.head import Start
from tfbert._console import stage, warn
from tfbert._data.batch import FILLER, Batch, Layout, Step, assemble, size
from tfbert._data.rows import prediction_steps, trimmed
from tfbert._data.tokens import Tokens
from tfbert._engine.runtime import OUT_OF_MEMORY, Runtime
from tfbert._errors import TfbertError
from tfbert._hardware import usable_cores
from tfbert._memory.plan import LEAST_SCORING_TOKENS, MOST_SCORING_TOKENS
from tfbert._models.classifier import Classifier
from tfbert._models.encoder import Types
from tfbert._models.losses import summed_loss
from tfbert._tasks import Task

_TOKENS_A_CORE, _LEAST_TOKENS, _MOST_TOKENS = 256, 512, MOST_SCORING_TOKENS  # in a batch
_NARROW = 512  # a model well below this width fits more tokens
_AT_ONCE = 2
_TOKENS_THAT_REPAY_COMPILING = 50_000
_FULL = 0.85


def load_classifier(start: Start, tensors: Arrays, precision: str) -> Classifier:
    """A classifier whose kernels are cast once, here."""
    types = Types(precision, kernel=precision)
    model = Classifier(start.checkpoint.settings, len(start.task.labels), types)
    model.load(to_ours(start.rows, tensors))
    return model


def batch_tokens(runtime: Runtime, width: int) -> int:
    """On a CPU, a small batch keeps its activations in the cores' caches."""
    if runtime.device != "CPU":
        return _MOST_TOKENS
    fitting = _TOKENS_A_CORE * usable_cores() * (1 if runtime.precision == "float32" else 2)
    fitting *= max(1, _NARROW // width)
    return int(np.clip(fitting, _LEAST_TOKENS, _MOST_TOKENS))


class Predictor:
    def __init__(
        self, model: Classifier, runtime: Runtime, most_tokens: int = _MOST_TOKENS
    ) -> None:
        self._model, self._runtime, self._most_tokens = model, runtime, most_tokens
        self._program = runtime.function(self._forward)
        self._work: Counter[Layout] = Counter()  # tokens, over all calls
        self.compiled: set[Layout] = set()
        self.patience = _TOKENS_THAT_REPAY_COMPILING

    @property
    def state(self) -> list[Any]:
        """Which shapes are compiled depends on past work, and decides how the logits round."""
        return list(self._work.items())

    def restore(self, state: list[Any]) -> None:
        self._work = Counter({tuple(map(tuple, layout)): work for layout, work in state})

    def logits(
        self, tokens: Tokens, advance: Callable[[int], None] = lambda count: None
    ) -> np.ndarray:
        """`advance` hears how many more texts are done."""
        logits = np.empty((len(tokens), self._model.logits.bias.shape[0]), np.float32)
        is_done = np.zeros(len(tokens), bool)
        while (rest := np.flatnonzero(~is_done)).size:
            try:
                for step, result in self._results(tokens.take(rest)):
                    real = step.examples != FILLER
                    rows = rest[step.examples[real]]
                    logits[rows], is_done[rows] = result[real], True
                    advance(len(rows))
            except OUT_OF_MEMORY:
                self._shrink()
        if not np.isfinite(logits).all():
            raise TfbertError(
                f"the model's outputs are not finite in {self._runtime.precision}. Use --precision "
                "float32; if it was, train again with a lower --learning-rate."
            )
        return logits

    def _shrink(self) -> None:
        problem = f"the {self._runtime.device} ran out of memory"
        if self._most_tokens <= LEAST_SCORING_TOKENS:
            raise TfbertError(
                f"{problem}, even for one text. Free some memory, lower --max-length, or use a "
                "smaller model."
            ) from None
        self._most_tokens //= 2
        warn(f"{problem}; trying batches of {self._most_tokens} tokens.")

    def _compiled_steps(self, lengths: np.ndarray) -> list[Step]:
        """The steps whose shapes have had enough work to repay a compilation."""
        tokens = min(batch_tokens(self._runtime, self._model.settings.width), self._most_tokens)
        steps = list(prediction_steps(lengths, tokens))
        if self._runtime.xla != "auto":
            return steps if self._runtime.compiles else []
        full = [s for s in steps if size(trimmed(s, lengths).layout) > _FULL * size(s.layout)]
        if not full:  # a few texts are quicker without their padding
            return []
        for step in full:
            self._work[step.layout] += size(step.layout)
        return [step for step in steps if self._work[step.layout] >= self.patience]

    def _results(self, tokens: Tokens) -> Iterator[tuple[Step, np.ndarray]]:
        def run(step: Step, program: Callable[[Batch], tf.Tensor]) -> tuple[Step, np.ndarray]:
            with self._runtime.scope():
                batch = tf.nest.map_structure(tf.constant, assemble(tokens, step))
                return step, self._runtime.call(program, batch).numpy()

        waiting = np.ones(len(tokens), bool)
        running: deque[Future[tuple[Step, np.ndarray]]] = deque()
        # One step's products fill the cores that the other leaves idle.
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            for step in self._compiled_steps(tokens.lengths):
                waiting[step.examples[step.examples != FILLER]] = False
                if step.layout not in self.compiled:
                    with stage("Compiling", f"prediction on rows of {step.layout[0][1]} tokens"):
                        first = run(step, self._program)
                    self.compiled.add(step.layout)
                    yield first
                    continue
                running.append(pool.submit(run, step, self._program))
                if len(running) > 2 * _AT_ONCE:
                    yield running.popleft().result()
            yield from (future.result() for future in running)
        # Without compiling, each step costs Python's time, so these are large and run in turn.
        rest = np.flatnonzero(waiting)
        for step in prediction_steps(lengths := tokens.lengths[rest], self._most_tokens):
            step = trimmed(step, lengths)
            yield run(replace(step, examples=rest[step.examples]), self._forward)

    def _forward(self, batch: Batch) -> tf.Tensor:
        return self._model(batch).logits


def score(task: Task, logits: np.ndarray, targets: np.ndarray) -> dict[str, Any]:
    real = tf.ones(len(targets), tf.bool)
    total, count = summed_loss(task.problem_type, tf.constant(logits), tf.constant(targets), real)
    return {"rows": len(targets), "loss": float(total / count), **task.scores(logits, targets)}
