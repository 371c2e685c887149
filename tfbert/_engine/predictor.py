"""Logits for tokenized texts, in a few shapes that are compiled only when that will pay."""

from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from tfbert._base.console import stage, warn
from tfbert._base.errors import TfbertError
from tfbert._base.hardware import usable_cores
from tfbert._data.batching.batch import FILLER, Batch, Layout, Step, assemble, size
from tfbert._data.batching.long_texts import windows_apart
from tfbert._data.batching.rows import prediction_steps, trimmed
from tfbert._data.batching.tokens import Tokens
from tfbert._data.columns.examples import objects
from tfbert._engine.cpu_arithmetic import with_arithmetic
from tfbert._engine.runtime import OUT_OF_MEMORY, Runtime
from tfbert._memory.plan import LEAST_SCORING_TOKENS, MOST_SCORING_TOKENS
from tfbert._models.losses import summed_loss
from tfbert._specs.tokenized_split import TokenizedSplit
from tfbert._tasks import Task

_TOKENS_A_CORE, _LEAST_TOKENS, _MOST_TOKENS = 256, 512, MOST_SCORING_TOKENS  # in a batch
_NARROW = 512  # a model well below this width fits more tokens
_AT_ONCE = 2
_TOKENS_THAT_REPAY_COMPILING = 50_000
_FULL = 0.85


def batch_tokens(runtime: Runtime, width: int) -> int:
    """On a CPU, a small batch keeps its activations in the cores' caches."""
    if runtime.device != "CPU":
        return _MOST_TOKENS
    fitting = _TOKENS_A_CORE * usable_cores() * (1 if runtime.precision == "float32" else 2)
    fitting *= max(1, _NARROW // width)
    return int(np.clip(fitting, _LEAST_TOKENS, _MOST_TOKENS))


class Predictor:
    def __init__(self, model: Any, runtime: Runtime, most_tokens: int = _MOST_TOKENS) -> None:
        self._model, self._runtime, self._most_tokens = model, runtime, most_tokens
        self._program = runtime.function(with_arithmetic(runtime, self._forward))
        self._work: Counter[Layout] = Counter()  # tokens, over all calls
        self.compiled: set[object] = set()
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
        """[texts, outputs], or for tagging [words, outputs] for each text.

        `advance` hears how many more texts are done.
        """
        apart, counts = windows_apart(tokens)
        ends = np.cumsum(counts)
        is_last = np.isin(np.arange(len(apart)), ends - 1)
        shape = (len(apart), self._model.outputs)
        found = (
            np.empty(shape, np.float32) if tokens.words is None else np.empty(len(apart), object)
        )
        for rows, results in self._retrying(apart, self._by_example):
            found[rows] = results
            if done := int(is_last[rows].sum()):
                advance(done)
        if not tokens.window:
            return found
        if tokens.words is None:
            return (np.add.reduceat(found, ends - counts) / counts[:, None]).astype(np.float32)
        return objects([np.concatenate(list(parts)) for parts in np.split(found, ends[:-1])])

    def loss_sums(self, task: Task, part: TokenizedSplit, logits: np.ndarray) -> list[float]:
        """The loss's sum, and its count."""
        logits, targets = map(tf.constant, task.flat(logits, part.targets))
        real = tf.ones(len(targets), tf.bool)
        return list(map(float, summed_loss(task.problem_type, logits, targets, real)))

    def scores(self, task: Task, part: TokenizedSplit, logits: np.ndarray) -> dict[str, Any]:
        return scores_from(task, part, logits, self.loss_sums(task, part, logits))

    def _retrying(
        self, tokens: Tokens, work: Callable[[Tokens], Iterator[tuple[np.ndarray, Any]]]
    ) -> Iterator[tuple[np.ndarray, Any]]:
        """`work` yields some examples with their results. It shrinks if memory runs out."""
        is_done = np.zeros(len(tokens), bool)
        while (rest := np.flatnonzero(~is_done)).size:
            try:
                for examples, results in work(tokens.take(rest)):
                    is_done[rest[examples]] = True
                    yield rest[examples], results
            except OUT_OF_MEMORY:
                self._shrink()

    def _by_example(self, tokens: Tokens) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for step, result in self._results(tokens):
            examples = step.examples[real := step.examples != FILLER]
            if (words := tokens.words) is None:
                self._require_finite(result[real])
                yield examples, result[real]
                continue
            self._require_finite(result)
            spans = step.starts[real], tokens.starts[examples], tokens.lengths[examples]
            rows = (result[at:][:n][words[first:][:n]] for at, first, n in zip(*spans, strict=True))
            yield examples, objects(list(rows))

    def _require_finite(self, results: np.ndarray) -> None:
        if not np.isfinite(results).all():
            raise TfbertError(
                f"the model's outputs are not finite in {self._runtime.precision}. Use --precision "
                "float32; if it was, train again with a lower --learning-rate."
            )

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
            return step, self._runtime.call(
                program, self._on_device(assemble(tokens, step))
            ).numpy()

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

    def _on_device(self, arrays: Any) -> Any:
        with self._runtime.scope():
            return tf.nest.map_structure(tf.constant, arrays)

    def _forward(self, batch: Batch) -> tf.Tensor:
        return self._model(batch).logits


def scores_from(
    task: Task, part: TokenizedSplit, logits: np.ndarray, sums: list[float]
) -> dict[str, Any]:
    return {"rows": len(part), "loss": sums[0] / sums[1], **task.scores(logits, part.targets)}
