"""A target is a tuple with each word's tag, as an index. An output is logits of [words, tags]."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np

from tfbert._base.errors import TfbertError, listing
from tfbert._base.options import option
from tfbert._contracts.label_names import by_name, distinct, locate, unknown
from tfbert._contracts.labels import Choices, Labels, Record
from tfbert._data.batching.words import Spans, spelled_out, without_outer_spaces
from tfbert._data.columns.examples import Examples, Texts, objects
from tfbert._data.readers.conll import TAG
from tfbert._tasks.tagging.spellings import usual_spellings

_SEQEVAL_MARKS = {"M": "I", "L": "E", "U": "S"}  # its spellings of BMES's and BILOU's marks


class Entity(NamedTuple):
    type: str
    first_word: int
    last_word: int


class TagLabels(Labels):
    record_fields = ("entities", "words", "tags")
    makes_choices = True

    @classmethod
    def learn(cls, examples: Examples, names: tuple[str, ...]) -> Self:
        if names:
            return cls(names, numbered=True)
        column = examples.labels[0]
        found = set(chain.from_iterable(column.values))
        if len(found) < 2:
            raise TfbertError(
                f"every word of {examples.table.source} has the tag {listing(found)}. Give text "
                f"with entities in it, or another {option('label')}."
            )
        if all(tag.isdecimal() for tag in found):
            if examples.table.reading.repair_labels == "on":
                raise TfbertError(
                    f"the tags of {examples.table.source} are numbers, which show no entities. "
                    f"Name them in order, as in {option('label_names', 'O', 'B-PER', 'I-PER')}, or "
                    f"set {option('repair_labels', 'off')} to score each word by itself."
                )
            return cls(tuple(sorted(found, key=int)))
        unmarked = {tag for tag in found if not TAG.fullmatch(tag)}
        if unmarked >= found - {"O"}:  # plain tags, such as parts of speech
            return cls(tuple(sorted(found)))
        types = sorted(distinct(sorted({tag[2:] for tag in found - {"O"}})))
        return cls(("O", *(f"{mark}-{kind}" for kind in types for mark in "BI")))

    def targets(self, examples: Examples) -> np.ndarray:
        column = examples.labels[0]
        found = sorted(self.spellings(examples))
        located = zip(found, locate(self.names, self.numbered, found), strict=True)
        own_spellings = {tag: self.names[output] for tag, output in located if output is not None}
        outputs = {tag: output for output, tag in enumerate(self.names)}
        for tag, output in list(outputs.items()):
            if tag.startswith("I-"):  # a head that was trained on IOB1 may have no B- for a type
                outputs.setdefault(f"B-{tag[2:]}", output)
        is_bio = not any(tag.startswith(("E-", "S-", "L-", "U-")) for tag in self.names)
        targets = []
        for code, value in enumerate(column.values):
            tags = [own_spellings.get(tag, tag) for tag in value]
            target = [outputs.get(tag) for tag in (_as_bio(tags) if is_bio else tags)]
            if None in target:
                raise examples.error(column, code, unknown(value[target.index(None)], self.names))
            targets.append(tuple(target))
        return objects(targets)[column.codes]

    def spelled(self, target: Any) -> list[str]:
        return [self.names[output] for output in target]

    def counts(self, targets: np.ndarray) -> dict[str, int]:
        counts = np.bincount(np.concatenate(list(targets)), minlength=len(self))
        return dict(zip(self.names, counts.tolist(), strict=True))

    def count_total(self, targets: np.ndarray) -> int:
        return sum(map(len, targets))

    def prior(self, targets: np.ndarray) -> np.ndarray:
        logits = np.log(np.array(list(self.counts(targets).values())) + 0.5)
        return logits - logits.mean()

    def loss_rows(self, outputs: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.concatenate(list(outputs)), np.concatenate(list(targets)).astype(np.int32)

    def from_json(self, rows: list[Any]) -> np.ndarray:
        return objects([np.array(row, np.float32) for row in rows])

    def spellings(self, examples: Examples) -> set[str]:
        return set(chain.from_iterable(examples.labels[0].values))

    def fits(self, examples: Examples) -> bool:
        return True

    def predicted(self, outputs: np.ndarray) -> np.ndarray:
        return objects([tuple(logits.argmax(axis=1).tolist()) for logits in outputs])

    def choices(self, output: np.ndarray, cell: Any) -> Choices:
        from scipy.special import softmax

        text, spans = spelled_out(cell)
        words = [text[start:end] for start, end in spans]
        return Choices(softmax(output.astype(np.float64), axis=1), self.names, words)

    def lacking(self, examples: Examples) -> tuple[str, ...]:
        found = sorted(self.spellings(examples) - {"O"})
        if not all(map(TAG.fullmatch, found)):
            return self._lacking_among(found)
        types = distinct(tag[2:] for tag in found)
        own = tuple(tag[2:] for tag in self.names if TAG.fullmatch(tag))
        new = [kind for kind, at in zip(types, by_name(own, types), strict=True) if at is None]
        marks = sorted({"B", "I", *(tag[0] for tag in self.names if TAG.fullmatch(tag))})
        return () if len(new) == len(types) else tuple(f"{m}-{kind}" for kind in new for m in marks)

    def for_seqeval(self, target: Sequence[int]) -> list[str]:
        """Return marked tags. A plain tag makes its word an entity; beside O, its run is one."""
        usual = usual_spellings(self.names)
        plain_mark = "I" if "O" in (*self.names, *usual.values()) else "B"
        marked = []
        for tag in (usual.get(name, name) for name in self.spelled(target)):
            if TAG.fullmatch(tag):
                marked.append(_SEQEVAL_MARKS.get(tag[0], tag[0]) + tag[1:])
            else:
                marked.append(f"{plain_mark}-{tag}")
        return marked

    def entities(self, target: Sequence[int]) -> list[Entity]:
        from seqeval.metrics.sequence_labeling import get_entities

        return [Entity(*entity) for entity in get_entities(self.for_seqeval(target))]

    def records(self, outputs: np.ndarray, texts: Texts = ()) -> list[Record]:
        """A second column, if there is one, has the offsets of each text's words."""
        cells = texts[0].to_pylist()
        if len(texts) == 2:
            split = list(zip(cells, texts[1].to_pylist(), strict=True))
        else:
            split = list(map(spelled_out, cells))
        return [self._record(*own, logits) for own, logits in zip(split, outputs, strict=True)]

    def _record(self, text: str, spans: Spans, logits: np.ndarray) -> Record:
        from scipy.special import softmax

        if not spans:
            return {"entities": [], "words": [], "tags": []}
        best = logits.argmax(axis=1)
        confidence = softmax(logits.astype(np.float64), axis=1).max(axis=1)
        entities = []
        for kind, first, last in self.entities(best):
            start, end = without_outer_spaces(text, spans[first][0], spans[last][1])
            score = float(confidence[first : last + 1].mean())
            entity = {"label": kind, "start": start, "end": end, "text": text[start:end]}
            if start < end:
                entities.append(entity | {"score": score})
        words = [text[slice(*without_outer_spaces(text, *span))] for span in spans]
        return {"entities": entities, "words": words, "tags": self.spelled(best)}


def _as_bio(tags: list[str]) -> list[str]:
    """Convert IOB1, BIOES or BMES, so that every entity begins with B- and continues with I-."""
    converted = []
    open_type = None
    for tag in tags:
        if tag == "O" or not TAG.fullmatch(tag):
            converted.append(tag)
            open_type = None
            continue
        mark = tag[0]
        kind = tag[2:]
        continues = mark in "IMEL" and kind == open_type
        converted.append(("I" if continues else "B") + tag[1:])
        open_type = kind if mark in "BIM" else None
    return converted
