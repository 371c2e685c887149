"""Write a model as a Hugging Face folder."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import save_file

from tfbert._base.errors import TfbertError, raise_write_failure
from tfbert._base.files import atomic, require_writable, to_json, user_path
from tfbert._checkpoints.generation import GENERATION_CONFIG, GENERATION_FIELDS
from tfbert._checkpoints.inference_config import InferenceConfig
from tfbert._checkpoints.sentence_files import (
    CROSS_ENCODER,
    CROSS_ENCODER_FIELDS,
    EMBEDDER,
    MODEL_CONFIG,
    SentenceSettings,
    activation_field,
    settings_files,
)
from tfbert._checkpoints.sentence_modules import module_files
from tfbert._checkpoints.tokenizer import CheckpointTokenizer
from tfbert._contracts.model_spec import ModelSpec
from tfbert._contracts.preprocessor import Preprocessor
from tfbert._families.family import Family
from tfbert._families.heads import EMBEDDING, SEQUENCE_CLASSIFICATION
from tfbert._families.weights import Arrays

# The code that `auto_map` names expects other names of tensors.
_OUTDATED = (
    "_name_or_path",
    "_num_labels",
    "num_labels",
    "finetuning_task",
    "torch_dtype",
    "auto_map",
)
_OF_HEADS = ("tfbert", "id2label", "label2id", "problem_type")


def save_model(
    folder: Path,
    spec: ModelSpec,
    tensors: Arrays,
    preprocessor: Preprocessor,
    trained_as: InferenceConfig,
) -> None:
    activation = spec.task.labels.activation
    # The tensors have been divided by any temperature already.
    trained_as = replace(
        trained_as, preprocessing=preprocessor.settings, activation=activation, temperature=1.0
    )
    config = _config(spec, trained_as)
    tokenizer = preprocessor.saved_tokenizer(spec.checkpoint.tokenizer)
    # So that transformers' truncation=True cuts where training did.
    tokenizer = tokenizer.with_config(model_max_length=preprocessor.max_length)
    tensors = tensors | spec.carried
    with atomic(folder) as temporary:
        if spec.architecture.embedder:
            _write_with_modules(temporary, spec, config, tensors, tokenizer)
        else:
            _write_folder(temporary, config, tensors, tokenizer)
        if spec.architecture.embedder or (preprocessor.prefix and _scores_pairs(spec, trained_as)):
            _write_sentence_files(temporary, spec, preprocessor)
        decoder = spec.architecture.decoder
        if decoder and spec.architecture.generates:
            _write_json(temporary / GENERATION_CONFIG, preprocessor.generation.as_config(decoder))


def save_encoder(
    folder: Path,
    family: Family,
    config: dict[str, Any],
    tensors: Arrays,
    tokenizer: CheckpointTokenizer,
) -> None:
    """Write an encoder that has no head."""
    config = {name: value for name, value in config.items() if name not in (*_OUTDATED, *_OF_HEADS)}
    config |= {"architectures": [f"{family.class_prefix}Model"], "dtype": "float32"}
    tensors = {name.removeprefix(family.tensor_prefix): array for name, array in tensors.items()}
    with atomic(folder) as temporary:
        _write_folder(temporary, config, tensors, tokenizer)


def new_folder(given: str | os.PathLike[str]) -> Path:
    folder = user_path(given)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise TfbertError(f"{folder} exists already. Give a new or empty folder.")
    require_writable(folder, "folder")
    return folder


def _write_folder(
    folder: Path, config: dict[str, Any], tensors: Arrays, tokenizer: CheckpointTokenizer
) -> None:
    folder.mkdir()
    _write_json(folder / "config.json", config)
    _write_tensors(folder / "model.safetensors", tensors, like=folder)
    tokenizer.save(folder, config)


def _write_with_modules(
    folder: Path,
    spec: ModelSpec,
    config: dict[str, Any],
    tensors: Arrays,
    tokenizer: CheckpointTokenizer,
) -> None:
    """Write a bare encoder, and beside it the tensors of sentence-transformers' modules."""
    family = spec.checkpoint.family
    by_module: dict[str, Arrays] = {}
    for name in (name for row in spec.head_rows for name in row.theirs):
        module, _, own_name = name.partition(".")
        by_module.setdefault(module, {})[own_name] = tensors.pop(name)
    bare = {name.removeprefix(family.tensor_prefix): array for name, array in tensors.items()}
    if spec.task.labels.names and SEQUENCE_CLASSIFICATION in family.heads:
        # transformers would put a random classifier under our labels. It refuses one of no size.
        bare[family.logits_tensor(SEQUENCE_CLASSIFICATION)] = np.empty(0, np.float32)
    _write_folder(folder, config, bare, tokenizer)
    for module, own_tensors in by_module.items():
        (folder / module).mkdir()
        _write_tensors(folder / module / "model.safetensors", own_tensors, like=folder)


def _write_sentence_files(folder: Path, spec: ModelSpec, preprocessor: Preprocessor) -> None:
    embedder = spec.architecture.embedder
    settings = spec.checkpoint.sentence or SentenceSettings()
    settings = replace(settings, max_length=preprocessor.max_length)
    settings = settings.with_default_prompt(preprocessor.prefix)
    kind = CROSS_ENCODER if spec.task.labels_whole_texts else EMBEDDER
    files = settings_files(settings, kind, has_head=embedder is None)
    if embedder and kind == EMBEDDER:
        files[MODEL_CONFIG]["truncate_dim"] = embedder.kept_width
    for name, content in (files | module_files(embedder, len(spec.task.labels))).items():
        (folder / name).parent.mkdir(exist_ok=True)
        _write_json(folder / name, content)


def _scores_pairs(spec: ModelSpec, trained_as: InferenceConfig) -> bool:
    """Return whether sentence-transformers' CrossEncoder is a way to run the model."""
    if not spec.task.labels_whole_texts:
        return False
    return len(trained_as.text) > 1 if trained_as.text else spec.checkpoint.sentence is not None


def _write_tensors(path: Path, tensors: Arrays, like: Path) -> None:
    """The file gets the permissions of the config.json in the folder `like`."""
    try:
        save_file(tensors, path, metadata={"format": "pt"})
    except SafetensorError as error:
        raise_write_failure(str(error))
        raise
    # safetensors makes a file that only its owner can read.
    path.chmod((like / "config.json").stat().st_mode)


def _config(spec: ModelSpec, trained_as: InferenceConfig) -> dict[str, Any]:
    checkpoint = spec.checkpoint
    dropped = (*_OUTDATED, *_OF_HEADS, *GENERATION_FIELDS, *CROSS_ENCODER_FIELDS)
    config = {name: value for name, value in checkpoint.config.items() if name not in dropped}
    head = EMBEDDING if spec.architecture.embedder else spec.task.head
    config["architectures"] = [checkpoint.family.class_name(head)]
    if _scores_pairs(spec, trained_as):
        labels = spec.task.labels
        has_own_probabilities = labels.has_probabilities and not labels.are_exclusive
        config |= activation_field("sigmoid" if has_own_probabilities else labels.activation)
    config["dtype"] = "float32"
    config["tfbert"] = trained_as.as_entry()
    names = spec.task.labels.names
    if names:
        config["problem_type"] = spec.task.problem_type
        config["id2label"] = dict(enumerate(names))
        config["label2id"] = {name: output for output, name in enumerate(names)}
    return config


def _write_json(path: Path, value: Any) -> None:
    path.write_text(to_json(value, indent=2) + "\n", encoding="utf-8")
