"""A context in overlapping windows, each of which follows the whole question."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from tokenizers import Encoding

from tfbert._base.console import progress
from tfbert._checkpoints.checkpoint import Checkpoint
from tfbert._contracts.preprocessor import Preprocessor
from tfbert._data.batching.batch import Batch, Step, assemble, laid_out
from tfbert._data.batching.tokenized_split import TokenizedSplit
from tfbert._data.batching.tokens import Tokens, chunks
from tfbert._data.columns.examples import Examples, Texts

# The columns of the offset mapping: a token's first character in the context, the one after its
# last, and whether the answer starts or ends at it.
FIRST, AFTER, ANSWER_POSITION = range(3)
OUTSIDE = -1  # the characters of a token that is not of the context
STARTS_ANSWER = 1
ENDS_ANSWER = 2
_USUAL_LENGTH = 384  # as in BERT's paper, with a third of it as the overlap
_TRAINED_WITHOUT_ANSWERS = re.compile(r"(?i)squad[-_]?v?2")


class _ContextWindows(NamedTuple):
    ids: np.ndarray
    offsets: np.ndarray
    first_length: int
    is_question_cut: bool


class AnswerSplit(TokenizedSplit):
    def _inputs_and_targets(self, step: Step) -> tuple[Batch, np.ndarray]:
        assert self.token_targets
        return assemble(self.tokens, step), laid_out(self.token_targets, step, 0)


@dataclass(frozen=True)
class QuestionPreprocessor(Preprocessor):
    fixed_long_texts = "windows"
    takes_prefix = False
    max_answer_length: int = 30
    allow_no_answer: bool = False

    @classmethod
    def choose(
        cls, checkpoint: Checkpoint, task: str, asked: Mapping[str, Any], pairs: bool
    ) -> Self:
        checkpoint.tokenizer.require_fast(
            "an answer is found by its tokens' offsets", "Choose another model"
        )
        asked = dict(asked)
        most = checkpoint.architecture.positions.most_tokens
        asked.setdefault("max_length", min(most, _USUAL_LENGTH))
        asked.setdefault("overlap", asked["max_length"] // 3)
        # A published model says so only in its name.
        asked.setdefault(
            "allow_no_answer", bool(_TRAINED_WITHOUT_ANSWERS.search(checkpoint.source))
        )
        return super().choose(checkpoint, task, asked, pairs=True)

    def require_fit(self, pairs: bool) -> None:
        self.checkpoint.max_length(self.max_length, pairs=True)

    def tokens(self, texts: Texts, use_cache: bool = False) -> Tokens:
        found: list[_ContextWindows] = []
        with progress("Tokenizing", len(texts[0])) as update:
            for questions, contexts in chunks(texts):
                pairs = list(zip(questions.to_pylist(), contexts.to_pylist(), strict=True))
                encodings = zip(self.tokenizer.encode_batch(pairs), pairs, strict=True)
                found += [self._windows(encoding, context) for encoding, (_, context) in encodings]
                update(len(found), "questions")
        lengths = np.array([len(each.ids) for each in found], np.int32)
        return replace(
            Tokens.end_to_end(np.concatenate([each.ids for each in found]), lengths),
            first_lengths=np.array([each.first_length for each in found], np.int32),
            truncated=np.array([each.is_question_cut for each in found]),
            window=self.max_length if lengths.max() > self.max_length else 0,
            offset_mapping=np.concatenate([each.offsets for each in found]),
        )

    def _windows(self, encoding: Encoding, context: str) -> _ContextWindows:
        """Return the tokenizer's overflowing windows, end to end."""
        overlap = self.overlap or 0
        texts = np.array([OUTSIDE if text is None else text for text in encoding.sequence_ids])
        question = np.flatnonzero(texts == 0)
        inside = np.flatnonzero(texts == 1)
        room = self.max_length - int((texts == OUTSIDE).sum())
        # A long question must leave the windows room to advance.
        kept = len(question)
        if len(question) + len(inside) > room:
            kept = min(kept, max(room - len(inside), (room - overlap) // 2))
        room -= kept
        frame = np.setdiff1d(np.flatnonzero(texts != 1), question[kept:])
        before = frame[frame < inside[0]] if inside.size else frame
        after = frame[len(before) :]
        starts = range(0, max(1, len(inside) - overlap), max(1, room - overlap))
        windows = (
            [inside[start : start + room] for start in starts] if len(inside) > room else [inside]
        )
        places = np.concatenate([part for own in windows for part in (before, own, after)])

        offsets = np.full((len(texts), 3), OUTSIDE, np.int32)
        offsets[:, ANSWER_POSITION] = 0
        offsets[inside, :ANSWER_POSITION] = _without_spaces(
            np.array(encoding.offsets)[inside], context
        )
        segments = np.array(encoding.type_ids)
        first_length = int((segments[frame] == 0).sum()) if segments.any() else self.max_length
        ids = np.array(encoding.ids, np.int32)
        return _ContextWindows(ids[places], offsets[places], first_length, kept < len(question))

    def _split(
        self, examples: Examples, tokens: Tokens, targets: np.ndarray, use_cache: bool
    ) -> TokenizedSplit:
        assert tokens.offset_mapping is not None
        for start, length, answers in zip(tokens.starts, tokens.lengths, targets, strict=True):
            own = tokens.offset_mapping[start : start + length]
            for first in range(0, length, self.max_length):
                _set_answer_positions(own[first : first + self.max_length], answers["span"])
        answer_positions = replace(
            tokens, ids=np.ascontiguousarray(tokens.offset_mapping[:, ANSWER_POSITION])
        )
        return AnswerSplit(
            tokens, targets, examples.texts, np.arange(len(examples)), answer_positions
        )


def _without_spaces(offsets: np.ndarray, context: str) -> np.ndarray:
    """SentencePiece's tokens begin with the space before their word."""
    is_space = np.strings.isspace(np.array([context + "."]).view("U1"))
    has_space = is_space[offsets[:, FIRST]] & (offsets[:, FIRST] < offsets[:, AFTER])
    offsets[has_space, FIRST] += 1
    return offsets


def _set_answer_positions(window: np.ndarray, span: list[int] | None) -> None:
    """As in transformers' examples, a window without the whole answer points to its first token."""
    inside = np.flatnonzero(window[:, FIRST] != OUTSIDE)
    start = 0
    end = 0
    if span and inside.size:
        from_start = inside[window[inside, FIRST] <= span[0]]
        to_end = inside[window[inside, AFTER] >= span[1]]
        if from_start.size and to_end.size:
            start = from_start[-1]
            end = to_end[0]
    window[start, ANSWER_POSITION] |= STARTS_ANSWER
    window[end, ANSWER_POSITION] |= ENDS_ANSWER
