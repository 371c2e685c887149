"""A tag for each word, and the entities that the tags spell.

A target is a tuple of outputs, one for each word. An example's logits are [words, tags].
"""

import warnings
from collections.abc import Sequence
from itertools import chain
from typing import Any, Self

import numpy as np
import pyarrow.compute as pc

from tfbert._base.console import warn
from tfbert._base.errors import TfbertError, listing
from tfbert._data.batching.words import spelled_out
from tfbert._data.columns.examples import Examples, LabelColumn, Texts, objects, select_examples
from tfbert._data.readers.conll import TAG
from tfbert._data.readers.table import Table
from tfbert._tasks.base import Names, Task
from tfbert._tasks.labels import locate, unknown
from tfbert._tasks.tagged_words import (
    as_lists,
    holds_lists,
    holds_tagged_words,
    named_words,
    with_words_and_tags,
)


class Tagging(Task):
    name, head = "tagging", "token"
    problem_type = "token_classification"
    metrics = ("entity_f1", "entity_precision", "entity_recall", "word_accuracy")

    @classmethod
    def claims(cls, table: Table, text: Names, label: Names) -> bool:
        return "CoNLL" in table.how or holds_tagged_words(table, text, label)

    @classmethod
    def select(cls, table: Table, text: Names, label: Names) -> Examples:
        table, words, tags = with_words_and_tags(table, text, label)
        text, label = (table.name_of(words),), (table.name_of(tags),)
        examples = select_examples(table, text, label, cls.holds_lists, cls.cells)
        column, counts = examples.labels[0], pc.list_value_length(examples.texts[0]).to_numpy()
        given = np.array([len(value or ()) for value in column.values])[column.codes]
        if (wrong := np.flatnonzero(counts != given)).size:
            raise TfbertError(
                f"{examples.where(at := wrong[0])}: there are {counts[at]} words and {given[at]} "
                "tags. Give each word one tag."
            )
        return examples

    @classmethod
    def text_names(cls, table: Table) -> Names:
        return named_words(table)

    @classmethod
    def input_warnings(cls, table: Table, columns: list[int]) -> list[str]:
        cells = [cell for cell in table.sample(columns[0]) if isinstance(cell, str)]
        if len(cells) < 20 or any(len(spelled_out(cell)[1]) > 3 for cell in cells):
            return []
        return [
            f"{table.source} seems to have a word in each row, and each row is tagged by itself. "
            "Give a sentence in each row, or a CoNLL file."
        ]

    @classmethod
    def cells(cls, table: Table, columns: list[int]) -> Texts:
        if len(columns) > 1:
            raise TfbertError("tagging reads single texts. Give --text one column.")
        if holds_lists(table, columns[0]):
            return (as_lists(table, columns[0]),)
        return (table.strings(columns[0]),)

    @classmethod
    def holds_lists(cls, column: LabelColumn) -> bool:
        return True

    @classmethod
    def learn(cls, examples: Examples, names: tuple[str, ...]) -> Self:
        if names:
            return cls(names, numbered=True)
        found = set(chain.from_iterable(examples.labels[0].values))
        if len(found) < 2:
            raise TfbertError(
                f"every word of {examples.table.source} has the tag {listing(found)}. Give text "
                "with entities in it, or another --label."
            )
        if all(tag.isdecimal() for tag in found):
            warn("the tags are numbers, so each word is an entity. Name them with --label-names.")
            return cls(tuple(sorted(found, key=int)))
        strays = {tag for tag in found if not TAG.fullmatch(tag)}
        if strays >= found - {"O"}:  # plain tags, such as parts of speech
            return cls(tuple(sorted(found)))
        column = examples.labels[0]
        for code, value in enumerate(column.values):
            if stray := strays.intersection(value):
                problem = f"the tag {listing(stray)!r} is not O, B-TYPE or I-TYPE. Correct it."
                raise examples.error(column, code, problem)
        kinds = sorted({tag[2:] for tag in found - {"O"}})
        return cls(("O", *(f"{mark}-{kind}" for kind in kinds for mark in "BI")))

    def targets(self, examples: Examples) -> np.ndarray:
        column = examples.labels[0]
        found = sorted(set(chain.from_iterable(column.values)))
        outputs = dict(zip(found, locate(self.labels, self.numbered, found), strict=True))
        own = {tag: output for output, tag in enumerate(self.labels)}
        is_bio = not any(tag.startswith(("E-", "S-", "L-", "U-")) for tag in own)
        targets = []
        for code, value in enumerate(column.values):
            tags = [tag if (at := outputs[tag]) is None else self.labels[at] for tag in value]
            tags = _as_bio(tags) if is_bio else tags
            # A head that was trained on IOB1 may have no B- for a type.
            row = [
                own.get(tag, own.get(f"I{tag[1:]}") if tag[:2] == "B-" else None) for tag in tags
            ]
            if None in row:
                raise examples.error(column, code, unknown(value[row.index(None)], self.labels))
            targets.append(tuple(row))
        return objects(targets)[column.codes]

    def spelled(self, target: Any) -> list[str]:
        return [self.labels[output] for output in target]

    def counts(self, targets: np.ndarray) -> dict[str, int]:
        counts = np.bincount(np.concatenate(list(targets)), minlength=len(self.labels))
        return dict(zip(self.labels, counts.tolist(), strict=True))

    def prior(self, targets: np.ndarray) -> np.ndarray:
        logits = np.log(np.array(list(self.counts(targets).values())) + 0.5)
        return logits - logits.mean()

    def flat(self, logits: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.concatenate(list(logits)), np.concatenate(list(targets)).astype(np.int32)

    @classmethod
    def from_lists(cls, rows: list[Any]) -> np.ndarray:
        return objects([np.array(row, np.float32) for row in rows])

    def marked(self, outputs: Sequence[int]) -> list[str]:
        """As seqeval reads tags. A plain tag makes its word an entity; beside O, its run does."""
        tags, mark = (self.labels[output] for output in outputs), "BI"["O" in self.labels]
        tags = (tag if TAG.fullmatch(tag) else f"{mark}-{tag}" for tag in tags)
        return [{"M": "I", "L": "E", "U": "S"}.get(tag[0], tag[0]) + tag[1:] for tag in tags]

    def entities(self, outputs: Sequence[int]) -> list[tuple[str, int, int]]:
        """Each one's type, first word and last word."""
        from seqeval.metrics.sequence_labeling import get_entities

        return get_entities(self.marked(outputs))

    def scores(self, logits: np.ndarray, targets: np.ndarray) -> dict[str, Any]:
        from seqeval import metrics

        pair = list(map(self.marked, targets)), [self.marked(x.argmax(axis=1)) for x in logits]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # a small set may hold no entity
            return {
                "entity_f1": float(metrics.f1_score(*pair)),
                "entity_precision": float(metrics.precision_score(*pair)),
                "entity_recall": float(metrics.recall_score(*pair)),
                "word_accuracy": float(metrics.accuracy_score(*pair)),
            }

    def against_guessing(
        self, logits: np.ndarray, targets: np.ndarray, learned: np.ndarray
    ) -> str | None:
        logits, targets = self.flat(logits, targets)
        majority = int(np.bincount(targets).argmax())
        ours, guessed = np.mean(logits.argmax(axis=1) == targets), np.mean(targets == majority)
        than = f"tagging every word {listing([self.labels[majority]])!r}"
        return None if ours > guessed else self._no_better(than, "word_accuracy", ours, guessed)

    def records(self, logits: np.ndarray, texts: Texts = ()) -> list[dict[str, Any]]:
        from scipy.special import softmax

        records = []
        for cell, rows in zip(texts[0].to_pylist(), logits, strict=True):
            (text, spans), best = spelled_out(cell), rows.argmax(axis=1)
            sureness = softmax(rows.astype(np.float64), axis=1).max(axis=1) if spans else best
            entities = [
                {"label": kind, "start": start, "end": end, "text": text[start:end]}
                | {"score": float(sureness[first : last + 1].mean())}
                for kind, first, last in self.entities(best)
                for start, end in [(spans[first][0], spans[last][1])]
            ]
            words = [text[start:end] for start, end in spans]
            records.append({"entities": entities, "words": words, "tags": self.spelled(best)})
        return records


def _as_bio(tags: list[str]) -> list[str]:
    """From IOB1, BIOES or BMES: every entity begins with B-, and goes on with I-."""
    mended, open_kind = [], None
    for tag in tags:
        if tag == "O" or not TAG.fullmatch(tag):
            mended.append(tag)
            open_kind = None
            continue
        mended.append(("I" if tag[0] in "IMEL" and tag[2:] == open_kind else "B") + tag[1:])
        open_kind = tag[2:] if tag[0] in "BIM" else None
    return mended
