"""Exact match and F1, by SQuAD's rules. A Chinese or Japanese character counts as a word."""

import re
import string
from collections import Counter
from typing import Any

import numpy as np

from tfbert._contracts.scores import Metric, Scores, no_better_than
from tfbert._reports.mistake_sections import Scored, most_confident, shown
from tfbert._reports.page import Element, Grid, Heading
from tfbert._tasks.qa.labels import END, LOSS, SCORE, START, AnswerSpans

_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLE = re.compile(r"\b(a|an|the)\b")
_UNSPACED = re.compile("[\u3040-\u30ff\u4e00-\u9fff]")


class AnswerScores(Scores[AnswerSpans]):
    metrics = (Metric("f1"), Metric("exact_match"))
    computes_loss = True

    def compute(self, outputs: np.ndarray, targets: np.ndarray) -> dict[str, Any]:
        found = list(zip(_answers(outputs, targets), targets, strict=True))
        scores = {
            "f1": float(np.mean([_f1(answer, target["texts"]) for answer, target in found])),
            "exact_match": float(np.mean([_words(a) in _right(t["texts"]) for a, t in found])),
        }
        if len(outputs[0]) > LOSS:  # parity's reference gives none
            scores["loss"] = float(outputs[:, LOSS].mean())
        return scores

    def against_guessing(
        self, outputs: np.ndarray, targets: np.ndarray, training_targets: np.ndarray
    ) -> str | None:
        ours = self.compute(outputs, targets)["f1"]
        guessed = float(np.mean([not target["texts"] for target in targets]))
        return None if ours > guessed else no_better_than("giving no answer", "f1", ours, guessed)

    def agreement(self, outputs: np.ndarray, reference: np.ndarray) -> dict[str, float]:
        is_same = (outputs[:, :SCORE] == reference[:, :SCORE]).all(axis=1)
        return {"agreement": float(is_same.mean())}

    def logit_agreement(self, logits: np.ndarray, reference: np.ndarray) -> dict[str, float]:
        ours, theirs = (
            np.array([row.argmax(axis=0) for row in each]) for each in (logits, reference)
        )
        return self.agreement(ours, theirs)

    def report(self, scored: Scored) -> list[Element]:
        answers = _answers(scored.outputs, scored.targets)
        f1s = np.array([_f1(a, t["texts"]) for a, t in zip(answers, scored.targets, strict=True)])
        confidence = scored.outputs[:, SCORE]
        rows = []
        for example in most_confident(f1s == 0, confidence):
            right = " | ".join(scored.targets[example]["texts"])
            texts = (scored.cells(example)[0], right or "(none)", answers[example] or "(none)")
            question, *others = map(shown, texts)
            rows.append([scored.with_id(example, question), *others, f"{confidence[example]:.3f}"])
        header = ["question", "answer", "predicted", "score"]
        return [Heading("The most confident wrong answers"), Grid(header, rows)]


def _answers(outputs: np.ndarray, targets: np.ndarray) -> list[str]:
    pairs = zip(outputs, targets, strict=True)
    return [target["context"][int(output[START]) : int(output[END])] for output, target in pairs]


def _words(text: str) -> list[str]:
    text = _ARTICLE.sub(" ", text.lower().translate(_PUNCTUATION))
    return _UNSPACED.sub(r" \g<0> ", text).split()


def _right(texts: list[str]) -> list[list[str]]:
    return list(filter(None, map(_words, texts))) or [[]]


def _f1(answer: str, texts: list[str]) -> float:
    found = _words(answer)
    scores = []
    for right in _right(texts):
        shared = (Counter(found) & Counter(right)).total()
        scores.append(1.0 if found == right else 2 * shared / (len(found) + len(right)))
    return max(scores)
