"""A KerasHub preset. Its classes fix their activations and epsilons, so one is chosen to fit."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from tfbert._base.errors import TfbertError, listing
from tfbert._families.family import Architecture
from tfbert.export._formats.base import Format, Recipe, quoted
from tfbert.export._text.steps import Steps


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
    name, options, has_own_tokenizer = "kerashub", ("trainable",), True

    @cached_property
    def _tokenizer(self) -> Steps:
        return Steps.of(self.source.checkpoint.tokenizer)

    @property
    def _backbone(self) -> Backbone:
        source, settings, kind = self.source, self.source.settings, self._tokenizer.model["type"]
        if settings.head_activation == "relu":
            return _DISTILBERT
        is_bert = settings.activation == "gelu_tanh" or self.chosen.trainable
        if kind == "WordPiece" and (is_bert or (source.pairs and settings.reads_segments)):
            return _BERT
        return _XLM_ROBERTA if kind == "Unigram" else _ROBERTA

    @property
    def _is_rescaled(self) -> bool:
        differs = self._backbone.norm_epsilon != self.source.settings.norm_epsilon
        return differs and not self.chosen.trainable

    @property
    def settings(self) -> Architecture:
        settings, backbone = self.source.settings, self._backbone
        epsilon = settings.norm_epsilon if self._is_rescaled else backbone.norm_epsilon
        return replace(settings, activation=backbone.activation, norm_epsilon=epsilon)

    @property
    def notes(self) -> list[str]:
        return [
            f"the preset is a {self._backbone.name}TextClassifier with rescaled weights, which is "
            "exact but not fit for training. To train on, use --format keras, or --trainable with "
            "--accept-differences."
        ] * self._is_rescaled

    def refuse_impossible(self, path: Path) -> None:
        source, kind = self.source, self._tokenizer.model["type"]
        specials = _SPECIAL_TOKENS.get(kind, ())
        if source.task.head != "text":
            lacking = f"exact model for {source.task.name}"
        elif source.settings.head_activation not in ("tanh", "relu") or source.settings.norm_first:
            lacking = f"classifier for {source.checkpoint.config['model_type']}"
        elif not specials or None in map(source.tokenizer.token_to_id, specials):
            lacking = f"{kind} tokenizer for a vocabulary without {listing(specials)}"
        elif source.pairs and source.settings.reads_segments and kind != "WordPiece":
            lacking = f"{kind} preprocessor that marks a pair's second text"
        else:
            return
        raise TfbertError(f"KerasHub has no {lacking}. Use --format keras or savedmodel.")

    def write(self, path: Path) -> None:
        from tfbert.export._preset import save_preset

        backbone, ours = self._backbone, max(self.source.settings.norm_epsilon, 1e-20)
        scale = (backbone.norm_epsilon / ours) ** 0.5 if self._is_rescaled else 1.0
        save_preset(self.source, backbone.name, self._tokenizer, scale, path)

    def recipe(self, path: Path) -> Recipe:
        examples, shown = "texts", ""
        if self.source.pairs:
            examples, shown = "pairs", "pairs = tuple(map(list, zip(*texts)))\n"
        return Recipe(
            "import keras_nlp\n\n"
            f"model = keras_nlp.models.TextClassifier.from_preset({quoted(path)})",
            f"{shown}logits = model.predict_on_batch({examples})",
            _COLLECT.replace("examples", examples),
        )
