"""Labels that a model was never trained on: by entailment, or by the nearest label's vector."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from tfbert._base.errors import TfbertError, listing
from tfbert._data.batching.tokens import tokenize
from tfbert._data.columns.examples import Texts
from tfbert._data.readers.table import TEXT
from tfbert._families.heads import SEQUENCE_CLASSIFICATION
from tfbert._inference.loaded_model import Inference, Predict
from tfbert._inference.selection import Records
from tfbert._tasks.classification.task import Classification
from tfbert._tasks.decisions import with_thresholds
from tfbert._tasks.label_names import key
from tfbert._tasks.multilabel.task import Multilabel
from tfbert._tasks.similarity import SCALE, unit_rows
from tfbert._tasks.task import Task

TEMPLATE = "This example is {}."  # as in transformers' pipeline


class ZeroShot(ABC):
    runs = 1

    def __init__(self, model: Inference, names: tuple[str, ...], template: str, are_flags: bool):
        self._model = model
        self.task: Task = (Multilabel if are_flags else Classification).with_names(names)
        self._are_flags = are_flags
        self._sentences = [template.replace("{}", name) for name in names]
        self.record_fields: tuple[str, ...] = self.task.labels.record_fields

    def records(self, texts: Texts, predict: Predict) -> Records:
        return self.task.labels.records(self._logits(texts, predict))

    @abstractmethod
    def _logits(self, texts: Texts, predict: Predict) -> np.ndarray:
        """Return [texts, labels]."""


def zero_shot(
    model: Inference,
    labels: Sequence[str] | None,
    template: str | None,
    multi_label: bool,
    threshold: Any,
) -> ZeroShot | None:
    """A lone label is judged by itself, as several are with `multi_label`."""
    if labels is None:
        if template is not None or multi_label:
            raise TfbertError("--template and --multi-label are for --labels. Give those too.")
        return None
    names = (labels,) if isinstance(labels, str) else tuple(map(str, labels))
    if not names or len(set(map(key, names))) < len(names) or not all(map(str.strip, names)):
        raise TfbertError("--labels repeats a name or has an empty one. Give each label its own.")
    template = TEMPLATE if template is None else template
    if "{}" not in template:
        raise TfbertError(f"--template needs {{}} in the label's place, as in {TEMPLATE!r}.")
    kind = _ByEntailment if model.task.columns.joins_texts else _ByVectors
    labeller = kind(model, names, template, multi_label or len(names) == 1)
    if threshold is not None:
        labeller.task = with_thresholds(labeller.task, threshold)
    return labeller


class _ByEntailment(ZeroShot):
    def __init__(self, model: Inference, names: tuple[str, ...], template: str, are_flags: bool):
        super().__init__(model, names, template, are_flags)
        self.runs = len(names)
        own = model.task.labels.names
        entailing = [i for i, name in enumerate(own) if name.lower().startswith("entail")]
        if model.task.head != SEQUENCE_CLASSIFICATION or not entailing or len(own) < 2:
            raise TfbertError(
                f"--labels needs an embedder, or an NLI model with the label 'entailment', and "
                f"this model's labels are {listing(own) or 'none'}. Choose another model."
            )
        self._entailment = entailing[0]
        # transformers takes the output at the other end, which is wrong where that is neutral.
        contradicting = [i for i, name in enumerate(own) if name.lower().startswith("contradict")]
        self._contradiction = next(iter(contradicting), -1 if self._entailment == 0 else 0)

        model.preprocessor.require_fit(pairs=True)
        self._tokenizer = model.spec.checkpoint.tokenizer.cut_at(None)
        longest = max(len(self._tokenizer.encode("", text)) for text in self._sentences)
        if longest >= model.max_length:
            raise TfbertError(f"a label alone fills {model.max_length} tokens. Raise --max-length.")
        self._tokenizer.enable_truncation(model.max_length, strategy="only_first")

    def _logits(self, texts: Texts, predict: Predict) -> np.ndarray:
        count = len(texts[0])
        premises = texts[0].take(np.repeat(np.arange(count), self.runs))
        hypotheses = pa.chunked_array([self._sentences * count], TEXT)
        logits = predict(tokenize(self._tokenizer, (premises, hypotheses)))
        logits = logits.reshape(count, self.runs, -1)
        if self._are_flags:
            return logits[..., self._entailment] - logits[..., self._contradiction]
        return logits[..., self._entailment]


class _ByVectors(ZeroShot):
    def __init__(self, model: Inference, names: tuple[str, ...], template: str, are_flags: bool):
        if are_flags:
            raise TfbertError(
                "an embedder can only choose among labels. Give two or more without "
                "--multi-label, or use an NLI model."
            )
        super().__init__(model, names, template, are_flags)

    @cached_property
    def _label_vectors(self) -> np.ndarray:
        tokens = self._model.preprocessor.tokens((pa.chunked_array([self._sentences], TEXT),))
        return unit_rows(self._model.predictor.outputs(tokens))

    def _logits(self, texts: Texts, predict: Predict) -> np.ndarray:
        vectors = predict(self._model.preprocessor.tokens(texts))
        return SCALE * unit_rows(vectors) @ self._label_vectors.T
