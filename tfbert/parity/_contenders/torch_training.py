"""A PyTorch fine-tune from transformers' own parts, in the order in which Trainer uses them."""

import math
from dataclasses import dataclass
from typing import Any

import torch
import transformers
from safetensors.torch import load_file

from tfbert.parity._contenders.torch_tasks import Inputs, Texts, kind_for
from tfbert.parity._spec import Spec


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
    if spec.outputs:
        config.id2label = {i: str(i) for i in range(spec.outputs)}
        config.label2id = {str(i): i for i in range(spec.outputs)}
    if spec.head == "text":
        config.problem_type = spec.problem_type
    if dropout is not None:
        config.update({name: dropout for name in config.to_dict() if "dropout" in name})
    model = getattr(transformers, kind_for(spec).model_class).from_pretrained(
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


def texts_for(spec: Spec, style: Style) -> Texts:
    device = device_for(spec)
    padding = {
        "padding": "max_length" if style.pads_to_limit else "longest",
        "max_length": spec.config["max_length"] if style.pads_to_limit else None,
        "pad_to_multiple_of": 8 if style.tuned and device.type == "cuda" else None,
    }
    return kind_for(spec)(spec, device, padding)


class Training:
    def __init__(
        self, spec: Spec, style: Style, head: str, settings: dict[str, Any], steps: int
    ) -> None:
        self.config = config = spec.config | settings
        torch.manual_seed(config["seed"])
        self.model = load_model(spec, head, config["dropout"]).train()
        self._forward = torch.compile(self.model, dynamic=True) if style.compiled else self.model
        self._precision = getattr(torch, config["precision"]) if style.tuned else torch.float32
        self._texts = texts_for(spec, style)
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

    def backward(self, inputs: Inputs, **options: Any) -> Any:
        self.model.zero_grad()
        with self.autocast():
            outputs = self._texts.forward(self._forward, inputs, **options)
        if self._weighted_loss:
            logits, labels = outputs.logits.float(), inputs["labels"]
            flat = (logits.flatten(0, 1), labels.flatten()) if logits.ndim > 2 else (logits, labels)
            outputs.loss = self._weighted_loss(*flat)
        self.scaler.scale(outputs.loss).backward()
        return outputs

    def step(self, inputs: Inputs) -> torch.Tensor:
        loss = self.backward(inputs).loss.detach()
        self.scaler.unscale_(self._optimizer)
        if self.config["clip_norm"]:
            torch.nn.utils.clip_grad_norm_(self.model.parameters(), self.config["clip_norm"])
        scale = self.scaler.get_scale()
        self.scaler.step(self._optimizer)
        self.scaler.update()
        if self.scaler.get_scale() >= scale:  # a skipped step leaves the schedule alone
            self._schedule.step()
        return loss
