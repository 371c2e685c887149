"""Labels that a model was never trained on: by entailment, or by the nearest label's vector."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa

from tfbert._base.errors import TfbertError, listing
from tfbert._base.options import option
from tfbert._contracts.label_names import key
from tfbert._contracts.preprocessor import Where, with_prefix
from tfbert._contracts.task import Task
from tfbert._data.batching.tokens import tokenize
from tfbert._data.columns.examples import Texts
from tfbert._data.readers.table import TEXT, is_list
from tfbert._inference.answerer import Answerer
from tfbert._inference.loaded_model import LoadedModel, Predict
from tfbert._tasks.registry import task_named
from tfbert._tasks.similarity import SCALE, unit_rows

TEMPLATE = "This example is {}."  # as in transformers' pipeline


def zero_shot(
    model: LoadedModel, labels: Sequence[str], template: str | None, multi_label: bool
) -> Answerer:
    """A lone label is judged by itself, as several are with `multi_label`."""
    names = (labels,) if isinstance(labels, str) else tuple(map(str, labels))
    if not names or len(set(map(key, names))) < len(names) or not all(map(str.strip, names)):
        raise TfbertError(
            f"{option('labels')} repeats a name or has an empty one. Give each label its own."
        )
    template = TEMPLATE if template is None else template
    if "{}" not in template:
        raise TfbertError(
            f"{option('template')} needs {{}} in the label's place, as in {TEMPLATE!r}."
        )
    task = task_named("multilabel" if multi_label or len(names) == 1 else "classification")
    kind = _ByVectors if model.task.gives_vectors else _ByEntailment
    return kind(model, task.with_names(names), [template.replace("{}", name) for name in names])


class _ZeroShot(Answerer):
    takes_pairs = False

    def __init__(self, model: LoadedModel, task: Task, sentences: list[str]) -> None:
        super().__init__(model, task)
        self._sentences = sentences

    def check(self, texts: Texts, where: Where) -> int:
        if len(texts) > 1 or is_list(texts[0]):
            raise TfbertError(
                f"{option('labels')} are for single texts. Choose one column with {option('text')}."
            )
        return 0

    def input_warnings(self, texts: Texts) -> list[str]:
        return []


class _ByEntailment(_ZeroShot):
    def __init__(self, model: LoadedModel, task: Task, sentences: list[str]) -> None:
        super().__init__(model, task, sentences)
        self.runs = len(sentences)
        own = model.task.labels.names
        entailing = [i for i, name in enumerate(own) if name.lower().startswith("entail")]
        if not model.task.labels_whole_texts or not entailing or len(own) < 2:
            raise TfbertError(
                f"{option('labels')} needs an embedder, or an NLI model with the label "
                f"'entailment', and this model's labels are {listing(own) or 'none'}. Choose "
                "another model."
            )
        self._entailment = entailing[0]
        # transformers takes the output at the other end, which is wrong where that is neutral.
        contradicting = [i for i, name in enumerate(own) if name.lower().startswith("contradict")]
        self._contradiction = next(iter(contradicting), -1 if self._entailment == 0 else 0)

        model.preprocessor.require_fit(pairs=True)
        self._tokenizer = model.spec.checkpoint.tokenizer.cut_at(None)
        longest = max(len(self._tokenizer.encode("", text)) for text in self._sentences)
        if longest >= model.max_length:
            raise TfbertError(
                f"a label alone fills {model.max_length} tokens. Raise {option('max_length')}."
            )
        self._tokenizer.enable_truncation(model.max_length, strategy="only_first")

    def outputs(self, texts: Texts, predict: Predict) -> np.ndarray:
        count = len(texts[0])
        first = with_prefix(self.model.preprocessor.prefix, texts[0])
        premises = first.take(np.repeat(np.arange(count), self.runs))
        hypotheses = pa.chunked_array([self._sentences * count], TEXT)
        logits = predict(tokenize(self._tokenizer, (premises, hypotheses)))
        logits = logits.reshape(count, self.runs, -1)
        if not self.task.labels.are_exclusive:
            return logits[..., self._entailment] - logits[..., self._contradiction]
        return logits[..., self._entailment]


class _ByVectors(_ZeroShot):
    def __init__(self, model: LoadedModel, task: Task, sentences: list[str]) -> None:
        if not task.labels.are_exclusive:
            raise TfbertError(
                "an embedder can only choose among labels. Give two or more without "
                f"{option('multi_label', True)}, or use an NLI model."
            )
        super().__init__(model, task, sentences)

    @cached_property
    def _label_vectors(self) -> np.ndarray:
        tokens = self.model.preprocessor.tokens((pa.chunked_array([self._sentences], TEXT),))
        return unit_rows(self.model.predictor.outputs(tokens))

    def outputs(self, texts: Texts, predict: Predict) -> np.ndarray:
        vectors = predict(self.model.preprocessor.tokens(texts))
        return SCALE * unit_rows(vectors) @ self._label_vectors.T
