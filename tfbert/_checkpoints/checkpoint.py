"""A checkpoint, opened and checked. One loader serves a hub id, a folder and a run."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tfbert._base.errors import TfbertError, listing
from tfbert._base.options import option
from tfbert._checkpoints.assumed import assumptions, guess_model_type
from tfbert._checkpoints.folder import ModelFolder
from tfbert._checkpoints.formats.stored import AGAIN
from tfbert._checkpoints.hub import Repository, local_folder
from tfbert._checkpoints.inference_config import InferenceConfig
from tfbert._checkpoints.json_files import read_json
from tfbert._checkpoints.other_heads import other_head
from tfbert._checkpoints.preset import Preset, is_preset
from tfbert._checkpoints.sentence_files import (
    MODULES,
    SentenceSettings,
    read_modules,
    read_sentence_settings,
)
from tfbert._checkpoints.tensors import (
    StoredTensors,
    by_standard_name,
    is_output_tied,
    require_body,
    with_shared_table,
)
from tfbert._checkpoints.tokenizer import CheckpointTokenizer, open_tokenizer
from tfbert._checkpoints.tokenizer_fit import check_fit, has_capitals, lower_cases
from tfbert._data.readers import limits
from tfbert._families.architecture import Architecture
from tfbert._families.config_fields import UNSUPPORTED_FIELDS, ConfigFields
from tfbert._families.embedder import EmbedderLayers, dense_folder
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
    family: Family
    architecture: Architecture
    stored: StoredTensors
    tokenizer: CheckpointTokenizer
    inference_config: InferenceConfig
    assumed: tuple[str, ...]  # in words, what was assumed about the parts that it lacks
    is_native: bool  # whether transformers loads `folder` as tfbert does
    other_head: str | None  # in words, a head that it has and tfbert cannot run
    sentence: SentenceSettings | None = None  # once it is taken as an embedder

    @property
    def is_embedder(self) -> bool:
        """Whether it has sentence-transformers' modules. Its cross-encoders may have some too."""
        labelling = (SEQUENCE_CLASSIFICATION, TOKEN_CLASSIFICATION)
        is_classifier = self.config.get("architectures") and self.trained_head in labelling
        return (self.folder / MODULES).is_file() and not is_classifier

    @property
    def named_head(self) -> HeadClass | None:
        """The class of head that the config names, whether or not its tensors are there."""
        return self.family.stored_head(self.config)

    @property
    def trained_head(self) -> HeadClass | None:
        """The class of a head that the checkpoint has beside its encoder, if there is one."""
        if self.architecture.embedder:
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
        if family.pretrained_head and not self.architecture.decoder and head != EMBEDDING:
            raise TfbertError(
                f"{self.source} only embeds texts. Use {option('task', 'embedding')}."
            )
        if head in family.heads and head not in self.architecture.heads:
            raise TfbertError(
                f"the config of {self.source} asks for a head that {head.purpose} in a way that "
                "tfbert lacks (tie_word_embeddings, decoder_bias or legacy). Use another model."
            )
        if family.has_head(head):
            return
        if family.pretrained_head:
            raise TfbertError(
                f"{self.source} only {family.pretrained_head.purpose}, so it cannot do {task}. Use "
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
        return replace(self, config=config, architecture=architecture)

    def as_embedder(self, pooling: str | None) -> "Checkpoint":
        """Put sentence-transformers' modules on the encoder, or on a bare one a pooling alone."""
        width = self.architecture.width
        if not self.is_embedder:
            embedder = EmbedderLayers(poolings=(pooling or "mean",), pooled_width=width)
            return replace(self, sentence=SentenceSettings()).with_embedder(embedder)
        embedder, tensors = read_modules(
            self.folder, self.source, width, pooling, bool(self.stored)
        )
        # In a few-shot model, the last layer gives the labels' logits and not the vector.
        if self.inference_config.task and self.config.get("id2label"):
            embedder = replace(embedder, layers=embedder.layers[:-1])
        sentence = read_sentence_settings(self.folder, self.source)
        tokenizer = self.tokenizer
        if sentence.lower_cases and not lower_cases(tokenizer.cut_at(None)):
            tokenizer = tokenizer.lower_casing()
        stored = self.stored | tensors
        whole = replace(
            self, stored=stored, tokenizer=tokenizer, sentence=sentence, other_head=None
        )
        return whole.with_embedder(embedder)

    def with_embedder(self, embedder: EmbedderLayers) -> "Checkpoint":
        return replace(self, architecture=self.architecture.with_embedder(embedder))

    def _logits_tensor(self, head: HeadClass) -> str:
        embedder = self.architecture.embedder
        if embedder:
            return f"{dense_folder(embedder.classifier_number)}.linear.weight"
        return self.family.logits_tensor(head)


def open_checkpoint(model: str, revision: str | None = None, weights: bool = True) -> Checkpoint:
    """Open a hub id, a folder or a run. Unless `weights`, no weights are downloaded or listed."""
    local = local_folder(model)
    if local and revision:
        raise TfbertError(
            f"{model} is a folder, which has no revisions. Remove {option('revision')}."
        )
    commit = None
    if local:
        model_folder = _model_folder(local, model)
        files = {file.name for file in local.glob("*")}
    else:
        repository = Repository(model, revision)
        model_folder, files = _download(repository, model, weights)
        commit = repository.commit

    config, family, architecture = _read_config(model_folder)
    stored = by_standard_name(model_folder.tensors(family), family) if weights else {}
    if "tfbert" in config and MODULES in files:  # a few-shot model has a classifier of no size
        stored = {name: tensor for name, tensor in stored.items() if tensor.shape != (0,)}
    if weights and architecture.decoder:
        stored = with_shared_table(stored)
        decoder = replace(architecture.decoder, is_tied=is_output_tied(stored))
        has_decoder = MODULES not in files or any(name.startswith("decoder.") for name in stored)
        architecture = replace(architecture, decoder=decoder if has_decoder else None)
    head = other_head(config, stored, files)
    if weights:
        require_body(stored, family, architecture, model, head)

    tokenizer, keeps_capitals = _open_tokenizer(model_folder, config)
    # Published files belong together, and a run's were checked when it was trained.
    is_trusted = local is None or "tfbert" in config or bool(config.get("trust_tokenizer"))
    check_fit(tokenizer, architecture, config, model, is_trusted)
    is_h5 = any(tensor.file.suffix == ".h5" for tensor in stored.values())
    return Checkpoint(
        source=model,
        folder=model_folder.folder,
        commit=commit,
        config=config,
        family=family,
        architecture=architecture.reading_segments(tokenizer.gives_segments),
        stored=stored,
        tokenizer=tokenizer,
        inference_config=InferenceConfig.read(config, model_folder.folder / "config.json"),
        assumed=tuple(assumptions(model_folder, config, family, stored, tokenizer)),
        is_native=not (is_h5 or keeps_capitals) and "model_type" in model_folder.config(),
        other_head=head,
    )


def named_family(model: str, revision: str | None) -> Family | None:
    """Return the family that a model's config.json names. Nothing else is downloaded."""
    folder = local_folder(model) or Repository(model, revision).folder
    return FAMILIES.get(str(read_json(folder / "config.json").get("model_type")))


def _model_folder(folder: Path, source: str) -> ModelFolder:
    return Preset(folder, source) if is_preset(folder) else ModelFolder(folder, source)


def _download(repository: Repository, source: str, weights: bool) -> tuple[ModelFolder, set[str]]:
    """Return the downloaded folder, and the names of all of the repository's files."""
    model_folder = _model_folder(repository.folder, source)
    _read_config(model_folder)  # so that an unusable model is refused before it is downloaded
    files = {file.name for file in repository.folder.glob("*")}

    def needed(names: list[str]) -> list[str]:
        files.update(names)  # a file that is not downloaded may still show what the model is
        return replace(model_folder, folder=repository.folder).needed(names, weights)

    repository.fetch(needed)
    return replace(model_folder, folder=repository.folder), files


def _read_config(model_folder: ModelFolder) -> tuple[dict[str, Any], Family, Architecture]:
    config = model_folder.config()
    source = model_folder.source
    config.setdefault("model_type", guess_model_type(config, FAMILIES))
    model_type = config["model_type"]
    if model_type is None:
        raise TfbertError(
            f"the config.json of {source} names no model_type. Add one of "
            f"{listing(FAMILIES, most=len(FAMILIES))}."
        )
    if str(model_type) not in FAMILIES:
        raise TfbertError(
            f"{source} has the model type {model_type!r}, which tfbert does not support. "
            f"Choose a model of one of these types: {listing(FAMILIES, most=len(FAMILIES))}."
        )
    fields = ConfigFields(config, source)
    fields.refuse_if_set(*UNSUPPORTED_FIELDS)
    family = FAMILIES[model_type]
    return config, family, family.read_config(fields)


def _open_tokenizer(
    model_folder: ModelFolder, config: dict[str, Any]
) -> tuple[CheckpointTokenizer, bool]:
    """Return the tokenizer, and whether it keeps capitals that transformers would lower-case."""
    folder = model_folder.tokenizer_folder()
    tokenizer = open_tokenizer(folder, config, model_folder.source)
    if (folder / "tokenizer_config.json").is_file() or config.get("trust_tokenizer"):
        return tokenizer, False
    uncut = tokenizer.cut_at(None)
    if lower_cases(uncut) and has_capitals(uncut.get_vocab()):
        return open_tokenizer(folder, config, model_folder.source, do_lower_case=False), True
    return tokenizer, False
