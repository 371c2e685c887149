"""A PyTorch fine-tune from transformers' own parts, in the order in which Trainer uses them."""

import math
from pkgutil import resolve_name
from typing import Any

import torch
import transformers
from safetensors.torch import load_file

from tfbert._contracts.reference import Inputs, Reference, Setup
from tfbert.parity._baselines import Baseline
from tfbert.parity._spec import Overrides, Spec


def device_for(spec: Spec) -> torch.device:
    if spec.config["device"] != "gpu":
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise RuntimeError(
            "tfbert runs on the GPU, but this torch has no CUDA; install one that has"
        )
    return torch.device("cuda")


def load_model(spec: Spec, head: str, dropout: float | None = None) -> Any:
    """Return transformers' model of the checkpoint, with the weights in the file `head`.

    transformers chooses its fastest attention, SDPA, for every model that has it.
    """
    config = transformers.AutoConfig.from_pretrained(spec.checkpoint, trust_remote_code=False)
    if spec.outputs:
        config.id2label = {i: str(i) for i in range(spec.outputs)}
        config.label2id = {str(i): i for i in range(spec.outputs)}
    if spec.problem_type:
        config.problem_type = spec.problem_type
    if dropout is not None:
        config.update({name: dropout for name in config.to_dict() if "dropout" in name})
    model = resolve_name(spec.reference).load_model(spec.checkpoint, config, spec.config)
    loaded = model.load_state_dict(load_file(head), strict=False)
    if loaded.unexpected_keys:
        raise ValueError(f"transformers' model has no {loaded.unexpected_keys}")
    return model.to(device_for(spec))


def task_for(spec: Spec, baseline: Baseline) -> Reference:
    """Return what tokenizes, pads and decodes for the job's task, padding as the baseline does."""
    device = device_for(spec)
    padding = {
        "padding": "max_length" if baseline.pads_to_limit else "longest",
        "max_length": spec.config["max_length"] if baseline.pads_to_limit else None,
        "pad_to_multiple_of": 8 if baseline.is_tuned and device.type == "cuda" else None,
    }
    setup = Setup(spec.checkpoint, spec.config, device, padding, spec.cls_only)
    return resolve_name(spec.reference).create(setup)


class Training:
    """A model with its optimizer, schedule and loss scaler."""

    def __init__(
        self, spec: Spec, baseline: Baseline, head: str, settings: Overrides, steps: int
    ) -> None:
        config: Overrides = spec.config | {"precision": spec.baseline_precision} | settings
        torch.manual_seed(config["seed"])
        self.config = config
        # Asking whether float16 skipped a step waits for the device, which a fast loop avoids.
        self.follows_skips = True
        self.model = load_model(spec, head, config["dropout"]).train()
        self.task = task_for(spec, baseline)
        self._device = self.model.device
        self._forward = torch.compile(self.model, dynamic=True) if baseline.compiles else self.model
        self._dtype = getattr(torch, config["precision"]) if baseline.is_tuned else torch.float32
        self._weighted_loss = _weighted_loss(spec, self._device)

        self._optimizer = torch.optim.AdamW(
            _parameter_groups(self.model, config["weight_decay"]),
            lr=config["learning_rate"],
            fused=None if baseline.pads_to_limit else True,  # torch-posted keeps PyTorch's default
        )
        warmup_steps = math.ceil(config["warmup"] * steps)
        self._schedule = transformers.get_linear_schedule_with_warmup(
            self._optimizer, warmup_steps, steps
        )
        self.scaler = torch.amp.GradScaler(self._device.type, enabled=self._dtype == torch.float16)

    def autocast(self) -> Any:
        if self._dtype == torch.float32:
            return torch.autocast(self._device.type, enabled=False)
        return torch.autocast(self._device.type, self._dtype)

    def backward(self, inputs: Inputs, **options: Any) -> Any:
        """Compute one batch's scaled gradients, and return the model's outputs."""
        self.model.zero_grad()
        with self.autocast():
            outputs = self.task.forward(self._forward, inputs, **options)
        if self._weighted_loss:
            logits = outputs.logits.float()
            labels = inputs["labels"]
            labels = labels.float() if labels.dtype == torch.bool else labels
            if logits.ndim > 2:  # a label for each token
                logits = logits.flatten(0, 1)
                labels = labels.flatten()
            outputs.loss = self._weighted_loss(logits, labels)
        self.scaler.scale(outputs.loss).backward()
        return outputs

    def step(self, inputs: Inputs) -> torch.Tensor:
        """Train on one batch, and return its loss."""
        loss = self.backward(inputs).loss.detach()
        self.scaler.unscale_(self._optimizer)
        if self.config["clip_norm"]:
            torch.nn.utils.clip_grad_norm_(self.model.parameters(), self.config["clip_norm"])
        scale_before = self.scaler.get_scale() if self.follows_skips else None
        self.scaler.step(self._optimizer)
        self.scaler.update()
        was_skipped = scale_before is not None and self.scaler.get_scale() < scale_before
        if not was_skipped:
            self._schedule.step()
        return loss


def _parameter_groups(model: Any, weight_decay: float) -> list[dict[str, Any]]:
    """Return the parameters that Trainer decays, and the others."""
    # Trainer's method uses nothing of its instance.
    decayed_names = transformers.Trainer.get_decay_parameter_names(None, model)
    parameters = dict(model.named_parameters())
    decayed = [parameters[name] for name in parameters if name in decayed_names]
    others = [parameters[name] for name in parameters if name not in decayed_names]
    return [
        {"params": decayed, "weight_decay": weight_decay},
        {"params": others, "weight_decay": 0.0},
    ]


def _weighted_loss(spec: Spec, device: torch.device) -> Any:
    """Return the loss with class weights, which transformers' models lack, or None."""
    if spec.class_weights is None:
        return None
    weights = torch.tensor(spec.class_weights, device=device)
    if spec.problem_type == "multi_label_classification":
        return torch.nn.BCEWithLogitsLoss(pos_weight=weights)
    return torch.nn.CrossEntropyLoss(weight=weights)
