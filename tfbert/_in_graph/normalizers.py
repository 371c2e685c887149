"""From a vector of texts to their normal forms."""

from collections.abc import Mapping
from typing import Any

from tfbert._engine import tf
from tfbert._in_graph import characters
from tfbert._in_graph.steps import TokenizerStep
from tfbert._in_graph.strings import CUT, characters_of, cut, table, with_cuts


class _Replacing(tf.Module):
    def __init__(self, replacements: Mapping[Any, Any]) -> None:
        self.replacements = table(replacements, CUT)

    def by_character(self, texts: tf.Tensor) -> tf.Tensor:
        old = characters_of(texts)
        new = self.replacements.lookup(old.values)
        return tf.strings.reduce_join(old.with_values(tf.where(new == CUT, old.values, new)), 1)


class _EachCharacter(_Replacing):
    def __init__(self, step: TokenizerStep) -> None:
        options = {name: value for name, value in step.items() if name != "type"}
        changed = characters.changed_characters(step["type"], **options)
        replaced = {old: new for old, new in changed.items() if new}
        super().__init__(replaced or {"a": "a"})  # a table cannot be empty
        self.dropped = characters.as_class(old for old, new in changed.items() if not new)

    def __call__(self, texts: tf.Tensor) -> tf.Tensor:
        if self.dropped:
            texts = tf.strings.regex_replace(texts, f"[{self.dropped}]", "")
        return self.by_character(texts)


class _Precompiled(_Replacing):
    """A short grapheme that starts with a key is replaced whole."""

    def __init__(self, step: TokenizerStep) -> None:
        super().__init__(characters.replacements(step["precompiled_charsmap"]))

    def __call__(self, texts: tf.Tensor) -> tf.Tensor:
        graphemes = cut(with_cuts(texts, characters.grapheme(), rb"\0|"))
        distinct, places = tf.unique(graphemes.values)
        result = self.by_character(distinct)
        is_short = tf.strings.length(distinct) <= characters.SHORT_GRAPHEME
        for size in range(1, characters.SHORT_GRAPHEME + 1):
            whole = self.replacements.lookup(tf.strings.substr(distinct, 0, size))
            result = tf.where(is_short & (whole != CUT), whole, result)
        return tf.strings.reduce_join(graphemes.with_values(tf.gather(result, places)), 1)


class _Composed(tf.Module):
    def __call__(self, texts: tf.Tensor) -> tf.Tensor:
        import tensorflow_text

        return tensorflow_text.normalize_utf8(texts, "NFC")


class _Substitution(tf.Module):
    def __init__(self, pattern: str, replacement: str) -> None:
        self.pattern = pattern.replace(r"\s", f"[{characters.whitespace()}]")
        self.replacement = replacement

    def __call__(self, texts: tf.Tensor) -> tf.Tensor:
        return tf.strings.regex_replace(texts, self.pattern, self.replacement)


def normalizer(step: TokenizerStep) -> tf.Module:
    if step["type"] == "NFC":
        return _Composed()
    if step["type"] == "Replace":
        pattern = step["pattern"].get("Regex") or characters.as_literal(step["pattern"]["String"])
        return _Substitution(pattern, step["content"])
    if step["type"] == "Strip":
        ends = {"strip_left": r"^\s+", "strip_right": r"\s+$"}
        return _Substitution("|".join(ends[side] for side in ends if step[side]) or "^", "")
    return (_Precompiled if step["type"] == "Precompiled" else _EachCharacter)(step)
