"""A target is an `RightAnswers`. An output is a row of START, END, SCORE and LOSS."""

import json
from dataclasses import dataclass
from typing import Any, Self, TypedDict

import numpy as np

from tfbert._contracts.labels import Record, Unlabelled, refuse_label_names
from tfbert._data.batching.words import without_outer_spaces
from tfbert._data.columns.examples import Examples, Texts, objects

START, END, SCORE, LOSS = range(4)


class RightAnswers(TypedDict):
    context: str
    texts: list[str]  # none, if the context does not answer the question
    span: list[int] | None  # of the answer to train on, in characters


@dataclass(frozen=True)
class AnswerSpans(Unlabelled):
    record_fields = ("answer", "start", "end", "score")
    groups_are = "contexts"

    unanswerable: int = 0  # among the training questions

    @classmethod
    def learn(cls, examples: Examples, names: tuple[str, ...]) -> Self:
        refuse_label_names(names, "qa")
        lacking = [target for target in cls(()).targets(examples) if not target["texts"]]
        return cls(("start", "end"), unanswerable=len(lacking))

    def targets(self, examples: Examples) -> np.ndarray:
        (column,) = examples.labels
        answers = [json.loads(value) for value in column.values]
        shared: dict[str, str] = {}  # so that a context with many questions is held once
        contexts = [shared.setdefault(text, text) for text in examples.texts[1].to_pylist()]
        rows = zip(column.codes, contexts, strict=True)
        return objects([answers[code] | {"context": context} for code, context in rows])

    def spelled(self, target: Any) -> list[str]:
        return target["texts"]

    def describe(self) -> str:
        return f"{self.unanswerable:,} questions with no answer" if self.unanswerable else ""

    def groups(self, targets: np.ndarray) -> np.ndarray:
        numbers: dict[str, int] = {}
        return np.array([numbers.setdefault(each["context"], len(numbers)) for each in targets])

    def records(self, outputs: np.ndarray, texts: Texts = ()) -> list[Record]:
        records = []
        for context, output in zip(texts[1].to_pylist(), outputs.tolist(), strict=True):
            start, end = without_outer_spaces(context, int(output[START]), int(output[END]))
            records.append(
                {"answer": context[start:end], "start": start, "end": end, "score": output[SCORE]}
            )
        return records

    def comparable(self, outputs: np.ndarray) -> list[Any]:
        return outputs[:, :LOSS].tolist()

    def fits(self, examples: Examples) -> bool:
        return True
