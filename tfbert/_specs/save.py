"""Write a model as a Hugging Face folder."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.numpy import save_file

from tfbert._base.errors import raise_write_failure
from tfbert._base.files import atomic, to_json
from tfbert._checkpoints.usage import FORMAT_VERSION, Usage
from tfbert._families.architecture import Decoder
from tfbert._families.weights import Arrays
from tfbert._specs.model_spec import ModelSpec

_OUTDATED = ("_name_or_path", "_num_labels", "num_labels", "finetuning_task", "torch_dtype")


def save_model(folder: Path, spec: ModelSpec, tensors: Arrays, usage: Usage) -> None:
    config = _config(spec, usage)
    tokenizer = spec.task.preprocessor_type.saved_tokenizer(spec.checkpoint.tokenizer)
    if usage.max_length:  # so that transformers' truncation=True cuts where training did
        tokenizer = tokenizer.with_config(model_max_length=usage.max_length)
    with atomic(folder) as spare:
        spare.mkdir()
        _write_json(spare / "config.json", config)
        try:
            save_file(tensors, spare / "model.safetensors", metadata={"format": "pt"})
        except SafetensorError as error:
            raise_write_failure(str(error))
            raise
        # safetensors makes a file that only its owner can read.
        (spare / "model.safetensors").chmod((spare / "config.json").stat().st_mode)
        tokenizer.save(spare, config)
        decoder = spec.architecture.decoder
        if decoder:
            _write_json(spare / "generation_config.json", _generation_config(decoder, usage))


def _config(spec: ModelSpec, usage: Usage) -> dict[str, Any]:
    checkpoint = spec.checkpoint
    config = {name: value for name, value in checkpoint.config.items() if name not in _OUTDATED}
    config["architectures"] = [checkpoint.family.class_name(spec.task.head)]
    config["dtype"] = "float32"
    config["tfbert"] = {"format_version": FORMAT_VERSION, **asdict(usage)}
    names = spec.task.labels.names
    if names:
        config["problem_type"] = spec.task.problem_type
        config["id2label"] = dict(enumerate(names))
        config["label2id"] = {name: output for output, name in enumerate(names)}
    return config


def _generation_config(decoder: Decoder, usage: Usage) -> dict[str, Any]:
    return {
        "decoder_start_token_id": decoder.start_id,
        "eos_token_id": decoder.end_id,
        "pad_token_id": decoder.pad_id,
        "max_new_tokens": usage.max_target_length,
        "num_beams": usage.beams or 1,
    }


def _write_json(path: Path, value: dict[str, Any]) -> None:
    path.write_text(to_json(value, indent=2) + "\n", encoding="utf-8")
