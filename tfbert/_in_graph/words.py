"""From a vector of normalized texts to each one's words."""

from tfbert._engine import tf
from tfbert._in_graph import characters
from tfbert._in_graph.steps import TokenizerStep
from tfbert._in_graph.strings import cut, with_cuts


def split_words(texts: tf.Tensor, steps: list[TokenizerStep]) -> tf.RaggedTensor:
    words = cut(texts)
    for step in steps:
        parts = cut(_SPLITTERS[step["type"]](words.values, step))
        words = words.with_values(parts).merge_dims(1, 2)
    return words


def _whitespace(texts: tf.Tensor, step: TokenizerStep) -> tf.Tensor:
    return with_cuts(texts, f"[{characters.whitespace()}]+", b"|")


def _bert(texts: tf.Tensor, step: TokenizerStep) -> tf.Tensor:
    return with_cuts(_whitespace(texts, step), f"[{characters.punctuation()}]", rb"|\0|")


def _metaspace(texts: tf.Tensor, step: TokenizerStep) -> tf.Tensor:
    space = step["replacement"]
    texts = tf.strings.regex_replace(texts, " ", space)
    if step["prepend_scheme"] == "always":
        texts = _starting_with(space, texts)
    return with_cuts(texts, characters.as_literal(space), rb"|\0")


def _byte_level(texts: tf.Tensor, step: TokenizerStep) -> tf.Tensor:
    space = characters.whitespace()
    letter = characters.class_of(r"\p{L}+")
    number = characters.class_of(r"\p{N}+")
    if step["add_prefix_space"]:
        texts = _starting_with(" ", texts)
    # GPT-2's pattern looks ahead to leave a run's last space to the next word. RE2 cannot.
    texts = with_cuts(texts, f"[{space}][^{space}]", rb"|\0")
    runs = f" ?[{letter}]+| ?[{number}]+| ?[^{space}{letter}{number}]+|[{space}]+"
    return with_cuts(texts, f"'(?:s|t|re|ve|m|ll|d)|{runs}", rb"\0|")


def _starting_with(space: str, texts: tf.Tensor) -> tf.Tensor:
    return tf.where(tf.strings.substr(texts, 0, len(space.encode())) == space, texts, space + texts)


_SPLITTERS = {
    "BertPreTokenizer": _bert,
    "WhitespaceSplit": _whitespace,
    "Metaspace": _metaspace,
    "ByteLevel": _byte_level,
}
