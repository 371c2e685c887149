"""From texts, or pairs of them, to the model's padded inputs."""

from itertools import groupby
from typing import NamedTuple

import numpy as np
from tokenizers import Encoding

from tfbert._checkpoints.tokenizer import CheckpointTokenizer
from tfbert._engine import tf
from tfbert._in_graph import characters
from tfbert._in_graph.byte_pairs import BytePairs
from tfbert._in_graph.normalizers import normalizer
from tfbert._in_graph.offsets import Offsets, Spelled, offsets_in
from tfbert._in_graph.pieces import Unigram, WordPiece
from tfbert._in_graph.steps import TokenizerStep, TokenizerSteps
from tfbert._in_graph.strings import CUT, table, valid_utf8, with_cuts
from tfbert._in_graph.words import split_words

_MODELS: dict[str, type[tf.Module]] = {"WordPiece": WordPiece, "Unigram": Unigram, "BPE": BytePairs}
_TEXT = -1  # in place of an id, for a piece that is still to be tokenized


class _AddedTokens(tf.Module):
    """Cuts tokens such as [MASK] out of the pieces that are text."""

    def __init__(self, tokens: dict[str, TokenizerStep]) -> None:
        self.ids = table({spelled: token["id"] for spelled, token in tokens.items()}, _TEXT)
        self.spaces = f"[{characters.whitespace()}]*"
        longest_first = sorted(tokens, key=len, reverse=True)
        self.pattern = "|".join(self._pattern_of(text, tokens[text]) for text in longest_first)

    def _pattern_of(self, spelled: str, token: TokenizerStep) -> str:
        before = self.spaces if token["lstrip"] else ""
        after = self.spaces if token["rstrip"] else ""
        return before + characters.as_literal(spelled) + after

    def __call__(
        self, pieces: tf.RaggedTensor, ids: tf.Tensor
    ) -> tuple[tf.RaggedTensor, tf.Tensor]:
        marked = with_cuts(pieces.values, self.pattern, rb"|\0|")
        parts = tf.strings.split(tf.where(ids == _TEXT, marked, pieces.values), CUT)
        texts = parts.values
        piece_of_part = parts.value_rowids()
        first_part = tf.gather(parts.row_starts(), piece_of_part)
        place_in_piece = tf.range(tf.size(texts, tf.int64)) - first_part
        is_token = place_in_piece % 2 == 1  # the split alternates text and added tokens
        bare = tf.strings.regex_replace(texts, f"^{self.spaces}|{self.spaces}$", "")
        found = self.ids.lookup(texts)
        found = tf.where(found == _TEXT, self.ids.lookup(bare), found)
        ids = tf.where(is_token, found, tf.gather(ids, piece_of_part))
        return pieces.with_values(parts).merge_dims(1, 2), ids


class GraphTokens(NamedTuple):
    """The tokens of whole texts, without special ones."""

    ids: tf.RaggedTensor
    offsets: Offsets


class GraphTokenizer(tf.Module):
    def __init__(self, tokenizer: CheckpointTokenizer, max_length: int) -> None:
        steps = TokenizerSteps.of(tokenizer)
        original = tokenizer.cut_at(None)
        normal = original.normalizer.normalize_str if original.normalizer else str
        raw = {t["content"]: t for t in steps.added if not t["normalized"]}
        normalized = {normal(t["content"]): t for t in steps.added if t["normalized"]}
        self.raw_tokens = _AddedTokens(raw) if raw else None
        self.normalized_tokens = _AddedTokens(normalized) if normalized else None
        self.normalizers = [normalizer(step) for step in steps.normalizers]
        self.splitters = steps.splitters
        self.model = _MODELS[steps.model["type"]](steps.model)
        self.reads_bytes = steps.model["type"] == "BPE"
        self.max_length = max_length
        self.pad_id = tokenizer.pad_id or 0
        self.keeps_start = tokenizer.truncation_side == "right"
        self.templates = _template(original.encode("a")), _template(original.encode("a", "a"))

    def __call__(self, *columns: tf.Tensor) -> dict[str, tf.Tensor]:
        rows = tf.size(columns[0])
        ids = self.ids(tf.concat(columns, 0))
        texts = [ids[:rows], ids[rows:]][: len(columns)]
        return self.framed(*self._truncated(texts, self.room(len(columns))))

    def room(self, texts: int) -> int:
        """Return how many tokens one text or two may have, beside the special ones."""
        return self.max_length - len(self.templates[texts - 1]) + texts

    def specials_before(self, texts: int) -> int:
        """Return how many special tokens come before the last of one text or two."""
        return [text for text, *_ in self.templates[texts - 1]].index(texts - 1) - (texts - 1)

    def framed(self, *texts: tf.RaggedTensor) -> dict[str, tf.Tensor]:
        """Return padded inputs, with the special tokens around one text's ids or between two."""
        template = self.templates[len(texts) - 1]
        rows = texts[0].nrows()
        parts = [
            tf.RaggedTensor.from_tensor(tf.fill([rows, 1], token)) if text is None else texts[text]
            for text, token, _ in template
        ]
        segments = [tf.ones_like(p) * entry[2] for p, entry in zip(parts, template, strict=True)]
        ids = tf.concat(parts, 1)
        shape = tf.maximum(ids.bounding_shape(), [0, 1])  # the model needs a first token's place
        return {
            "token_ids": ids.to_tensor(self.pad_id, shape=shape),
            "padding_mask": tf.ones_like(ids).to_tensor(shape=shape),
            "segment_ids": tf.concat(segments, 1).to_tensor(shape=shape),
        }

    def ids(self, texts: tf.Tensor) -> tf.RaggedTensor:
        return self._tokens(valid_utf8(texts))[0]

    def with_offsets(self, texts: tf.Tensor) -> GraphTokens:
        texts = valid_utf8(texts)
        ids, spelled = self._tokens(texts)
        offsets = offsets_in(texts, spelled, self._normalized)
        kinds = [step["type"] for step in self.splitters]
        if "Metaspace" in kinds:
            # A mark that stands for no space lies at the first character of the word after it.
            is_added = ~offsets.is_visible & ((offsets.starts == 0) | ("WhitespaceSplit" in kinds))
            ends = tf.where(is_added, offsets.starts + 1, offsets.ends)
            offsets = offsets._replace(ends=ends)
        return GraphTokens(ids, offsets)

    def _normalized(self, texts: tf.Tensor) -> tf.Tensor:
        for normalize in self.normalizers:
            texts = normalize(texts)
        return texts

    def _tokens(self, texts: tf.Tensor) -> tuple[tf.RaggedTensor, Spelled]:
        pieces = tf.RaggedTensor.from_row_splits(texts, tf.range(tf.size(texts, tf.int64) + 1))
        whole = tf.fill(tf.shape(texts), _TEXT)
        if self.raw_tokens:
            pieces, whole = self.raw_tokens(pieces, whole)
        pieces = pieces.with_values(self._normalized(pieces.values))
        if self.normalized_tokens:
            pieces, whole = self.normalized_tokens(pieces, whole)
        words = split_words(tf.where(whole == _TEXT, pieces.values, ""), self.splitters)
        distinct, places = tf.unique(words.values)
        found = self.model(distinct)
        of_distinct = found.ids.with_row_splits_dtype(tf.int64)

        def by_text(of_added: tf.Tensor, of_words: tf.RaggedTensor) -> tf.RaggedTensor:
            """A piece is an added token, or else words."""
            added = tf.ragged.boolean_mask(of_added[:, None], (whole != _TEXT)[:, None])
            return pieces.with_values(tf.concat([added, of_words], 1)).merge_dims(1, 2)

        def by_piece(values: tf.Tensor) -> tf.RaggedTensor:
            by_word = tf.gather(of_distinct.with_values(values), places)
            return words.with_values(by_word).merge_dims(1, 2)

        added_sizes = tf.strings.length(pieces.values, "BYTE" if self.reads_bytes else "UTF8_CHAR")
        sizes = by_text(added_sizes, by_piece(found.sizes))
        spelled = Spelled(by_text(pieces.values, words).values, sizes, self.reads_bytes)
        return by_text(whole, by_piece(of_distinct.values)), spelled

    def _truncated(self, texts: list[tf.RaggedTensor], room: int) -> list[tf.RaggedTensor]:
        """The shorter text of a pair keeps up to half of the room, and the longer has the rest."""
        lengths = [text.row_lengths() for text in texts]
        kept = [tf.minimum(lengths[0], room)]
        if len(texts) == 2:
            shorter = tf.minimum(tf.minimum(*lengths), room // 2)
            first = tf.where(lengths[0] > lengths[1], room - shorter, shorter)
            kept = [tf.minimum(lengths[0], first), tf.minimum(lengths[1], room - first)]
        results = []
        for text, length, count in zip(texts, lengths, kept, strict=True):
            starts = text.row_starts() + (0 if self.keeps_start else length - count)
            results.append(tf.gather(text.values, tf.ragged.range(starts, starts + count)))
        return results


def _template(encoding: Encoding) -> np.ndarray:
    """For each special token or text in an input: which text it is, its id, and its segment."""
    entries = zip(encoding.sequence_ids, encoding.ids, encoding.type_ids, strict=True)
    template: list[tuple[int | None, int, int]] = []
    for text, run in groupby(entries, lambda entry: entry[0]):
        template += list(run)[: None if text is None else 1]
    return np.array(template, object)  # an array, which tf.Module leaves alone
