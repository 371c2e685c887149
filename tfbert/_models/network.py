"""What every model is: a chain of named stages, whose weights carry their stage's name."""

from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import numpy as np

from tfbert._data.batching.batch import Batch
from tfbert._families.family import Architecture, Arrays
from tfbert._models import Tensor
from tfbert._models.layers import BuiltLayer, Linear


class State(NamedTuple):
    hidden: Any = ()
    biases: tuple[Tensor, ...] = ()  # T5's relative positions, for each group of rows
    memory: Any = ()  # the encoder's result, for a decoder


Stages = dict[str, Callable[[State], State]]


class Outputs(NamedTuple):
    logits: Tensor
    trail: dict[str, State]  # what each stage gave

    @property
    def states(self) -> list[Tensor]:
        """transformers' `hidden_states`, in which a stack's closing norm is part of its last."""
        states: list[Tensor] = []
        for name, state in self.trail.items():
            states[len(states) - (name in ("final", "last")) :] = [state.hidden]
        return states[:-1]


def follow(stages: Stages) -> Outputs:
    state, trail = State(), {}
    for name, stage in stages.items():
        trail[name] = state = stage(state)
    return Outputs(state.hidden, trail)


class Network(BuiltLayer):
    settings: Architecture
    kind: str  # of its head
    outputs: int
    cls_only = False  # whether the last block gives only each slot's first token

    def stages(self, batch: Batch, keys: Tensor | None) -> Stages:
        """Dropout is on where `keys`, from `token_keys`, are given. The last stage is the head."""
        raise NotImplementedError

    def call(self, batch: Batch, keys: Tensor | None = None) -> Outputs:
        return follow(self.stages(batch, keys))

    @property
    def linears(self) -> list[Linear]:
        """Those of the blocks."""
        found = (layer for layer in self._flatten_layers() if isinstance(layer, Linear))
        return sorted(
            (layer for layer in found if layer.name.startswith(("block_", "decoder_"))),
            key=lambda layer: layer.name,
        )

    @property
    def named(self) -> dict[str, keras.Variable]:
        return {weight.name: weight for weight in self.weights}

    def load(self, arrays: Arrays) -> None:
        """Empties `arrays` on the way, so that the weights are never held twice."""
        for name, weight in self.named.items():
            weight.assign(np.ascontiguousarray(arrays.pop(name), weight.dtype))

    def arrays(self) -> Arrays:
        return {name: weight.numpy() for name, weight in self.named.items()}
