"""A checkpoint, opened and checked."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tfbert._base.errors import TfbertError, listing
from tfbert._base.options import option
from tfbert._checkpoints.formats.stored import AGAIN
from tfbert._checkpoints.generation import FRAME_FIELDS, Generation, read_generation
from tfbert._checkpoints.inference_config import InferenceConfig
from tfbert._checkpoints.sentence_files import (
    CROSS_ENCODER,
    CROSS_ENCODER_FIELDS,
    EMBEDDER,
    MODEL_CONFIG,
    SentenceSettings,
    listed_modules,
    optional_fields,
    read_sentence_settings,
    score_activation,
    sentence_kind,
)
from tfbert._checkpoints.sentence_modules import read_modules
from tfbert._checkpoints.tensors import (
    StoredTensors,
    has_own_word_table,
)
from tfbert._checkpoints.tokenizer import CheckpointTokenizer
from tfbert._checkpoints.tokenizer_fit import lower_cases
from tfbert._data.readers import limits
from tfbert._families.architecture import Architecture
from tfbert._families.config_fields import ConfigFields
from tfbert._families.embedder import EmbedderLayers, module_folder
from tfbert._families.family import Family
from tfbert._families.heads import (
    EMBEDDING,
    MASKED_LM,
    SEQUENCE_CLASSIFICATION,
    TOKEN_CLASSIFICATION,
    HeadClass,
)
from tfbert._families.registry import FAMILIES

_USUAL_LENGTH = 512


@dataclass(frozen=True)
class Checkpoint:
    source: str  # as the user named it
    folder: Path
    commit: str | None  # on the hub
    config: dict[str, Any]
    generation_config: dict[str, Any]  # the fields that are set
    family: Family
    architecture: Architecture
    stored: StoredTensors
    tokenizer: CheckpointTokenizer
    inference_config: InferenceConfig
    assumed: tuple[str, ...]  # in words, what was assumed about the parts that it lacks
    is_native: bool  # whether transformers loads `folder` as tfbert does
    owns_config: bool  # whether `folder` is the user's, with the whole config.json in it
    other_head: str | None  # in words, a head that it has and tfbert cannot run
    sentence: SentenceSettings | None = None  # once it is taken as an embedder or a cross-encoder
    dropout: float | None = None  # that replaces all of its own rates
    # Whether it predicts with a head that another library trained, and so as that library does.
    is_published: bool = False

    @property
    def run(self) -> Path | None:
        """The run folder that the model lies in."""
        folder = self.folder.resolve()
        is_run = all((folder.parent / name).is_file() for name in ("config.yaml", "metrics.json"))
        return folder.parent if is_run and folder.name == "model" else None

    @property
    def is_embedder(self) -> bool:
        """Whether it has sentence-transformers' modules, for something other than scoring pairs."""
        labelling = (SEQUENCE_CLASSIFICATION, TOKEN_CLASSIFICATION)
        is_classifier = self.config.get("architectures") and self.trained_head in labelling
        return sentence_kind(self.folder) not in (None, CROSS_ENCODER) and not is_classifier

    @property
    def is_cross_encoder(self) -> bool:
        """Whether sentence-transformers saved it as one, or published it under that name."""
        if sentence_kind(self.folder) == CROSS_ENCODER:
            return True
        is_marked = not self.config.keys().isdisjoint(CROSS_ENCODER_FIELDS)
        is_classifier = self.trained_head == SEQUENCE_CLASSIFICATION
        return is_classifier and (is_marked or "cross-encoder" in self.source)

    @property
    def score_activation(self) -> str:
        """What is applied to the logits of a cross-encoder, to give its scores."""
        if "tfbert" in self.config:
            return self.inference_config.activation
        if not self.is_cross_encoder:
            return "linear"
        outputs = len(self.labels(SEQUENCE_CLASSIFICATION) or ())
        return score_activation(self.folder, self.config, self.source, outputs)

    @property
    def generation(self) -> Generation:
        return read_generation(ConfigFields(self.generation_config, self.source))

    @property
    def named_head(self) -> HeadClass | None:
        """The class of head that the config names, whether or not its tensors are there."""
        return self.family.stored_head(self.config)

    @property
    def trained_head(self) -> HeadClass | None:
        """The class of a head that the checkpoint has beside its encoder, if there is one."""
        embedder = self.architecture.embedder
        if embedder and embedder.scorer:
            return SEQUENCE_CLASSIFICATION
        if embedder:
            return EMBEDDING if self._logits_tensor(EMBEDDING) in self.stored else None
        # Pre-training leaves a masked-LM head under several names of classes.
        for head in (self.named_head, MASKED_LM):
            if (
                head
                and head in self.architecture.heads
                and self._logits_tensor(head) in self.stored
            ):
                return head
        return None

    def require_head(self, head: HeadClass, task: str) -> None:
        family = self.family
        if family.only_head and not self.architecture.decoder and head != EMBEDDING:
            raise TfbertError(
                f"{self.source} only embeds texts. Use {option('task', 'embedding')}."
            )
        is_untied = (
            head == MASKED_LM and head in family.heads and has_own_word_table(self.stored, family)
        )
        if head in family.heads and (is_untied or head not in self.architecture.heads):
            raise TfbertError(
                f"the config of {self.source} asks for a head that {head.purpose} in a way that "
                "tfbert lacks (tie_word_embeddings, decoder_bias or legacy). Use another model."
            )
        if family.has_head(head):
            return
        if family.only_head:
            raise TfbertError(
                f"{self.source} only {family.only_head.purpose}, so it cannot do {task}. Use "
                f"{option('task', 'auto')}, or an encoder such as BERT."
            )
        able = [other.class_prefix for other in FAMILIES.values() if other.has_head(head)]
        raise TfbertError(
            f"the task is {task}, and {self.source} has no head that {head.purpose}. Use a model "
            f"of these families: {listing(able)}. Or choose other {option('label')} and "
            f"{option('task')}."
        )

    def require_precision(self, precision: str) -> None:
        if precision == "float16" and not self.family.supports_float16:
            raise TfbertError(
                f"{self.family.class_prefix} overflows in float16. Use "
                f"{option('precision', 'bfloat16')}, or float32."
            )

    def labels(self, head: HeadClass) -> tuple[str, ...] | None:
        """Return the names of the trained head's outputs, if it is of this class."""
        if head != self.trained_head or head == MASKED_LM:
            return None
        shape = self.stored[self._logits_tensor(head)].shape
        if not shape:
            return None
        count = shape[0]
        if not 0 < count <= limits.LABELS:
            raise TfbertError(f"the head of {self.source} has {count:,} outputs. {AGAIN}")
        numbers = [str(output) for output in range(count)]
        names = self.config.get("id2label") or {number: f"LABEL_{number}" for number in numbers}
        if not isinstance(names, dict) or set(names) != set(numbers):
            raise TfbertError(
                f"the head of {self.source} has {count} outputs, which id2label in its config.json "
                f"does not match. Give it a name for each of 0 to {count - 1}."
            )
        labels = tuple(str(names[number]) for number in numbers)
        if len(set(labels)) < count:
            raise TfbertError(
                f"id2label of {self.source} repeats a name. Give each output its own."
            )
        return labels

    def thresholds(self, outputs: int) -> tuple[float, ...]:
        """Return the tuned thresholds of a head with so many outputs, if it has any."""
        thresholds = self.inference_config.thresholds
        if not thresholds:
            return ()
        are_valid = (
            isinstance(thresholds, list)
            and len(thresholds) == outputs
            and all(type(value) is float and 0 < value < 1 for value in thresholds)
        )
        if not are_valid:
            raise TfbertError(
                f"the thresholds in the config.json of {self.source} are wrong. Give one number "
                f"between 0 and 1 for each of its {outputs} labels, or none."
            )
        return tuple(thresholds)

    def max_length(self, asked: int | None, pairs: bool = False) -> int:
        """Return the length to cut at, and refuse one that the model cannot take."""
        most = self.architecture.positions.most_tokens
        usual = _USUAL_LENGTH
        if self.sentence:
            usual = self.sentence.max_length or self.tokenizer.own_max_length or most
        elif self.is_published:
            usual = self.tokenizer.own_max_length or usual
        length = asked or min(most, usual)
        if length > most:
            raise TfbertError(
                f"max_length is {length}, but {self.source} has positions for {most} tokens. Set "
                f"{option('max_length')} to {most} or less."
            )
        texts = 2 if pairs else 1
        least = self.tokenizer.special_token_counts[texts] + texts
        if length < least:
            raise TfbertError(
                f"max_length {length} leaves no room for text beside the special tokens. Set "
                f"{option('max_length')} to {least} or more."
            )
        embeddings = self.architecture.embeddings
        if pairs and embeddings.reads_segments and embeddings.num_segments == 1:
            raise TfbertError(
                f"the tokenizer of {self.source} marks a pair's second text, but its weights have "
                "one segment (type_vocab_size). Use one text column, or another checkpoint."
            )
        return length

    def with_dropout(self, rate: float | None) -> "Checkpoint":
        if rate is None:
            return self
        config = self.config | dict.fromkeys(self.family.dropout_fields, rate)
        rates = config | dict.fromkeys(self.family.more_dropout_fields, rate)
        architecture = self.family.read_config(ConfigFields(rates, self.source))
        # The tokenizer and the tensors have settled these two.
        architecture = architecture.reading_segments(self.architecture.embeddings.reads_segments)
        architecture = replace(architecture, decoder=self.architecture.decoder)
        architecture = architecture.with_embedder(self.architecture.embedder)
        return replace(self, config=config, architecture=architecture, dropout=rate)

    def with_plain_search(self) -> "Checkpoint":
        """Return it without its own lengths, beams and penalties."""
        own = self.generation_config
        frame = {name: own[name] for name in FRAME_FIELDS if name in own}
        return replace(self, generation_config=frame)

    def as_embedder(self, pooling: str | None) -> "Checkpoint":
        """Put sentence-transformers' modules on the encoder, or on a bare one a pooling alone."""
        self.require_head(EMBEDDING, "embedding")
        if not self.is_embedder:
            width = self.architecture.width
            embedder = EmbedderLayers(poolings=(pooling or "mean",), pooled_width=width)
            return replace(self, sentence=SentenceSettings()).with_embedder(embedder)
        whole = self._with_modules(pooling)
        optional_fields(self.folder / MODEL_CONFIG, self.source).choice("model_type", EMBEDDER)
        return whole._with_sentence_settings()

    def as_cross_encoder(self) -> "Checkpoint":
        """Add the settings, and any modules, with which sentence-transformers scores pairs."""
        if sentence_kind(self.folder) != CROSS_ENCODER:
            return replace(self, sentence=SentenceSettings())
        has_modules = len(listed_modules(self.folder, self.source)) > 1
        return (self._with_modules(pooling=None) if has_modules else self)._with_sentence_settings()

    def _with_modules(self, pooling: str | None) -> "Checkpoint":
        embedder, tensors = read_modules(
            self.folder, self.source, self.architecture.width, pooling, bool(self.stored)
        )
        # In a few-shot model, the last layer gives the labels' logits and not the vector.
        if self.inference_config.task and self.config.get("id2label") and not embedder.scorer:
            embedder = replace(embedder, layers=embedder.layers[:-1])
        config = self.config
        if embedder.scorer and "tfbert" not in config:  # these were of a head that it once had
            config = config | {"id2label": None, "problem_type": None}
        whole = replace(self, config=config, stored=self.stored | tensors, other_head=None)
        return whole.with_embedder(embedder.with_dropout(self.dropout))

    def _with_sentence_settings(self) -> "Checkpoint":
        sentence = read_sentence_settings(self.folder, self.source)
        tokenizer = self.tokenizer
        if sentence.lower_cases and not lower_cases(tokenizer.cut_at(None)):
            tokenizer = tokenizer.lower_casing()
        return replace(self, tokenizer=tokenizer, sentence=sentence)

    def with_embedder(self, embedder: EmbedderLayers) -> "Checkpoint":
        return replace(self, architecture=self.architecture.with_embedder(embedder))

    def _logits_tensor(self, head: HeadClass) -> str:
        embedder = self.architecture.embedder
        if embedder:
            return f"{module_folder(embedder.classifier_number)}.linear.weight"
        return self.family.logits_tensor(head)
