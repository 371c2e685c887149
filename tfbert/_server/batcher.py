"""One thread that runs the model, on all the texts that have arrived since its last batch."""

from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import dataclass, field
from threading import Condition, Thread
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tfbert._data.columns.examples import Texts
from tfbert._data.readers.table import TEXT
from tfbert._inference.loaded_model import Inference

Row = tuple[str, ...]  # a text, or a pair

# A larger request waits in several parts, so that a client who leaves has few of them computed.
TEXTS_IN_A_PART = 32
_TEXTS_IN_A_BATCH = 64


class Outputs(NamedTuple):
    values: np.ndarray  # the model's, for each row
    tokens: int
    truncated: int  # rows


@dataclass(eq=False)
class Part:
    model: Inference
    rows: list[Row]
    result: Future[Outputs] = field(default_factory=Future)

    def can_join(self, other: "Part") -> bool:
        return self.model is other.model and len(self.rows[0]) == len(other.rows[0])


def as_texts(rows: Iterable[Row]) -> Texts:
    return tuple(pa.chunked_array([column], TEXT) for column in zip(*rows, strict=True))


class Batcher:
    """It never waits for a batch to fill, so a lone client loses no time."""

    def __init__(self, on_batch: Callable[[int], None]) -> None:
        """`on_batch` hears the number of texts in each batch."""
        self._on_batch = on_batch
        self._waiting: deque[Part] = deque()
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
        with self._changed:
            self._waiting.extend(parts)
            self._changed.notify()

    def withdraw(self, parts: list[Part]) -> None:
        with self._changed:
            for part in parts:
                if part in self._waiting:
                    self._waiting.remove(part)

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._is_stopped)
                if not self._waiting:
                    return
                batch = self._take_batch()
            batch = [part for part in batch if part.result.set_running_or_notify_cancel()]
            if batch:
                self._answer(batch)

    def _take_batch(self) -> list[Part]:
        batch: list[Part] = []
        texts = 0
        for part in self._waiting:
            if texts + len(part.rows) > _TEXTS_IN_A_BATCH:
                break
            if part.can_join(self._waiting[0]):
                batch.append(part)
                texts += len(part.rows)
        for part in batch:
            self._waiting.remove(part)
        return batch

    def _answer(self, batch: list[Part]) -> None:
        model = batch[0].model
        try:
            tokens = model.preprocessor.tokens(as_texts(row for part in batch for row in part.rows))
            values = model.predictor.outputs(tokens)
        except Exception as error:  # whatever it is, only the request that caused it may fail
            if len(batch) == 1:
                batch[0].result.set_exception(error)
            else:
                for part in batch:
                    self._answer([part])
            return
        self._on_batch(len(tokens))
        start = 0
        for part in batch:
            own = slice(start, start + len(part.rows))
            counts = (int(tokens.lengths[own].sum()), int(tokens.truncated[own].sum()))
            part.result.set_result(Outputs(values[own], *counts))
            start = own.stop
