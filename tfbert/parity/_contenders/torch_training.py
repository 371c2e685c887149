"""A PyTorch fine-tune from transformers' own parts, in the order in which Trainer uses them."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import transformers
from safetensors.torch import load_file

from tfbert.parity._spec import Spec

_CHUNK = 10_000


@dataclass(frozen=True)
class Style:
    """How one rival is set up."""

    pads_to_limit: bool = False
    tuned: bool = False
    compiled: bool = False


STYLES = {
    "torch-posted": Style(pads_to_limit=True),
    "torch-default": Style(),
    "torch-tuned": Style(tuned=True),
    "torch-compiled": Style(tuned=True, compiled=True),
}


def device_for(spec: Spec) -> torch.device:
    if spec.config["device"] == "gpu" and not torch.cuda.is_available():
        raise RuntimeError(
            "tfbert runs on the GPU, but this torch has no CUDA; install one that has"
        )
    return torch.device("cuda" if spec.config["device"] == "gpu" else "cpu")


def load_model(spec: Spec, head: str, dropout: float | None) -> Any:
    config = transformers.AutoConfig.from_pretrained(spec.checkpoint, trust_remote_code=False)
    config.id2label = {i: str(i) for i in range(spec.outputs)}
    config.label2id = {str(i): i for i in range(spec.outputs)}
    config.problem_type = spec.problem_type
    if dropout is not None:
        config.update({name: dropout for name in config.to_dict() if "dropout" in name})
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        spec.checkpoint,
        config=config,
        dtype=torch.float32,
        attn_implementation="sdpa",
        ignore_mismatched_sizes=True,
        weights_only=True,
        trust_remote_code=False,
    )
    if unknown := model.load_state_dict(load_file(head), strict=False).unexpected_keys:
        raise ValueError(f"transformers' model has no {unknown}")
    return model.to(device_for(spec))


def _weighted_loss(spec: Spec, device: torch.device) -> Any:
    if spec.class_weights is None:
        return None
    weights = torch.tensor(spec.class_weights, device=device)
    if spec.problem_type == "multi_label_classification":
        return torch.nn.BCEWithLogitsLoss(pos_weight=weights)
    return torch.nn.CrossEntropyLoss(weight=weights)


class Texts:
    """transformers' tokenizer and collator."""

    def __init__(self, spec: Spec, style: Style) -> None:
        self._limit, self._device = spec.config["max_length"], device_for(spec)
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(
            spec.checkpoint, padding_side="right", trust_remote_code=False
        )
        self._collator = transformers.DataCollatorWithPadding(
            self._tokenizer,
            padding="max_length" if style.pads_to_limit else "longest",
            max_length=self._limit if style.pads_to_limit else None,
            pad_to_multiple_of=8 if style.tuned and self._device.type == "cuda" else None,
        )

    def encode(self, columns: list[list[str]]) -> list[dict[str, list[int]]]:
        features = []
        for start in range(0, len(columns[0]), _CHUNK):
            chunk = (column[start : start + _CHUNK] for column in columns)
            fields = self._tokenizer(*chunk, truncation=True, max_length=self._limit)
            features += [
                dict(zip(fields, row, strict=True)) for row in zip(*fields.values(), strict=True)
            ]
        return features

    def collate(self, features: list[dict[str, list[int]]]) -> dict[str, torch.Tensor]:
        return {name: value.to(self._device) for name, value in self._collator(features).items()}


class Training:
    def __init__(
        self, spec: Spec, style: Style, head: str, settings: dict[str, Any], steps: int
    ) -> None:
        self.config = config = spec.config | settings
        torch.manual_seed(config["seed"])
        self.model = load_model(spec, head, config["dropout"]).train()
        self._forward = torch.compile(self.model, dynamic=True) if style.compiled else self.model
        self._precision = getattr(torch, config["precision"]) if style.tuned else torch.float32
        self._targets = spec.targets()
        # Trainer's method uses nothing of its instance.
        decaying = transformers.Trainer.get_decay_parameter_names(None, self.model)
        named = list(self.model.named_parameters())
        groups = [
            {
                "params": [p for n, p in named if n in decaying],
                "weight_decay": config["weight_decay"],
            },
            {"params": [p for n, p in named if n not in decaying], "weight_decay": 0.0},
        ]
        fused = None if style.pads_to_limit else True
        self._optimizer = torch.optim.AdamW(groups, lr=config["learning_rate"], fused=fused)
        warmup = math.ceil(config["warmup"] * steps)
        self._schedule = transformers.get_linear_schedule_with_warmup(
            self._optimizer, warmup, steps
        )
        self._device = self.model.device
        self._weighted_loss = _weighted_loss(spec, self._device)
        self.scaler = torch.amp.GradScaler(
            self._device.type, enabled=self._precision == torch.float16
        )

    def autocast(self) -> Any:
        is_reduced = self._precision != torch.float32
        return torch.autocast(
            self._device.type, self._precision if is_reduced else None, is_reduced
        )

    def backward(self, inputs: dict[str, torch.Tensor], rows: list[int], **options: Any) -> Any:
        targets = self._targets[rows]
        labels = torch.from_numpy(targets.astype(np.int64 if targets.ndim == 1 else np.float32))
        self.model.zero_grad()
        with self.autocast():
            outputs = self._forward(**inputs, labels=(labels := labels.to(self._device)), **options)
        if self._weighted_loss:
            outputs.loss = self._weighted_loss(outputs.logits.float(), labels)
        self.scaler.scale(outputs.loss).backward()
        return outputs

    def step(self, inputs: dict[str, torch.Tensor], rows: list[int]) -> torch.Tensor:
        loss = self.backward(inputs, rows).loss.detach()
        self.scaler.unscale_(self._optimizer)
        if self.config["clip_norm"]:
            torch.nn.utils.clip_grad_norm_(self.model.parameters(), self.config["clip_norm"])
        scale = self.scaler.get_scale()
        self.scaler.step(self._optimizer)
        self.scaler.update()
        if self.scaler.get_scale() >= scale:  # a skipped step leaves the schedule alone
            self._schedule.step()
        return loss
