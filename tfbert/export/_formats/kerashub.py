"""A KerasHub preset. Its classes fix their activations and epsilons, so one is chosen to fit."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from tfbert._base.errors import TfbertError, listing
from tfbert._base.options import option
from tfbert._contracts.recipes import Recipe
from tfbert._families.architecture import Architecture
from tfbert._in_graph.steps import TokenizerSteps
from tfbert.export._formats.base import Format, other_formats, quoted


class Backbone(NamedTuple):
    name: str  # with which the names of its classes start
    activation: str
    norm_epsilon: float


_BERT = Backbone("Bert", "gelu_tanh", 1e-12)
_DISTILBERT = Backbone("DistilBert", "gelu", 1e-12)
_ROBERTA = Backbone("Roberta", "gelu", 1e-5)
_XLM_ROBERTA = _ROBERTA._replace(name="XLMRoberta")
_SPECIAL_TOKENS = {
    "WordPiece": ("[CLS]", "[SEP]", "[PAD]", "[UNK]", "[MASK]"),
    "BPE": ("<s>", "</s>", "<pad>", "<mask>"),
    "Unigram": ("<s>", "</s>", "<pad>", "<unk>"),
}
_COLLECT = """
results["logits"] = logits
results["token_ids"] = model.preprocessor(x=examples)["token_ids"]
results["logits_from_ids"] = model({name: inputs[name] for name in model.input})
"""


class KerasHub(Format):
    name = "kerashub"
    options = ("trainable",)
    has_own_tokenizer = True

    @cached_property
    def _tokenizer(self) -> TokenizerSteps:
        return TokenizerSteps.of(self.source.checkpoint.tokenizer)

    @property
    def _head_activation(self) -> str | None:
        dense = self.source.architecture.heads[self.source.task.head].dense
        return dense.activation if dense else None

    @property
    def _needs_segment_ids(self) -> bool:
        return self.source.pairs and self.source.architecture.embeddings.reads_segments

    @property
    def _backbone(self) -> Backbone:
        kind = self._tokenizer.model["type"]
        if self._head_activation == "relu":
            return _DISTILBERT
        has_berts_gelu = self.source.architecture.feed_forward.activation == _BERT.activation
        needs_bert = has_berts_gelu or self.chosen.trainable or self._needs_segment_ids
        if kind == "WordPiece" and needs_bert:
            return _BERT
        return _XLM_ROBERTA if kind == "Unigram" else _ROBERTA

    @property
    def _is_rescaled(self) -> bool:
        differs = self._backbone.norm_epsilon != self.source.architecture.norm.epsilon
        return differs and not self.chosen.trainable

    @property
    def architecture(self) -> Architecture:
        ours = self.source.architecture
        backbone = self._backbone
        norm = ours.norm if self._is_rescaled else replace(ours.norm, epsilon=backbone.norm_epsilon)
        feed_forward = replace(ours.feed_forward, activation=backbone.activation)
        return replace(ours, feed_forward=feed_forward, norm=norm)

    @property
    def notes(self) -> list[str]:
        if not self._is_rescaled:
            return []
        return [
            f"the preset is a {self._backbone.name}TextClassifier with rescaled weights, which is "
            f"exact but not fit for training. To train on, use {option('format', 'keras')}, or "
            f"{option('trainable', True)} with {option('accept_differences', True)}."
        ]

    def refuse_impossible(self, path: Path) -> None:
        source = self.source
        family = source.checkpoint.family
        source.checkpoint.tokenizer.require_fast(
            "KerasHub needs a tokenizer in its graph", other_formats()
        )
        kind = self._tokenizer.model["type"]
        specials = _SPECIAL_TOKENS.get(kind, ())
        if not source.task.labels_whole_texts:
            lacking = f"exact model for {source.task.name}"
        elif source.architecture.embedder or source.preprocessor.prefix:
            lacking = "classifier with a prompt, or with sentence-transformers' modules"
        elif not family.kerashub_class or self._head_activation not in ("tanh", "relu"):
            lacking = f"classifier for {family.model_type}"
        elif not specials or None in map(source.tokenizer.token_to_id, specials):
            lacking = f"{kind} tokenizer for a vocabulary without {listing(specials)}"
        elif self._needs_segment_ids and kind != "WordPiece":
            lacking = f"{kind} preprocessor that marks a pair's second text"
        else:
            return
        raise TfbertError(
            f"KerasHub has no {lacking}. Use {option('format', 'keras')} or savedmodel."
        )

    def write(self, path: Path) -> None:
        from tfbert.export._preset import save_preset

        backbone = self._backbone
        ours = max(self.source.architecture.norm.epsilon, 1e-20)
        scale = (backbone.norm_epsilon / ours) ** 0.5 if self._is_rescaled else 1.0
        save_preset(self.source, backbone.name, self._tokenizer, scale, path)

    def recipe(self, path: Path) -> Recipe:
        examples = "texts"
        shown = ""
        if self.source.pairs:
            examples = "pairs"
            shown = "pairs = tuple(map(list, zip(*texts)))\n"
        recipe = Recipe(
            "import keras_nlp\nimport numpy as np\n\n"
            f"model = keras_nlp.models.TextClassifier.from_preset({quoted(path)})",
            f"{shown}logits = model.predict_on_batch({examples})",
            _COLLECT.replace("examples", examples),
        )
        return self._decoded(path, recipe)
