"""Write a classifier as a Hugging Face folder."""

from dataclasses import asdict
from pathlib import Path

from safetensors.numpy import save_file

from tfbert._checkpoints.checkpoint import FORMAT_VERSION, Usage
from tfbert._checkpoints.family import Arrays
from tfbert._checkpoints.head import Start
from tfbert._files import atomic, to_json

_OUTDATED = ("_name_or_path", "_num_labels", "num_labels", "finetuning_task", "torch_dtype")


def save_classifier(folder: Path, start: Start, tensors: Arrays, usage: Usage) -> None:
    checkpoint, task = start.checkpoint, start.task
    config = {name: value for name, value in checkpoint.config.items() if name not in _OUTDATED}
    config |= {
        "architectures": [checkpoint.family.architecture],
        "dtype": "float32",
        "problem_type": task.problem_type,
        "id2label": dict(enumerate(task.labels)),
        "label2id": {label: i for i, label in enumerate(task.labels)},
        "tfbert": {"format_version": FORMAT_VERSION, **asdict(usage)},
    }
    with atomic(folder) as spare:
        spare.mkdir()
        (spare / "config.json").write_text(to_json(config, indent=2) + "\n", encoding="utf-8")
        save_file(tensors, spare / "model.safetensors", metadata={"format": "pt"})
        # safetensors makes a file that only its owner can read.
        (spare / "model.safetensors").chmod((spare / "config.json").stat().st_mode)
        checkpoint.tokenizer.save(spare, config)
