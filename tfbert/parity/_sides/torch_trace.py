"""Record PyTorch's trace for the numerics stage. `_tolerances` describes its contents."""

from typing import Any

import numpy as np
import torch

from tfbert._contracts.reference import Feature, Inputs, Reference
from tfbert.parity._process import OnProgress
from tfbert.parity._sides.torch_training import Training

TorchTrace = dict[str, np.ndarray]


def trace_token_ids(task: Reference, features: list[Feature]) -> TorchTrace:
    """Return the token ids of some examples, followed by their labels if those are ids."""
    ids = []
    segments = []
    for feature in features:
        row_ids = task.ids(feature)
        ids.append(row_ids)
        segments.append(feature.get("token_type_ids", [0] * len(row_ids)))
    if task.labels_are_ids:
        for feature in features:
            ids.append(feature["labels"])
            segments.append([0] * len(feature["labels"]))
    return {
        "ids": np.concatenate(ids),
        "segments": np.concatenate(segments),
        "lengths": np.array([len(row_ids) for row_ids in ids]),
    }


def trace_training(training: Training, steps: list[Inputs], on_progress: OnProgress) -> TorchTrace:
    """Train to the end, and return the first step's numbers, every loss and the weights' moves."""
    parameters = _compared_parameters(training)
    first_weights = {name: _to_numpy(parameter) for name, parameter in parameters.items()}
    trace = _trace_first_step(training, steps[0])
    losses = []
    for inputs in steps:
        losses.append(training.step(inputs).item())
        on_progress(len(losses))
    trace["losses"] = np.array(losses)
    for name, parameter in parameters.items():
        trace[f"updates/{name}"] = _to_numpy(parameter) - first_weights[name]
    return trace


def flip_last_bits(model: Any) -> None:
    """Flip the last bit of a random half of the weights. Zeros stay zero."""
    generator = torch.Generator().manual_seed(0)
    for parameter in model.parameters():
        weight = parameter.data
        flips = torch.randint(2, weight.shape, generator=generator, dtype=torch.int32)
        flips = flips.to(weight.device).masked_fill(weight == 0, 0)
        weight.view(torch.int32).bitwise_xor_(flips)


def _compared_parameters(training: Training) -> dict[str, Any]:
    """A tied table goes by its name among the embeddings, as in a checkpoint."""
    model = training.model
    names = {parameter: name for name, parameter in model.named_parameters()}
    for name, parameter in model.named_parameters(remove_duplicate=False):
        if ".embeddings." in name:
            names[parameter] = name
    inert = training.task.inert_parameters(model)
    return {name: parameter for parameter, name in names.items() if not name.endswith(inert)}


def _trace_first_step(training: Training, inputs: Inputs) -> TorchTrace:
    outputs = training.backward(inputs, output_hidden_states=True)
    states, logits = training.task.traced(outputs, inputs)
    trace = {f"states/{i}": _to_numpy(state) for i, state in enumerate(states)}
    trace["logits"] = _to_numpy(logits)
    trace["loss"] = _to_numpy(outputs.loss[None])
    loss_scale = training.scaler.get_scale()
    for name, parameter in _compared_parameters(training).items():
        trace[f"gradients/{name}"] = _to_numpy(parameter.grad / loss_scale)
    return trace


def _to_numpy(tensor: torch.Tensor) -> np.ndarray:
    return tensor.detach().float().cpu().numpy().copy()
