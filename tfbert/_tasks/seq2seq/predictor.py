"""Outputs for many sources. A text that ends gives its slot to the next, so no row idles."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np

from tfbert._base.console import stage
from tfbert._base.private_names import abandon
from tfbert._data.batching.batch import FILLER, assemble, padded_step
from tfbert._data.batching.rows import generation_rows, source_width
from tfbert._data.batching.tokens import Tokens
from tfbert._engine.prediction.predictor import Advance, Finished
from tfbert._engine.prediction.two_passes import TwoPassPredictor
from tfbert._tasks.seq2seq.decoding import Decoding
from tfbert._tasks.seq2seq.head import TextGenerator
from tfbert._tasks.seq2seq.labels import GeneratedText
from tfbert._tasks.seq2seq.preprocessor import Seq2SeqPreprocessor
from tfbert._tasks.seq2seq.search import Search

_ENCODED_TOKENS = 512  # in a batch of sources


class _EncodedSource(NamedTuple):
    example: int
    encoded: Any  # the keys and values of the batch that it was encoded in
    row: int  # in that batch


class Generator(TwoPassPredictor):
    """Gives a GeneratedText for each source."""

    wants_cast_kernels = True

    _model: TextGenerator
    _preprocessor: Seq2SeqPreprocessor
    _decoding: Decoding | None = None

    def _outputs(self, tokens: Tokens, advance: Advance) -> np.ndarray:
        outputs = np.empty(len(tokens), object)
        generation = self._preprocessor.generation
        for (example,), (ids,) in self._retrying(tokens, self._generate):
            is_forced = generation.last_id is not None and len(ids) == generation.most_tokens
            hit_limit = is_forced or bool(ids[-1] != self._model.decoder.end_id)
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
        with self._first_time("the decoder's step"):
            decoding.step(decoding.idle_state())

    def add_warm_shapes(self, max_length: int) -> Iterator[None]:
        """A source's width changes how it rounds, so `warm_up` has compiled them all."""
        return iter(())

    def _start_decoding(self) -> Decoding:
        beams = self._preprocessor.beams
        slots = generation_rows(self._most_tokens, beams) // beams
        widest = source_width(self._preprocessor.max_length)
        generation = self._preprocessor.generation
        self._decoding = Decoding(self._model, self._runtime, slots, widest, generation)
        return self._decoding

    def _shrink(self) -> None:
        abandon(self._decoding.caches if self._decoding else ())
        self._decoding = None
        super()._shrink()

    def _generate(self, tokens: Tokens) -> Finished:
        decoder = self._model.decoder
        generation = self._preprocessor.generation
        decoding = self._decoding or self._start_decoding()
        state = decoding.idle_state()
        waiting = self._encoded(tokens, decoding)
        searches: dict[int, tuple[int, Search]] = {}  # by slot, with each one's example
        while True:
            idle = [slot for slot in range(decoding.slots) if slot not in searches]
            for slot, source in zip(idle, waiting, strict=False):
                decoding.admit(source.encoded, source.row, slot)
                searches[slot] = (source.example, Search(generation, decoder))
                state.start(slot, decoder.start_id, tokens.lengths[source.example])
            if not searches:
                return
            with self._first_time("the decoder's step"):
                ids, scores = decoding.step(state)
            self._require_finite(scores[list(searches)])
            for slot, (example, search) in list(searches.items()):
                output = search.advance(ids[slot], scores[slot])
                if output:
                    del searches[slot]
                    state.free(slot)
                    yield np.array([example]), [output]
                else:
                    state.advance(slot, [so_far[-1] for so_far in search.outputs], search.parents)

    def _encoded(self, tokens: Tokens, decoding: Decoding) -> Iterator[_EncodedSource]:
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
                    yield _EncodedSource(example, encoded, row)

    def _first_time(self, what: str) -> AbstractContextManager[None]:
        is_new = what not in self.compiled and self._runtime.compiles
        self.compiled.add(what)
        return stage("Compiling", what) if is_new else nullcontext()
