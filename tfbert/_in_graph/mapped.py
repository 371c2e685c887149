"""`tfbert.Tokenizer` on the tensors of a graph, as in `Dataset.map`."""

from typing import Any

import tensorflow as tf

from tfbert._base.errors import TfbertError
from tfbert._checkpoints.tokenizer import CheckpointTokenizer
from tfbert._in_graph.steps import require_graph_form
from tfbert._in_graph.tokenizer import GraphTokenizer


def are_in_a_graph(texts: Any) -> bool:
    return any(map(tf.is_symbolic_tensor, texts if isinstance(texts, list | tuple) else [texts]))


class MappedTokenizer:
    def __init__(self, tokenizer: CheckpointTokenizer, max_length: int) -> None:
        require_graph_form(tokenizer)
        self._gives_segments = tokenizer.gives_segments
        # Its tables must outlive the graph that first calls it.
        with tf.init_scope(), tf.device("/CPU:0"):
            self._tokenizer = GraphTokenizer(tokenizer, max_length)

    @tf.autograph.experimental.do_not_convert
    def __call__(self, texts: Any, length: int | None) -> dict[str, tf.Tensor]:
        """`texts` is a string or a vector of them, or two of those for pairs."""
        columns = list(texts) if isinstance(texts, list | tuple) else [texts]
        if len(columns) > 2 or any(
            own.dtype != tf.string or own.shape.rank not in (0, 1) for own in columns
        ):
            raise TfbertError("in a graph, give a string or a vector of them, or a tuple of two.")
        inputs = self._tokenizer(*(tf.reshape(column, [-1]) for column in columns))
        if not self._gives_segments:
            inputs["segment_ids"] = tf.zeros_like(inputs["segment_ids"])
        if length is not None:
            inputs = self._padded_to(length, inputs)
        is_single = columns[0].shape.rank == 0
        return {name: own[0] for name, own in inputs.items()} if is_single else inputs

    def _padded_to(self, length: int, inputs: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        spare = length - tf.shape(inputs["token_ids"])[1]
        message = "a text has more tokens than length. Raise that, or lower max_length."
        with tf.control_dependencies([tf.debugging.Assert(spare >= 0, [message])]):
            fillers = {"token_ids": self._tokenizer.pad_id}
            padded = {
                name: tf.pad(own, [[0, 0], [0, spare]], constant_values=fillers.get(name, 0))
                for name, own in inputs.items()
            }
        return {name: tf.ensure_shape(own, [None, length]) for name, own in padded.items()}
