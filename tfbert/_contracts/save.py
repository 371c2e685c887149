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
from tfbert._checkpoints.inference_config import InferenceConfig
from tfbert._checkpoints.sentence_files import json_files
from tfbert._checkpoints.tokenizer import CheckpointTokenizer
from tfbert._contracts.model_spec import ModelSpec
from tfbert._contracts.preprocessor import Generation, Preprocessor
from tfbert._families.architecture import Decoder
from tfbert._families.family import Family
from tfbert._families.heads import SEQUENCE_CLASSIFICATION
from tfbert._families.weights import Arrays

_OUTDATED = ("_name_or_path", "_num_labels", "num_labels", "finetuning_task", "torch_dtype")
_OF_HEADS = ("tfbert", "id2label", "label2id", "problem_type")


def save_model(
    folder: Path,
    spec: ModelSpec,
    tensors: Arrays,
    preprocessor: Preprocessor,
    trained_as: InferenceConfig,
) -> None:
    config = _config(spec, replace(trained_as, preprocessing=preprocessor.settings))
    tokenizer = preprocessor.saved_tokenizer(spec.checkpoint.tokenizer)
    # So that transformers' truncation=True cuts where training did.
    tokenizer = tokenizer.with_config(model_max_length=preprocessor.max_length)
    tensors = tensors | spec.carried
    with atomic(folder) as temporary:
        if spec.architecture.embedder:
            _write_embedder(temporary, spec, config, tensors, tokenizer, preprocessor)
        else:
            _write_folder(temporary, config, tensors, tokenizer)
        decoder = spec.architecture.decoder
        if decoder:
            generation = _generation_config(decoder, preprocessor.generation)
            _write_json(temporary / "generation_config.json", generation)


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
    _write_tensors(folder / "model.safetensors", tensors)
    tokenizer.save(folder, config)


def _write_embedder(
    folder: Path,
    spec: ModelSpec,
    config: dict[str, Any],
    tensors: Arrays,
    tokenizer: CheckpointTokenizer,
    preprocessor: Preprocessor,
) -> None:
    """Write a bare encoder, and beside it sentence-transformers' modules."""
    checkpoint = spec.checkpoint
    assert spec.architecture.embedder
    assert checkpoint.sentence
    by_module: dict[str, Arrays] = {}
    for name in (name for row in spec.head_rows for name in row.theirs):
        module, _, own_name = name.partition(".")
        by_module.setdefault(module, {})[own_name] = tensors.pop(name)
    prefix = checkpoint.family.tensor_prefix
    bare = {name.removeprefix(prefix): array for name, array in tensors.items()}
    if spec.task.labels.names and SEQUENCE_CLASSIFICATION in checkpoint.family.heads:
        # transformers would put a random classifier under our labels. It refuses one of no size.
        bare[checkpoint.family.logits_tensor(SEQUENCE_CLASSIFICATION)] = np.empty(0, np.float32)
    _write_folder(folder, config, bare, tokenizer)

    settings = replace(checkpoint.sentence, max_length=preprocessor.max_length)
    settings = settings.with_default_prompt(preprocessor.prefix)
    outputs = len(spec.task.labels)
    for name, content in json_files(spec.architecture.embedder, settings, outputs).items():
        (folder / name).parent.mkdir(exist_ok=True)
        _write_json(folder / name, content)
    for module, own_tensors in by_module.items():
        _write_tensors(folder / module / "model.safetensors", own_tensors)


def _write_tensors(path: Path, tensors: Arrays) -> None:
    try:
        save_file(tensors, path, metadata={"format": "pt"})
    except SafetensorError as error:
        raise_write_failure(str(error))
        raise
    # safetensors makes a file that only its owner can read.
    path.chmod(path.with_name("config.json").stat().st_mode)


def _config(spec: ModelSpec, trained_as: InferenceConfig) -> dict[str, Any]:
    checkpoint = spec.checkpoint
    dropped = (*_OUTDATED, *_OF_HEADS)
    config = {name: value for name, value in checkpoint.config.items() if name not in dropped}
    config["architectures"] = [checkpoint.family.class_name(spec.task.head)]
    config["dtype"] = "float32"
    config["tfbert"] = trained_as.as_entry()
    names = spec.task.labels.names
    if names:
        config["problem_type"] = spec.task.problem_type
        config["id2label"] = dict(enumerate(names))
        config["label2id"] = {name: output for output, name in enumerate(names)}
    return config


def _generation_config(decoder: Decoder, generation: Generation) -> dict[str, Any]:
    return {
        "decoder_start_token_id": decoder.start_id,
        "eos_token_id": decoder.end_id,
        "pad_token_id": decoder.pad_id,
        "max_new_tokens": generation.most_tokens,
        "num_beams": generation.beams,
    }


def _write_json(path: Path, value: Any) -> None:
    path.write_text(to_json(value, indent=2) + "\n", encoding="utf-8")
