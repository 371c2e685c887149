"""Scores of whole entities, as seqeval computes them."""

import warnings
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from tfbert._base.console import printable
from tfbert._base.errors import clip, listing
from tfbert._contracts.scores import Metric, Scores, no_better_than
from tfbert._reports.mistake_sections import (
    LabelCounts,
    Scored,
    calibration,
    confident_mistakes,
    confusion_matrix,
    most_confident,
    scores_per_label,
)
from tfbert._reports.page import Element
from tfbert._tasks.per_label import per_label
from tfbert._tasks.tagging.labels import Entity, TagLabels


class EntityScores(Scores[TagLabels]):
    metrics = (
        Metric("entity_f1"),
        Metric("entity_precision"),
        Metric("entity_recall"),
        Metric("word_accuracy"),
    )

    def compute(self, outputs: np.ndarray, targets: np.ndarray) -> dict[str, Any]:
        from seqeval import metrics

        actual = [self.labels.for_seqeval(target) for target in targets]
        predicted = [self.labels.for_seqeval(logits.argmax(axis=1)) for logits in outputs]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # a small set may hold no entity
            return {
                "entity_f1": float(metrics.f1_score(actual, predicted)),
                "entity_precision": float(metrics.precision_score(actual, predicted)),
                "entity_recall": float(metrics.recall_score(actual, predicted)),
                "word_accuracy": float(metrics.accuracy_score(actual, predicted)),
            }

    def against_guessing(
        self, outputs: np.ndarray, targets: np.ndarray, training_targets: np.ndarray
    ) -> str | None:
        logits, tags = self.labels.loss_rows(outputs, targets)
        majority = int(np.bincount(tags).argmax())
        ours = np.mean(logits.argmax(axis=1) == tags)
        guessed = np.mean(tags == majority)
        if ours > guessed:
            return None
        baseline = f"tagging every word {listing([self.labels.names[majority]])!r}"
        return no_better_than(baseline, "word_accuracy", ours, guessed)

    def agreement(self, outputs: np.ndarray, reference: np.ndarray) -> dict[str, float]:
        return super().agreement(np.vstack(list(outputs)), np.vstack(list(reference)))

    def report(self, scored: Scored) -> list[Element]:
        from scipy.special import softmax

        names = self.labels.names
        logits, tags = self.labels.loss_rows(scored.outputs, scored.targets)
        predicted = logits.argmax(axis=1)
        confidence = softmax(logits, axis=1).max(axis=1)
        lengths = np.array([len(target) for target in scored.targets])
        examples = np.repeat(np.arange(len(lengths)), lengths)
        first_words = np.cumsum(lengths) - lengths
        mistakes = []
        for word in most_confident(predicted != tags, confidence):
            example = int(examples[word])
            spelling = printable(clip(scored.cells(example)[0][word - first_words[example]]))
            right_and_chosen = [names[tags[word]], names[predicted[word]]]
            mistakes.append(
                [scored.text(example), spelling, *right_and_chosen, f"{confidence[word]:.3f}"]
            )
        return [
            *scores_per_label(*self._counts(scored.outputs, scored.targets), unit="entities"),
            confusion_matrix(names, tags, predicted),
            *calibration(confidence, predicted == tags, "probability of a word's chosen tag"),
            *confident_mistakes(["text", "word", "tag", "predicted", "probability"], mistakes),
        ]

    def details(self, outputs: np.ndarray, targets: np.ndarray) -> dict[str, Any]:
        return {"per_label": per_label(*self._counts(outputs, targets))}

    def _counts(self, outputs: np.ndarray, targets: np.ndarray) -> tuple[list[str], LabelCounts]:
        """Return the entities' types, and their counts."""
        actual = self._entities(targets)
        predicted = self._entities(logits.argmax(axis=1) for logits in outputs)
        types = sorted({entity.type for _, entity in actual | predicted})

        def by_type(entities: set[tuple[int, Entity]]) -> np.ndarray:
            counts = Counter(entity.type for _, entity in entities)
            return np.array([counts[kind] for kind in types])

        counts = LabelCounts(by_type(actual & predicted), by_type(predicted), by_type(actual))
        return types, counts

    def _entities(self, targets: Iterable[Any]) -> set[tuple[int, Entity]]:
        """Return every entity, with its example."""
        return {
            (example, entity)
            for example, target in enumerate(targets)
            for entity in self.labels.entities(target)
        }
