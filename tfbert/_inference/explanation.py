"""Each word's share in a decision: how far the evidence for it falls without that word.

This needs no gradients, so it holds for every family and precision. It costs a run of the model
for each word. A long text is therefore tried in stretches first, and only the heaviest of those
word by word.
"""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa

from tfbert._base.console import counter
from tfbert._base.errors import TfbertError
from tfbert._base.options import option
from tfbert._contracts.labels import Labels, Record
from tfbert._contracts.preprocessor import Preprocessor, Where
from tfbert._contracts.task import Task
from tfbert._data.batching.huge_texts import Shortener
from tfbert._data.batching.words import spelled_out
from tfbert._data.columns.examples import Texts, lacks_text, objects
from tfbert._data.readers.table import TEXT, is_list
from tfbert._inference.answerer import Answerer
from tfbert._inference.loaded_model import Predict
from tfbert._inference.null_records import nulled, shape_of
from tfbert._reports.mistake_sections import Scored, WeightedSpan

if TYPE_CHECKING:
    from tfbert._engine.prediction.predictor import Predictor

_MOST_TRIED_SINGLY = 64  # words
_STRETCHES = 32  # of a longer text
_MOST_REFINED = 64  # words of its heaviest stretches
_ROWS_AT_ONCE = 64
_TRIALS_AT_ONCE = 1024

WordWeights = list[list[WeightedSpan]]  # for each of a row's texts
OutputsOf = Callable[[Texts], np.ndarray]


class _WordSpan(NamedTuple):
    text: int  # which of the row's
    start: int
    end: int


@dataclass
class _Row:
    texts: list[str]  # as far as the model reads them
    words: list[_WordSpan]
    output: np.ndarray
    weights: np.ndarray

    def without(self, places: np.ndarray) -> list[str]:
        """A word takes the spaces before it along, so that its neighbours keep their tokens."""
        texts = list(self.texts)
        for word in (self.words[place] for place in places[::-1]):
            text = texts[word.text]
            before = text[: word.start]
            after = text[word.end :]
            is_glued = after[:1].isalnum()  # to the next word, which then needs those spaces
            texts[word.text] = (before if is_glued else before.rstrip()) + after
        return texts


def most_runs(texts: Sequence[str]) -> int:
    """Return a bound on the runs that explaining takes, without finding the words."""
    return min(sum(map(len, texts)), _STRETCHES + _MOST_REFINED)


def word_weights(
    texts: Texts,
    outputs: np.ndarray,
    labels: Labels,
    preprocessor: Preprocessor,
    outputs_of: OutputsOf,
) -> list[WordWeights]:
    """Return weights whose sizes sum to 1 in each row. Words that are cut off are left out."""
    rows = []
    for cells, output in zip(_read_parts(texts, preprocessor), outputs, strict=True):
        words = [
            _WordSpan(i, *span) for i, text in enumerate(cells) for span in spelled_out(text)[1]
        ]
        rows.append(_Row(cells, words, output, np.zeros(len(words))))
    stretches = [_stretches(len(row.words)) for row in rows]
    _weigh(rows, stretches, labels, outputs_of)
    heaviest = [_in_heaviest(row, own) for row, own in zip(rows, stretches, strict=True)]
    _weigh(rows, heaviest, labels, outputs_of)
    return [_shares(row) for row in rows]


def _read_parts(texts: Texts, preprocessor: Preprocessor) -> list[list[str]]:
    """Drop what truncation drops, which would otherwise move in for each word that is left out."""
    rows = [list(row) for row in zip(*(column.to_pylist() for column in texts), strict=True)]
    tokenizer = preprocessor.checkpoint.tokenizer
    if preprocessor.long_texts != "head" or tokenizer.truncation_side != "right":
        return rows
    prefix = preprocessor.prefix or ""
    shortener = Shortener(preprocessor.tokenizer, None)
    for number in np.flatnonzero(preprocessor.tokens(texts).truncated):
        row = [shortener.cut(text) for text in rows[number]]
        if tokenizer.is_fast:
            encoding = preprocessor.tokenizer.encode(prefix + row[0], *row[1:])
            ends = {
                text: end
                for text, (_, end) in zip(encoding.sequence_ids, encoding.offsets, strict=True)
            }
            ends[0] = max(0, ends.get(0, 0) - len(prefix))
            row = [text[: ends.get(place, 0)] for place, text in enumerate(row)]
        rows[number] = row
    return rows


def _stretches(words: int) -> list[np.ndarray]:
    count = words if words <= _MOST_TRIED_SINGLY else _STRETCHES
    return np.array_split(np.arange(words), count) if words else []


def _in_heaviest(row: _Row, stretches: list[np.ndarray]) -> list[np.ndarray]:
    """Return the single words of the stretches that deserve a closer look."""
    several = [stretch for stretch in stretches if len(stretch) > 1]
    several.sort(key=lambda stretch: -abs(row.weights[stretch].sum()))
    totals = np.cumsum([len(stretch) for stretch in several])
    chosen = several[: np.searchsorted(totals, _MOST_REFINED, "right")]
    return [stretch[place : place + 1] for stretch in chosen for place in range(len(stretch))]


def _weigh(
    rows: list[_Row], stretches: list[list[np.ndarray]], labels: Labels, outputs_of: OutputsOf
) -> None:
    """Give each stretch's words equal parts of the evidence that is lost without them."""
    trials = [(row, stretch) for row, own in zip(rows, stretches, strict=True) for stretch in own]
    for start in range(0, len(trials), _TRIALS_AT_ONCE):
        some = trials[start : start + _TRIALS_AT_ONCE]
        columns = zip(*(row.without(stretch) for row, stretch in some), strict=True)
        outputs = outputs_of(tuple(pa.chunked_array([column], TEXT) for column in columns))
        for (row, stretch), output in zip(some, outputs, strict=True):
            whole, less = labels.evidence(np.stack([row.output, output]), decided=row.output)
            row.weights[stretch] = (whole - less) / len(stretch)


def _shares(row: _Row) -> WordWeights:
    shares = row.weights / (np.abs(row.weights).sum() or 1)
    by_text: WordWeights = [[] for _ in row.texts]
    for word, share in zip(row.words, shares.tolist(), strict=True):
        by_text[word.text].append(WeightedSpan(word.start, word.end, share))
    return by_text


class _Explained(NamedTuple):
    output: np.ndarray
    weights: WordWeights


class Explainer(Answerer):
    """Adds `words` to another answerer's records, and for a pair `words_pair` too."""

    def __init__(self, plain: Answerer) -> None:
        if not plain.task.labels.has_evidence:
            raise TfbertError(
                f"{option('explain', True)} is for classification, multilabel and regression to "
                "one number. Remove it."
            )
        super().__init__(plain.model, plain.task)
        self.runs = plain.runs
        self.takes_pairs = plain.takes_pairs
        self._plain = plain

    def check(self, texts: Texts, where: Where) -> int:
        if is_list(texts[0]):
            raise TfbertError(f"token ids have no words. Remove {option('explain', True)}.")
        return self._plain.check(texts, where)

    def cost(self, texts: Sequence[str]) -> int:
        return self.runs * (1 + most_runs(texts))

    def outputs(self, texts: Texts, predict: Predict) -> np.ndarray:
        outputs = self._plain.outputs(texts, predict)
        model = self.model
        weights = []
        # A server's batches are small, and print nothing.
        is_long = len(outputs) > _ROWS_AT_ONCE
        with (
            counter("Explaining", len(outputs))
            if is_long
            else nullcontext(lambda rows: None) as advance
        ):
            for start in range(0, len(outputs), _ROWS_AT_ONCE):
                some = slice(start, start + _ROWS_AT_ONCE)
                weights += word_weights(
                    tuple(column[some] for column in texts),
                    outputs[some],
                    self.task.labels,
                    model.preprocessor,
                    lambda tried: self._plain.outputs(tried, model.predictor.outputs),
                )
                advance(len(outputs[some]))
        return objects([_Explained(*each) for each in zip(outputs, weights, strict=True)])

    def records(self, outputs: np.ndarray, texts: Texts) -> list[Record]:
        records = self._plain.records(np.stack([each.output for each in outputs]), texts)
        rows = zip(*(column.to_pylist() for column in texts), strict=True)
        explained = []
        for record, found, row in zip(records, outputs, rows, strict=True):
            by_text = zip(("words", "words_pair"), row, found.weights, strict=False)
            words = {name: _as_entries(text, weights) for name, text, weights in by_text}
            explained.append(shape_of(record) | words)
        return nulled(explained, lacks_text(texts))


def _as_entries(text: str, weights: list[WeightedSpan]) -> list[Record]:
    return [
        {"start": start, "end": end, "text": text[start:end], "weight": weight}
        for start, end, weight in weights
    ]


def with_highlights(
    scored: Scored, task: Task, preprocessor: Preprocessor, predictor: "Predictor", tokens: int
) -> Scored:
    """Let a report explain its worst rows, as far as so many tokens of work go."""
    split = scored.split
    if not task.labels.has_evidence or is_list(split.source[0]):
        return scored

    def explain(examples: np.ndarray) -> dict[int, WordWeights]:
        lengths = split.tokens.lengths[examples]
        work = lengths * np.minimum(lengths, _STRETCHES + _MOST_REFINED)
        fits = work <= tokens
        examples = examples[fits][np.cumsum(work[fits]) <= tokens]
        if not len(examples):
            return {}

        def outputs_of(texts: Texts) -> np.ndarray:
            return predictor.outputs(preprocessor.tokens(texts))

        texts = tuple(column.take(split.rows[examples]) for column in split.source)
        weights = word_weights(texts, outputs_of(texts), task.labels, preprocessor, outputs_of)
        return dict(zip(examples.tolist(), weights, strict=True))

    return replace(scored, explain=explain)
