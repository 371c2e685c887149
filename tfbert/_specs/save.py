"""Write a model as a Hugging Face folder."""

from dataclasses import asdict
from pathlib import Path

from safetensors import SafetensorError
from safetensors.numpy import save_file

from tfbert._base.errors import raise_write_failure
from tfbert._base.files import atomic, to_json
from tfbert._checkpoints.checkpoint import FORMAT_VERSION, Usage
from tfbert._families.family import Arrays
from tfbert._specs.model_spec import ModelSpec

_OUTDATED = ("_name_or_path", "_num_labels", "num_labels", "finetuning_task", "torch_dtype")


def save_model(folder: Path, spec: ModelSpec, tensors: Arrays, usage: Usage) -> None:
    checkpoint, task = spec.checkpoint, spec.task
    config = {name: value for name, value in checkpoint.config.items() if name not in _OUTDATED}
    config |= {
        "architectures": [checkpoint.family.architecture_for(task.head)],
        "dtype": "float32",
        "tfbert": {"format_version": FORMAT_VERSION, **asdict(usage)},
    }
    if task.labels:
        config["problem_type"] = task.problem_type if task.head == "text" else None
        config["id2label"] = dict(enumerate(task.labels))
        config["label2id"] = {label: i for i, label in enumerate(task.labels)}
    tokenizer = checkpoint.tokenizer
    if task.head == "token":
        tokenizer = tokenizer.for_tagging()
    if usage.max_length:  # so that transformers' truncation=True cuts where training did
        tokenizer = tokenizer.with_config(model_max_length=usage.max_length)
    with atomic(folder) as spare:
        spare.mkdir()
        (spare / "config.json").write_text(to_json(config, indent=2) + "\n", encoding="utf-8")
        try:
            save_file(tensors, spare / "model.safetensors", metadata={"format": "pt"})
        except SafetensorError as error:
            raise_write_failure(str(error))
            raise
        # safetensors makes a file that only its owner can read.
        (spare / "model.safetensors").chmod((spare / "config.json").stat().st_mode)
        tokenizer.save(spare, config)
        if decoder := checkpoint.settings.decoder:
            generation = {
                "decoder_start_token_id": decoder.start_id,
                "eos_token_id": decoder.end_id,
                "pad_token_id": decoder.pad_id,
                "max_new_tokens": usage.max_target_length,
                "num_beams": usage.beams or 1,
            }
            (spare / "generation_config.json").write_text(to_json(generation, indent=2) + "\n")
