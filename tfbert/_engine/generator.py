"""Outputs for many sources. A text that ends gives its slot to the next, so no row idles."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from tfbert._base.console import stage
from tfbert._data.batching.batch import FILLER, assemble, padded_step
from tfbert._data.batching.plan import make_plan
from tfbert._data.batching.rows import generation_rows, source_width
from tfbert._data.batching.tokens import Tokens
from tfbert._engine.cpu_arithmetic import with_arithmetic
from tfbert._engine.decoding import Decoding
from tfbert._engine.predictor import Predictor
from tfbert._engine.runtime import Runtime, abandon
from tfbert._engine.search import Search
from tfbert._models.encoder_decoder import EncoderDecoder
from tfbert._models.losses import summed_loss
from tfbert._specs.tokenized_split import TokenizedSplit
from tfbert._tasks import Task
from tfbert._tasks.preprocessor import Preprocessor
from tfbert._tasks.seq2seq import Written

_ENCODED_TOKENS = 512  # in a batch of sources


class Generator(Predictor):
    def __init__(
        self, model: EncoderDecoder, runtime: Runtime, most_tokens: int, preprocessor: Preprocessor
    ) -> None:
        super().__init__(model, runtime, most_tokens)
        self._feeding, self._decoder = preprocessor, model.decoder
        self._beams, self._limit = preprocessor.beams or 1, preprocessor.max_target_length or 1
        self._decoding: Decoding | None = None
        self._loss_program = runtime.function(with_arithmetic(runtime, self._summed_loss))

    def logits(
        self, tokens: Tokens, advance: Callable[[int], None] = lambda count: None
    ) -> np.ndarray:
        """A `Written` for each source."""
        outputs = np.empty(len(tokens), object)
        for examples, (ids,) in self._retrying(tokens, self._generate):
            hit_limit = ids[-1] != self._decoder.end_id
            outputs[examples[0]] = Written(self._feeding.decoded(ids), hit_limit)
            advance(1)
        return outputs

    def loss_sums(self, task: Task, part: TokenizedSplit, logits: np.ndarray) -> list[float]:
        sizes, sums = part.sizes(multiple=8), np.zeros(2)
        count = int(np.clip(self._most_tokens // 2 // sizes.totals.mean(), 1, len(part)))
        epoch = make_plan("pack", sizes, count, self._feeding.max_length, 0).epoch(0)
        is_long = self._runtime.xla == "on" or sizes.totals.sum() >= self.patience
        for step in map(epoch.step, range(len(epoch.examples))):
            program = self._loss_program if is_long else self._summed_loss
            sums += self._runtime.call(program, *self._on_device(part.batch(step)))
        return sums.tolist()

    def _summed_loss(self, batch: Any, labels: Any) -> Any:
        return summed_loss("generation", self._model(batch).logits, labels, labels >= 0)

    def _shrink(self) -> None:
        abandon(self._decoding.caches if self._decoding else ())
        self._decoding = None
        super()._shrink()

    def _generate(self, tokens: Tokens) -> Iterator[tuple[np.ndarray, Any]]:
        beams, slots = self._beams, generation_rows(self._most_tokens, self._beams) // self._beams
        if not self._decoding:
            longest = source_width(self._feeding.max_length), self._limit
            self._decoding = Decoding(self._model, self._runtime, slots, beams, longest)
        decoding, rows = self._decoding, np.arange(slots * beams).reshape(slots, beams)
        state = np.zeros((slots, beams, 3 + decoding.room), np.int32)
        state[..., 2] = 1
        waiting = self._encoded(tokens, decoding)
        searches: dict[int, tuple[int, Search]] = {}  # by slot, with each one's example
        while True:
            for slot in sorted(set(range(slots)) - searches.keys()):
                if not (source := next(waiting, None)):
                    break
                example, encoded, row = source
                decoding.admit(encoded, row, slot)
                searches[slot] = example, Search(beams, self._decoder.end_id, self._limit)
                state[slot, :, :3] = self._decoder.start_id, 0, tokens.lengths[example]
                state[slot, :, 3:] = rows[slot, :, None]
            if not searches:
                return
            with self._first_time("the decoder's step"):
                results = decoding.step(state.reshape(slots * beams, -1))
            ids, scores = (result.reshape(slots, beams, -1) for result in results)
            self._require_finite(scores[list(searches)])
            for slot, (example, search) in list(searches.items()):
                if output := search.advance(ids[slot], scores[slot]):
                    del searches[slot]
                    state[slot, :, 1:3] = 0, 1
                    yield np.array([example]), [output]
                    continue
                past = slice(3, 3 + len(search.outputs[0]))
                state[slot, :, past] = state[slot, search.parents, past]
                state[slot, :, 0] = [output[-1] for output in search.outputs]
                state[slot, :, 1] += 1

    def _encoded(self, tokens: Tokens, decoding: Decoding) -> Iterator[tuple[int, Any, int]]:
        """Each example, longest first, with its batch's keys and values and its row in those."""
        order = np.argsort(-tokens.lengths, kind="stable")
        widths = np.array([source_width(length) for length in tokens.lengths[order].tolist()])
        for width in np.unique(widths)[::-1].tolist():
            alike, rows = order[widths == width], max(1, _ENCODED_TOKENS // width)
            for start in range(0, len(alike), rows):
                examples = alike[start : start + rows]
                filled = np.pad(examples, (0, rows - len(examples)), constant_values=FILLER)
                batch = assemble(tokens, padded_step(filled, width))
                with self._first_time(f"the encoder on sources of up to {width} tokens"):
                    mask = (batch.sequence_ids[0] != FILLER).astype(np.int32)
                    encoded = decoding.encode(batch.token_ids.reshape(rows, width), mask)
                yield from ((int(example), encoded, row) for row, example in enumerate(examples))

    def _first_time(self, what: str) -> AbstractContextManager[None]:
        is_new = what not in self.compiled and self._runtime.compiles
        self.compiled.add(what)
        return stage("Compiling", what) if is_new else nullcontext()


def predictor_for(
    model: Any, runtime: Runtime, most_tokens: int, preprocessor: Preprocessor
) -> Predictor:
    if isinstance(model, EncoderDecoder):
        return Generator(model, runtime, most_tokens, preprocessor)
    return Predictor(model, runtime, most_tokens)
