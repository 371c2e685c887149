"""What sets one family of models apart: its config, its weights' names and its defaults."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from tfbert._families.architecture import Architecture
from tfbert._families.config_fields import ConfigFields
from tfbert._families.heads import EMBEDDING, MASKED_LM, SEQUENCE_CLASSIFICATION, HeadClass
from tfbert._families.learning_rates import BERT_RATES, LearningRates
from tfbert._families.weights import (
    Modules,
    WeightRow,
    body_rows,
    embedder_rows,
    head_rows,
    masked_lm_rows,
)


@dataclass(frozen=True, kw_only=True)
class Family:
    model_type: str  # as config.json names it
    class_prefix: str  # of transformers' classes, as in BertModel
    tensor_prefix: str  # of the encoder's tensors, in a checkpoint that has a head
    read_config: Callable[[ConfigFields], Architecture]
    dropout_fields: tuple[str, ...]  # of config.json; the `dropout` setting replaces them all
    # `dropout` replaces these in the model but not in config.json, which a paused run has hashed.
    more_dropout_fields: tuple[str, ...] = ()
    body: Modules
    heads: Mapping[HeadClass, Modules]  # for the heads that fine-tuning adds
    # Modules of the body that have other names in some of the family's architectures.
    body_variants: Callable[[Architecture], Modules] = lambda architecture: {}
    # Published names that transformers converts, as patterns. Several replacements mean that a
    # tensor is split into so many along its first axis.
    published_names: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    zero_tensors: tuple[str, ...] = ()  # those that tfbert's model lacks, and no training changes
    pooler: str = "pooler.dense"  # the module, where the encoder has one
    # Whether transformers has taken over code that its configs still name in `auto_map`.
    had_remote_code: bool = False
    pretrained_head: HeadClass | None = None  # one that is part of the body
    embeds: bool = True  # whether sentence-transformers pools its encoder's tokens
    # A pattern that its hub ids match, where the family alone decides the task.
    name_pattern: str | None = None
    learning_rates: LearningRates = BERT_RATES
    supports_float16: bool = True
    # KerasHub's classifier with the same blocks, as its class names start.
    kerashub_class: str | None = None

    def has_head(self, head: HeadClass) -> bool:
        if head == EMBEDDING:
            return self.embeds
        return head in self.heads or head == self.pretrained_head

    @property
    def only_head(self) -> HeadClass | None:
        """The pretrained head, in a family to which fine-tuning adds no other."""
        return None if self.heads else self.pretrained_head

    def class_name(self, head: HeadClass) -> str:
        if head == EMBEDDING and self.pretrained_head:
            return f"{self.class_prefix}EncoderModel"
        return self.class_prefix + head.suffix

    def stored_head(self, config: Mapping[str, Any]) -> HeadClass | None:
        """Return the head that a config.json names. Several heads have the same tensor names."""
        classes = config.get("architectures")
        if not classes:
            return self.pretrained_head or SEQUENCE_CLASSIFICATION
        named = (head for head in self.heads if head.keyword in str(classes))
        return next(named, self.pretrained_head)

    def logits_tensor(self, head: HeadClass) -> str:
        """Return the name of the tensor that has a row for each of an added head's outputs."""
        if head == MASKED_LM:
            return self.heads[head]["head.words"][0] + ".bias"
        return self.heads[head]["head.logits"][0] + ".weight"

    def body_rows(self, architecture: Architecture) -> list[WeightRow]:
        return body_rows({**self.body, **self.body_variants(architecture)}, architecture)

    def head_rows(
        self, architecture: Architecture, head: HeadClass, outputs: int
    ) -> list[WeightRow]:
        if head == self.pretrained_head:
            return []
        if architecture.embedder:
            return embedder_rows(architecture.embedder, outputs)
        if head == MASKED_LM:
            return masked_lm_rows(self.heads[head], architecture, architecture.heads[head])
        return head_rows(self.heads[head], architecture, architecture.heads[head], outputs)
