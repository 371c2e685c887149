"""Logits for tokenized texts, in a few shapes that are compiled only when that will pay."""

from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import tensorflow as tf

from tfbert._base.console import stage, warn
from tfbert._base.errors import TfbertError
from tfbert._base.hardware import usable_cores
from tfbert._base.options import option
from tfbert._contracts.labels import Labels
from tfbert._contracts.preprocessor import Preprocessor
from tfbert._data.batching.batch import FILLER, Batch, Layout, Step, assemble, size
from tfbert._data.batching.long_texts import windows_apart
from tfbert._data.batching.parts import parts_apart
from tfbert._data.batching.rows import (
    Shape,
    latency_shapes,
    prediction_steps,
    step_in_shape,
    steps_in_shapes,
    trimmed,
)
from tfbert._data.batching.tokenized_split import TokenizedSplit
from tfbert._data.batching.tokens import Tokens
from tfbert._engine.kernels.choice import uncompiled, with_kernels
from tfbert._engine.prediction.one_array import Program, one_array_program
from tfbert._engine.runtime import OUT_OF_MEMORY, Runtime
from tfbert._memory.plan import (
    COMPILE_THRESHOLD,
    LEAST_SCORING_TOKENS,
    MOST_SCORING_TOKENS,
    MOST_SCORING_TOKENS_ON_A_GPU,
)
from tfbert._models.losses import SummedLoss, sum_losses
from tfbert._models.network import Network

_TOKENS_A_CORE = 256  # in a batch
_LEAST_TOKENS = 512
_NARROW = 512  # a model well below this width fits more tokens
_STEPS_AT_ONCE = 2
_FULL_SHARE = 0.85
_TOKENS_OF_A_SMALL_CALL = 64
_WIDEST_FOR_SHORT_TEXTS = 512
_SMALL_CALLS_BEFORE_COMPILING = 3

Advance = Callable[[int], None]  # is told after each step how many more texts are done
Finished = Iterator[tuple[np.ndarray, Any]]  # some examples at a time, with their results
Results = Iterator[tuple[Step, np.ndarray]]  # each step, with its logits


@dataclass(frozen=True, kw_only=True)
class PredictorOptions:
    most_tokens: int = MOST_SCORING_TOKENS  # in a batch, as memory allows
    compile_threshold: int = COMPILE_THRESHOLD  # tokens of one shape, after which it is compiled
    has_small_calls: bool = False  # if so, their shapes are compiled once they recur


def batch_tokens(runtime: Runtime, width: int) -> int:
    """Return the best size of a batch. On a CPU, a small one keeps its activations in cache."""
    if runtime.device != "CPU":
        return MOST_SCORING_TOKENS_ON_A_GPU
    fitting = _TOKENS_A_CORE * usable_cores() * (1 if runtime.precision == "float32" else 2)
    fitting *= max(1, _NARROW // width)
    return int(np.clip(fitting, _LEAST_TOKENS, MOST_SCORING_TOKENS))


class Predictor:
    """Gives a row of logits for each text. Heads with other outputs have subclasses."""

    # Whether it runs the model so often for each text that the kernels are best cast once.
    wants_cast_kernels = False

    def __init__(
        self,
        model: Network,
        runtime: Runtime,
        preprocessor: Preprocessor,
        options: PredictorOptions,
    ) -> None:
        self._model = model
        self._runtime = runtime
        self._preprocessor = preprocessor
        self._options = options
        self._most_tokens = options.most_tokens  # it is halved when memory runs out
        self._in_one_row = bool(runtime.kernels) and not model.architecture.attends_in_rows
        self._work: Counter[Layout] = Counter()  # tokens, over all calls
        self.compiled: set[object] = set()
        self._small_calls = 0
        # A function is locked while it traces, so each shape has its own.
        self._programs: dict[Layout, Program] = {}
        self._warm_shapes: list[Shape] = []  # if any, no other shape is used

    def variant(self, preprocessor: Preprocessor) -> Self:
        """Return one that shares the weights, and pools as the preprocessor's checkpoint says."""
        model = self._model.variant(preprocessor.checkpoint.architecture)
        options = replace(self._options, most_tokens=self._most_tokens)
        return type(self)(model, self._runtime, preprocessor, options)

    @property
    def precision(self) -> str:
        return self._runtime.precision

    @property
    def state(self) -> list[Any]:
        """The work so far, which decides the shapes that are compiled, and so how logits round."""
        return list(self._work.items())

    def restore(self, state: list[Any]) -> None:
        self._work = Counter({tuple(map(tuple, layout)): work for layout, work in state})

    def outputs(self, tokens: Tokens, advance: Advance = lambda count: None) -> np.ndarray:
        """Return the model's output for each text, in the form that its task's labels take."""
        if tokens.parts is not None:
            advance_by_texts = _counting_examples(advance, tokens.parts.shape[1])
            by_text = self.outputs(parts_apart(tokens), advance_by_texts)
            return by_text.reshape(*tokens.parts.shape, -1)
        rows, places = tokens.distinct()
        outputs = self._outputs(tokens.take(rows), advance)
        if len(rows) < len(tokens):
            advance(len(tokens) - len(rows))
        return outputs[places]

    def warm_up(self, max_length: int) -> Iterator[None]:
        """Compile a shape that holds any text, and use only warm ones from now on."""
        shapes = latency_shapes(max_length, self.tokens_in_a_step, self._in_one_row)
        # If that one is very wide, a short text must not wait for it.
        for length in dict.fromkeys((max_length, min(max_length, _WIDEST_FOR_SHORT_TEXTS))):
            self._warm(next(shape for shape in shapes if shape[1] >= length))
            yield

    def add_warm_shapes(self, max_length: int) -> Iterator[None]:
        """Compile the shapes that make it quick, while other threads predict. Yield after each."""
        for shape in latency_shapes(max_length, self.tokens_in_a_step, self._in_one_row):
            self._warm(shape)
            yield

    def _warm(self, shape: Shape) -> None:
        if shape in self._warm_shapes:
            return
        shortest = Tokens.end_to_end(np.zeros(1, np.int32), np.ones(1, np.int32))
        step = step_in_shape(shortest.lengths, shape, self._in_one_row)
        self._run(shortest, step)
        self.compiled.add(step.layout)
        self._warm_shapes = sorted(
            [*self._warm_shapes, shape], key=lambda own: (own[0] * own[1], own[1])
        )

    @property
    def tokens_in_a_step(self) -> int:
        return min(batch_tokens(self._runtime, self._model.architecture.width), self._most_tokens)

    def _outputs(self, tokens: Tokens, advance: Advance) -> np.ndarray:
        windows, counts = windows_apart(tokens)
        is_last_of_text = np.isin(np.arange(len(windows)), np.cumsum(counts) - 1)
        found = self._empty_outputs(len(windows))
        for rows, results in self._retrying(windows, self._by_example):
            found[rows] = results
            advance(int(is_last_of_text[rows].sum()))
        return self._join_windows(found, counts) if tokens.window else found

    def summed_loss(self, split: TokenizedSplit, outputs: np.ndarray, labels: Labels) -> SummedLoss:
        logits, targets = map(tf.constant, labels.loss_rows(outputs, split.targets))
        rows = self._model.row_losses(logits, targets, class_weights=None)
        return SummedLoss(*map(float, sum_losses(rows, tf.ones(len(targets), tf.bool))))

    def _empty_outputs(self, count: int) -> np.ndarray:
        return np.empty((count, self._model.outputs), np.float32)

    def _join_windows(self, outputs: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Return the mean of each text's windows. `counts` says how many each has."""
        starts = np.cumsum(counts) - counts
        return (np.add.reduceat(outputs, starts) / counts[:, None]).astype(np.float32)

    def _retrying(self, tokens: Tokens, work: Callable[[Tokens], Finished]) -> Finished:
        """Do `work` on all texts, in smaller batches whenever memory runs out."""
        is_done = np.zeros(len(tokens), bool)
        while not is_done.all():
            rest = np.flatnonzero(~is_done)
            try:
                for examples, results in work(tokens.take(rest)):
                    is_done[rest[examples]] = True
                    yield rest[examples], results
            except OUT_OF_MEMORY:
                self._shrink()

    def _by_example(self, tokens: Tokens) -> Finished:
        for step, logits in self._results(tokens):
            is_real = step.examples != FILLER
            self._require_finite(logits[is_real])
            yield step.examples[is_real], logits[is_real]

    def _require_finite(self, results: np.ndarray) -> None:
        if not np.isfinite(results).all():
            raise TfbertError(
                f"the model's outputs are not finite in {self._runtime.precision}. Use "
                f"{option('precision', 'float32')}; if it was, train again with a lower "
                f"{option('learning_rate')}."
            )

    def _shrink(self) -> None:
        problem = f"the {self._runtime.device} ran out of memory"
        if self._most_tokens <= LEAST_SCORING_TOKENS:
            raise TfbertError(
                f"{problem}, even for one text. Free some memory, lower {option('max_length')}, or "
                "use a smaller model."
            ) from None
        self._most_tokens //= 2
        warn(f"{problem}; trying batches of {self._most_tokens} tokens.")

    def _compiled_steps(self, lengths: np.ndarray) -> list[Step]:
        """Return the steps whose shapes have had enough work to repay a compilation."""
        if self._warm_shapes:
            warm = self._warm_shapes
            holding = next(shape for shape in warm if shape[1] >= lengths.max())
            fitting = [
                own for own in warm if own == holding or own[0] * own[1] <= self._most_tokens
            ]
            return list(steps_in_shapes(lengths, fitting, self._in_one_row))
        is_small = self._options.has_small_calls and lengths.sum() <= _TOKENS_OF_A_SMALL_CALL
        if is_small and self._runtime.compiles:
            self._small_calls += 1
            if self._small_calls > _SMALL_CALLS_BEFORE_COMPILING or self._runtime.xla == "on":
                shapes = latency_shapes(_TOKENS_OF_A_SMALL_CALL, _TOKENS_OF_A_SMALL_CALL)
                return list(steps_in_shapes(lengths, shapes))
        steps = list(prediction_steps(lengths, self.tokens_in_a_step, self._in_one_row))
        if self._runtime.xla != "auto":
            return steps if self._runtime.compiles else []
        full = [
            step
            for step in steps
            if size(trimmed(step, lengths).layout) > _FULL_SHARE * size(step.layout)
        ]
        if not full:  # a few texts are quicker without their padding
            return []
        for step in full:
            self._work[step.layout] += size(step.layout)
        threshold = self._options.compile_threshold
        return [step for step in steps if self._work[step.layout] >= threshold]

    def _run(
        self, tokens: Tokens, step: Step, program: Program | None = None
    ) -> tuple[Step, np.ndarray]:
        """Without a `program`, it takes the compiled one of the step's shape."""
        batch = assemble(tokens, step)
        is_small = size(step.layout) <= _TOKENS_OF_A_SMALL_CALL
        if program is None and is_small:
            program = self._program_of(
                step, lambda: one_array_program(self._runtime, self._with_kernels(), batch)
            )
            return step, self._runtime.call(program, batch).numpy()
        program = program or self._program_of(step, self.new_program)
        return step, self._runtime.call(program, self._on_device(batch)).numpy()

    def new_program(self) -> Program:
        return self._runtime.function(self._with_kernels())

    def _with_kernels(self) -> Program:
        return with_kernels(self._runtime, self._forward)

    def _program_of(self, step: Step, make: Callable[[], Program]) -> Program:
        if step.layout not in self._programs:
            self._programs[step.layout] = make()
        return self._programs[step.layout]

    def _results(self, tokens: Tokens) -> Results:
        run = partial(self._run, tokens)
        steps = self._compiled_steps(tokens.lengths)
        waiting = np.ones(len(tokens), bool)
        running: deque[Future[tuple[Step, np.ndarray]]] = deque()
        # One step's matrix multiplications fill the cores that the other leaves idle.
        with ThreadPoolExecutor(min(_STEPS_AT_ONCE, usable_cores())) as pool:
            for step in steps:
                waiting[step.examples[step.examples != FILLER]] = False
                if step.layout not in self.compiled:
                    with stage("Compiling", f"prediction on rows of {step.layout[0][1]} tokens"):
                        first = run(step)
                    self.compiled.add(step.layout)
                    yield first
                    continue
                if len(steps) == 1:  # starting a thread would take a good part of its time
                    yield run(step)
                    continue
                running.append(pool.submit(run, step))
                if len(running) > 2 * _STEPS_AT_ONCE:
                    yield running.popleft().result()
            yield from (future.result() for future in running)
        # Without compiling, each step costs Python's time, so these are large and run in turn.
        forward = uncompiled(self._runtime, self._forward)
        rest = np.flatnonzero(waiting)
        lengths = tokens.lengths[rest]
        for step in prediction_steps(lengths, self._most_tokens, self._in_one_row):
            step = trimmed(step, lengths)
            yield run(replace(step, examples=rest[step.examples]), forward)

    def _on_device(self, arrays: Any) -> Any:
        with self._runtime.scope():
            return tf.nest.map_structure(tf.constant, arrays)

    def _forward(self, batch: Batch) -> tf.Tensor:
        return self._model(batch).logits


def _counting_examples(advance: Advance, texts_each: int) -> Advance:
    """Return a counter of texts that tells `advance` of whole examples."""
    waiting = 0

    def count(texts: int) -> None:
        nonlocal waiting
        examples, waiting = divmod(waiting + texts, texts_each)
        if examples:
            advance(examples)

    return count
