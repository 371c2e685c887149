"""What a task's `serving.py` is given, to turn strings into a SavedModel's results."""

from collections.abc import Callable
from dataclasses import dataclass

from tfbert._contracts.preprocessor import Preprocessor
from tfbert._engine import tf
from tfbert._in_graph.strings import valid_utf8
from tfbert._in_graph.tokenizer import GraphTokenizer
from tfbert._models import Tensors
from tfbert._models.network import Network

Strings = tuple[tf.Tensor, ...]  # a vector of texts, or two for pairs


@dataclass(frozen=True)
class ServedModel:
    preprocessor: Preprocessor
    tokenizer: GraphTokenizer
    network: Network
    tokenize: Callable[[Strings], Tensors]  # to padded inputs, with the prefix and truncation
    logits: Callable[[Tensors], tf.Tensor]  # from padded inputs


def padded(values: tf.Tensor, rows: tf.Tensor, texts: tf.Tensor, filler: object) -> tf.Tensor:
    """Return a row for each of `texts`. `rows` says, in rising order, whose each value is."""
    ragged = tf.RaggedTensor.from_value_rowids(values, rows, tf.size(texts, rows.dtype))
    return ragged.to_tensor(filler)


def substrings(texts: tf.Tensor, starts: tf.Tensor, ends: tf.Tensor) -> tf.Tensor:
    """Return `text[start:end]` for each of a vector of texts."""
    return tf.strings.substr(valid_utf8(texts), starts, ends - starts, "UTF8_CHAR")
