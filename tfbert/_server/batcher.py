"""One thread that runs the model, on all the texts that have arrived since its last batch.

Requests take turns by their tokens, so a small one passes a large one, and none waits for ever.
"""

import math
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from threading import Condition, Thread
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tfbert._data.batching.tokens import Tokens
from tfbert._data.columns.examples import Texts
from tfbert._data.readers.table import TEXT
from tfbert._inference.answerer import Answerer
from tfbert._inference.loaded_model import LoadedModel

TextRow = tuple[str, ...]  # a text, or a pair

# A larger request waits in several parts, so that a client who leaves has few of them computed.
_TEXTS_IN_A_PART = 32
_TEXTS_IN_A_BATCH = 64
_STEPS_IN_A_BATCH = 2
_BYTES_IN_A_TOKEN = 3
_BYTES_TOKENIZED_IN_A_TOKENS_TIME = 100


class Computed(NamedTuple):
    values: np.ndarray  # the model's, for each row
    tokens: int
    truncated: int  # rows


@dataclass(eq=False)
class Part:
    answerer: Answerer
    rows: list[TextRow] = field(default_factory=list)
    tokens: int = 0  # an estimate, made without tokenizing
    turn: int = 0  # the lowest goes first
    result: Future[Computed] = field(default_factory=Future)

    def can_join(self, other: "Part") -> bool:
        return self.answerer is other.answerer and len(self.rows[0]) == len(other.rows[0])


def as_texts(rows: Iterable[TextRow]) -> Texts:
    return tuple(pa.chunked_array([column], TEXT) for column in zip(*rows, strict=True))


def in_parts(answerer: Answerer, rows: list[TextRow]) -> list[Part]:
    """A part fits one step of the model, unless it is a single long text."""
    parts = [Part(answerer)]
    for row in rows:
        tokens = _estimated_tokens(answerer.model, row) * answerer.cost(row)
        last = parts[-1]
        is_too_long = last.rows and last.tokens + tokens > answerer.model.predictor.tokens_in_a_step
        if is_too_long or len(last.rows) == _TEXTS_IN_A_PART:
            parts.append(Part(answerer))
        parts[-1].rows.append(row)
        parts[-1].tokens += tokens
    return parts


def _estimated_tokens(model: LoadedModel, row: TextRow) -> int:
    size = sum(len(text.encode()) for text in row)
    read = 2 + size // _BYTES_IN_A_TOKEN
    if not model.reads_windows:
        read = min(read, model.max_length * len(row))
    generated = model.preprocessor.generation.most_tokens
    return read + generated + size // _BYTES_TOKENIZED_IN_A_TOKENS_TIME


class Batcher:
    """It never waits for a batch to fill, so a lone client loses no time."""

    def __init__(self, on_batch: Callable[[int], None]) -> None:
        """`on_batch` hears the number of texts in each batch."""
        self._on_batch = on_batch
        self._waiting: list[Part] = []  # in the order of their turns
        self._turn = 0  # the latest that has begun
        self._changed = Condition()
        self._is_stopped = False
        self._thread = Thread(target=self._work, name="tfbert-batches")

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Return once the waiting parts are done."""
        with self._changed:
            self._is_stopped = True
            self._changed.notify()
        self._thread.join()

    def submit(self, parts: list[Part]) -> None:
        """The more of a request's tokens come up to a part, the later is its turn."""
        with self._changed:
            turn = self._turn
            for part in parts:
                turn += part.tokens
                part.turn = turn
            self._waiting = sorted([*self._waiting, *parts], key=lambda part: part.turn)
            self._changed.notify()

    def withdraw(self, parts: list[Part]) -> None:
        gone = set(parts)
        with self._changed:
            self._waiting = [part for part in self._waiting if part not in gone]

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._is_stopped)
                if not self._waiting:
                    return
            self._run_batch()

    def _run_batch(self, largest_part: float = math.inf) -> None:
        with self._changed:
            batch = _first_batch(part for part in self._waiting if part.tokens <= largest_part)
            self.withdraw(batch)
            self._turn = max([self._turn, *(part.turn for part in batch)])
        batch = [part for part in batch if part.result.set_running_or_notify_cancel()]
        if batch:
            self._answer(batch)

    def _let_smaller_parts_pass(self, running: Part, texts_done: int) -> None:
        """Halving bounds how deeply these calls nest."""
        self._run_batch(largest_part=running.tokens / 2)

    def _answer(self, batch: list[Part]) -> None:
        answerer = batch[0].answerer
        model = answerer.model
        tokenized: list[Tokens] = []

        def predict(tokens: Tokens) -> np.ndarray:
            tokenized.append(tokens)
            if model.reads_windows and batch[0].tokens > _tokens_in_a_batch(model):
                after_step = partial(self._let_smaller_parts_pass, batch[0])
                return model.predictor.outputs(tokens, after_step)
            return model.predictor.outputs(tokens)

        try:
            values = answerer.outputs(as_texts(row for part in batch for row in part.rows), predict)
        except Exception as error:  # whatever it is, only the request that caused it may fail
            if len(batch) == 1:
                batch[0].result.set_exception(error)
            else:
                for part in batch:
                    self._answer([part])
            return
        self._on_batch(len(values))
        lengths = tokenized[0].lengths.reshape(len(values), answerer.runs)
        are_truncated = tokenized[0].truncated.reshape(lengths.shape).max(axis=1)
        start = 0
        for part in batch:
            own = slice(start, start + len(part.rows))
            counts = (int(lengths[own].sum()), int(are_truncated[own].sum()))
            part.result.set_result(Computed(values[own], *counts))
            start = own.stop


def _tokens_in_a_batch(model: LoadedModel) -> int:
    return _STEPS_IN_A_BATCH * model.predictor.tokens_in_a_step


def _first_batch(waiting: Iterable[Part]) -> list[Part]:
    batch: list[Part] = []
    texts = tokens = 0
    for part in waiting:
        if batch and not part.can_join(batch[0]):
            continue
        texts += len(part.rows)
        tokens += part.tokens
        if batch and (
            texts > _TEXTS_IN_A_BATCH or tokens > _tokens_in_a_batch(part.answerer.model)
        ):
            break
        batch.append(part)
    return batch
