"""The decoder, a token at a time, over caches of keys and values.

N rows, which are `beams` for each of the slots; C cached tokens in a chunk; H heads of width E.
Attention loops over as many chunks as are in use, so one compiled step serves every length and
costs only what the lengths need. A GPU would wait for the host at each turn, so it takes all at
once. A chunk that is masked adds exactly nothing, and every program has
one shape whatever the batch, so a text's logits do not depend on its neighbours, even by rounding.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import tensorflow as tf

from tfbert._checkpoints.generation import Generation
from tfbert._data.batching.packing import round_up
from tfbert._engine.kernels.choice import with_kernels
from tfbert._engine.runtime import Runtime
from tfbert._models import Tensor
from tfbert._models.encoder_decoder import DecoderBlock
from tfbert._models.kernels import float_type
from tfbert._models.padded import as_batch
from tfbert._tasks.seq2seq.head import TextGenerator
from tfbert._tasks.seq2seq.search import candidates_needed

CHUNK = 16
_UNSEEN = -1e9
# From a chunk's columns [C] to their rows of a cache [n, C], and what their scores gain [n, C, H].
Chunk = Callable[[tf.Tensor], tuple[tf.Tensor, tf.Tensor]]


class BeamState:
    """Where each beam stands. The fields are views of one array, which a step takes whole."""

    def __init__(self, array: Tensor) -> None:
        self.array = array
        self.tokens = array[..., 0]
        self.positions = array[..., 1]
        self.source_lengths = array[..., 2]
        # For each position, the row whose cache holds it. So beams share a past without a copy.
        self.beam_indices = array[..., 3:]

    def start(self, slot: int, start_id: int, source_length: int) -> None:
        beams = self.array.shape[1]
        self.tokens[slot] = start_id
        self.source_lengths[slot] = source_length
        self.beam_indices[slot] = slot * beams + np.arange(beams)[:, None]

    def advance(self, slot: int, tokens: list[int], parents: np.ndarray) -> None:
        """Give each beam of a slot its next token, and the past of its parent."""
        past = slice(self.positions[slot, 0] + 1)
        self.beam_indices[slot, :, past] = self.beam_indices[slot, parents, past]
        self.tokens[slot] = tokens
        self.positions[slot] += 1

    def free(self, slot: int | slice) -> None:
        self.positions[slot] = 0
        self.source_lengths[slot] = 1  # attention needs a token to see


class Decoding:
    def __init__(
        self,
        model: TextGenerator,
        runtime: Runtime,
        slots: int,
        widest_source: int,
        generation: Generation,
    ) -> None:
        self._model = model
        self._runtime = runtime
        self._cache_dtype = float_type(runtime.precision)
        self.slots = slots
        self.beams = generation.beams
        self._candidates = min(candidates_needed(generation), model.outputs)
        self._source_room = round_up(widest_source, CHUNK)
        self.room = round_up(generation.most_tokens, CHUNK)
        attention = model.architecture.attention
        self._heads = (attention.num_heads, attention.head_width)

        def cache(rows: int) -> tf.Variable:
            return tf.Variable(tf.zeros((rows, attention.width), self._cache_dtype))

        def caches(rows: int) -> list[list[tf.Variable]]:
            """Return each block's keys and values."""
            return [[cache(rows), cache(rows)] for _ in model.blocks]

        with runtime.scope():
            self._sources = caches(slots * self._source_room)
            self._written = caches(slots * self.beams * self.room)
        self._programs = {
            body.__name__: runtime.function(with_kernels(runtime, body))
            for body in (self._encode, self._admit, self._step)
        }

    @property
    def caches(self) -> list[tf.Variable]:
        return tf.nest.flatten([self._sources, self._written])

    def encode(self, ids: np.ndarray, mask: np.ndarray) -> list[tf.Tensor]:
        """Each layer's keys and values for the padded sources."""
        return self._runtime.call(self._programs["_encode"], ids, mask)

    def admit(self, encoded: list[tf.Tensor], row: int, slot: int) -> None:
        self._runtime.call(self._programs["_admit"], encoded, np.array([row, slot], np.int32))

    def idle_state(self) -> BeamState:
        state = BeamState(np.zeros((self.slots, self.beams, 3 + self.room), np.int32))
        state.free(slice(None))
        return state

    def step(self, state: BeamState) -> tuple[np.ndarray, np.ndarray]:
        """Return each slot's and beam's likeliest next tokens, with their log-probabilities.

        With one beam those are the logits, which transformers' greedy search takes.
        """
        by_row = state.array.reshape(self.slots * self.beams, -1)
        ids, scores = self._runtime.call(self._programs["_step"], by_row)
        shape = (self.slots, self.beams, -1)
        return ids.numpy().reshape(shape), scores.numpy().reshape(shape)

    def _encode(self, ids: tf.Tensor, mask: tf.Tensor) -> list[tf.Tensor]:
        memory = self._model.encoder(as_batch(ids, mask))
        return [
            tf.reshape(tf.cast(block.kv(memory), self._cache_dtype), (*ids.shape, -1))
            for block in self._model.blocks
        ]

    def _admit(self, encoded: list[tf.Tensor], where: tf.Tensor) -> None:
        places = where[1] * self._source_room + tf.range(encoded[0].shape[1])
        for caches, values in zip(self._sources, encoded, strict=True):
            _write(caches, places, tf.gather(values, where[0]))

    def _step(self, by_row: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        model = self._model
        rows = tf.range(self.slots * self.beams)
        state = BeamState(by_row)
        positions = state.positions
        lengths = state.source_lengths

        def own(columns: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            offsets = columns - positions[:, None]
            bias = model.relative.at(offsets) if model.architecture.positions.relative else 0.0
            gains = tf.where(offsets[..., None] <= 0, bias, _UNSEEN)
            return tf.gather(state.beam_indices, columns, axis=1) * self.room + columns, gains

        def source(columns: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            gains = tf.where(columns < lengths[:: self.beams, None], 0.0, _UNSEEN)
            return tf.range(self.slots)[:, None] * self._source_room + columns, gains[..., None]

        def to_earlier(block: DecoderBlock, written: list[tf.Variable], inputs: Tensor) -> Tensor:
            inner = model.architecture.attention.width
            query, kv = tf.split(block.qkv(inputs), [inner, 2 * inner], 1)
            _write(written, rows * self.room + positions, kv)
            return block.out(self._attend(query, 1, written, own, positions + 1))

        def to_source(block: DecoderBlock, sources: list[tf.Variable], inputs: Tensor) -> Tensor:
            query = block.query(inputs)
            return block.cross_out(self._attend(query, self.beams, sources, source, lengths))

        hidden = model.embed(state.tokens, positions)
        for block, written, sources in zip(model.blocks, self._written, self._sources, strict=True):
            attentions = partial(to_earlier, block, written), partial(to_source, block, sources)
            hidden = block.attended(hidden, *attentions)
            hidden = block.feed_forward(hidden, None, block.dropout_sites())
        if model.architecture.norm.comes_first:
            hidden = model.norm(hidden)
        return self._likeliest(model.project(hidden))

    def _likeliest(self, logits: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        if self._candidates > 1:
            scores, ids = tf.math.top_k(logits, self._candidates)
            return ids, scores - tf.reduce_logsumexp(logits, 1, True) if self.beams > 1 else scores
        outputs = self._model.outputs
        best = tf.reduce_max(logits, 1, True)  # XLA's argmax is several times slower on a CPU
        ids = tf.where(logits == best, tf.range(outputs), outputs)
        return tf.reduce_min(ids, 1, True), best

    def _attend(
        self,
        query: tf.Tensor,
        sharing: int,
        caches: list[tf.Variable],
        chunk: Chunk,
        lengths: tf.Tensor,
    ) -> tf.Tensor:
        """A softmax that is summed a chunk at a time. `sharing` rows read the same tokens."""
        attention = self._model.architecture.attention
        if attention.is_scaled:
            query *= attention.scale
        query = tf.reshape(query, (-1, sharing, 1, *self._heads))

        def scores_and_values(columns: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            places, gains = chunk(columns)
            found = (tf.cast(tf.gather(cache, places), tf.float32) for cache in caches)
            shape = (-1, 1, columns.shape[0], *self._heads)
            keys, values = (tf.reshape(each, shape) for each in found)
            return tf.reduce_sum(query * keys, -1) + gains[:, None], values  # [n, sharing, C, H]

        if self._runtime.device == "GPU":
            room = caches[0].shape[0] // query.shape[0]
            scores, values = scores_and_values(tf.range(room))
            context = tf.reduce_sum(tf.nn.softmax(scores, 2)[..., None] * values, 2)
            return tf.reshape(context, (self.slots * self.beams, -1))

        def add(
            start: tf.Tensor, top: tf.Tensor, total: tf.Tensor, context: tf.Tensor
        ) -> tuple[tf.Tensor, ...]:
            """`top` is the highest score so far. `total` and `context` are relative to it."""
            scores, values = scores_and_values(start + tf.range(CHUNK))
            new_top = tf.maximum(top, tf.reduce_max(scores, 2))
            kept = tf.exp(top - new_top)
            weights = tf.exp(scores - new_top[:, :, None])
            # Spelled out, since XLA sums over a middle axis slowly on a CPU.
            pairs = zip(
                tf.unstack(weights[..., None], axis=2), tf.unstack(values, axis=2), strict=True
            )
            weighted = [weight * value for weight, value in pairs]
            context = tf.add_n([context * kept[..., None], *weighted])
            return start + CHUNK, new_top, total * kept + tf.reduce_sum(weights, 2), context

        longest = tf.reduce_max(lengths)
        zeros = tf.zeros_like(query[:, :, 0])
        first = (tf.constant(0), zeros[..., 0] + _UNSEEN, zeros[..., 0], zeros)
        _, _, total, context = tf.while_loop(lambda start, *_: start < longest, add, first)
        return tf.reshape(context / total[..., None], (self.slots * self.beams, -1))


def _write(caches: list[tf.Variable], places: tf.Tensor, kv: tf.Tensor) -> None:
    for cache, values in zip(caches, tf.split(kv, 2, 1), strict=True):
        cache.scatter_nd_update(places[:, None], tf.cast(values, cache.dtype))
