"""Outputs for many sources. A text that ends gives its slot to the next, so no row idles."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np

from tfbert._base.console import stage
from tfbert._data.batching.batch import FILLER, assemble, padded_step
from tfbert._data.batching.rows import generation_rows, source_width
from tfbert._data.batching.tokens import Tokens
from tfbert._engine.decoding import POSITION, SOURCE_LENGTH, TOKEN, WRITERS, Decoding
from tfbert._engine.predictor import Advance, Finished, Predictor
from tfbert._engine.runtime import Runtime, abandon
from tfbert._engine.search import Search
from tfbert._engine.two_passes import TwoPassPredictor
from tfbert._models.encoder_decoder import EncoderDecoder
from tfbert._models.network import Network
from tfbert._tasks.preprocessor import Preprocessor
from tfbert._tasks.seq2seq.labels import GeneratedText
from tfbert._tasks.seq2seq.preprocessor import Seq2SeqPreprocessor

_ENCODED_TOKENS = 512  # in a batch of sources


class _Source(NamedTuple):
    example: int
    encoded: Any  # the keys and values of the batch that it was encoded in
    row: int  # in that batch


class Generator(TwoPassPredictor):
    """Gives a GeneratedText for each source."""

    wants_cast_kernels = True

    def __init__(
        self,
        model: EncoderDecoder,
        runtime: Runtime,
        most_tokens: int,
        preprocessor: Seq2SeqPreprocessor,
    ) -> None:
        super().__init__(model, runtime, most_tokens, preprocessor)
        self._encoder_decoder = model
        self._preprocessor = preprocessor
        self._decoder = model.decoder
        self._beams = preprocessor.beams or 1
        self._limit = preprocessor.max_target_length or 1
        self._decoding: Decoding | None = None

    @classmethod
    def create(
        cls, model: Network, runtime: Runtime, most_tokens: int, preprocessor: Preprocessor
    ) -> Predictor:
        assert isinstance(model, EncoderDecoder)
        assert isinstance(preprocessor, Seq2SeqPreprocessor)
        return cls(model, runtime, most_tokens, preprocessor)

    def _outputs(self, tokens: Tokens, advance: Advance) -> np.ndarray:
        outputs = np.empty(len(tokens), object)
        for (example,), (ids,) in self._retrying(tokens, self._generate):
            hit_limit = bool(ids[-1] != self._decoder.end_id)
            outputs[example] = GeneratedText(self._preprocessor.decode(ids), hit_limit)
            advance(1)
        return outputs

    def warm_up(self, max_length: int) -> Iterator[None]:
        decoding = self._decoding or self._start_decoding()
        lengths = np.array(sorted({source_width(length) for length in range(1, max_length + 1)}))
        sources = Tokens.end_to_end(np.zeros(lengths.sum(), np.int32), lengths)
        for source in self._encoded(sources, decoding):
            decoding.admit(source.encoded, source.row, slot=0)
            yield
        state = np.zeros((decoding.slots * self._beams, WRITERS + decoding.room), np.int32)
        state[:, SOURCE_LENGTH] = 1
        with self._first_time("the decoder's step"):
            decoding.step(state)

    def _start_decoding(self) -> Decoding:
        beams = self._beams
        slots = generation_rows(self._most_tokens, beams) // beams
        longest = (source_width(self._preprocessor.max_length), self._limit)
        self._decoding = Decoding(self._encoder_decoder, self._runtime, slots, beams, longest)
        return self._decoding

    def _shrink(self) -> None:
        abandon(self._decoding.caches if self._decoding else ())
        self._decoding = None
        super()._shrink()

    def _generate(self, tokens: Tokens) -> Finished:
        beams = self._beams
        decoding = self._decoding or self._start_decoding()
        slots = decoding.slots
        rows = np.arange(slots * beams).reshape(slots, beams)
        state = np.zeros((slots, beams, WRITERS + decoding.room), np.int32)
        state[..., SOURCE_LENGTH] = 1  # an idle slot attends to one token
        waiting = self._encoded(tokens, decoding)
        searches: dict[int, tuple[int, Search]] = {}  # by slot, with each one's example
        while True:
            idle = [slot for slot in range(slots) if slot not in searches]
            for slot, source in zip(idle, waiting, strict=False):
                decoding.admit(source.encoded, source.row, slot)
                searches[slot] = (source.example, Search(beams, self._decoder.end_id, self._limit))
                state[slot, :, TOKEN] = self._decoder.start_id
                state[slot, :, SOURCE_LENGTH] = tokens.lengths[source.example]
                state[slot, :, WRITERS:] = rows[slot, :, None]
            if not searches:
                return

            with self._first_time("the decoder's step"):
                results = decoding.step(state.reshape(slots * beams, -1))
            ids, scores = (result.reshape(slots, beams, -1) for result in results)
            self._require_finite(scores[list(searches)])
            for slot, (example, search) in list(searches.items()):
                output = search.advance(ids[slot], scores[slot])
                if output:
                    del searches[slot]
                    state[slot, :, POSITION] = 0
                    state[slot, :, SOURCE_LENGTH] = 1
                    yield np.array([example]), [output]
                else:
                    past = slice(WRITERS, WRITERS + len(search.outputs[0]))
                    state[slot, :, past] = state[slot, search.parents, past]
                    state[slot, :, TOKEN] = [so_far[-1] for so_far in search.outputs]
                    state[slot, :, POSITION] += 1

    def _encoded(self, tokens: Tokens, decoding: Decoding) -> Iterator[_Source]:
        """Encode the sources, the longest first."""
        order = np.argsort(-tokens.lengths, kind="stable")
        widths = np.array([source_width(length) for length in tokens.lengths[order].tolist()])
        for width in np.unique(widths)[::-1].tolist():
            alike = order[widths == width]
            rows = max(1, _ENCODED_TOKENS // width)
            for start in range(0, len(alike), rows):
                examples = alike[start : start + rows]
                filled = np.pad(examples, (0, rows - len(examples)), constant_values=FILLER)
                batch = assemble(tokens, padded_step(filled, width))
                with self._first_time(f"the encoder on sources of up to {width} tokens"):
                    mask = (batch.sequence_ids[0] != FILLER).astype(np.int32)
                    encoded = decoding.encode(batch.token_ids.reshape(rows, width), mask)
                for row, example in enumerate(examples):
                    yield _Source(example, encoded, row)

    def _first_time(self, what: str) -> AbstractContextManager[None]:
        is_new = what not in self.compiled and self._runtime.compiles
        self.compiled.add(what)
        return stage("Compiling", what) if is_new else nullcontext()
