"""What every model is: a chain of named stages, whose weights carry their stage's name."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self

import keras
import numpy as np
from keras import ops

from tfbert._base.private_names import layers_within
from tfbert._data.batching.batch import Batch
from tfbert._families.architecture import Architecture
from tfbert._families.heads import Axis, HeadClass
from tfbert._families.weights import Arrays
from tfbert._models import Tensor
from tfbert._models.layers import BuiltLayer, Linear
from tfbert._models.losses import (
    PLAIN_LOSS,
    ClassWeights,
    LossOptions,
    RowLosses,
    SummedLoss,
    custom_losses,
    sum_losses,
)
from tfbert._models.slots import token_slots

_CLOSING_NORMS = ("final", "last")  # the stages after the encoder's blocks and the decoder's


class State(NamedTuple):
    hidden: Any = ()
    biases: tuple[Tensor, ...] = ()  # of relative positions, for each group of rows
    memory: Any = ()  # the encoder's output, for a decoder
    distances: Any = ()  # their vectors, for disentangled attention


Stages = dict[str, Callable[[State], State]]


def run_stages(stages: Stages) -> dict[str, State]:
    """Return what each stage gives."""
    state = State()
    results = {}
    for name, stage in stages.items():
        state = stage(state)
        results[name] = state
    return results


class Outputs(NamedTuple):
    logits: Tensor
    by_stage: dict[str, State]

    @property
    def hidden_states(self) -> list[Tensor]:
        """transformers' `hidden_states`, in which a stack's closing norm is part of its last."""
        states: list[Tensor] = []
        for name, state in self.by_stage.items():
            if name in _CLOSING_NORMS:
                states[-1] = state.hidden
            elif name != "head":
                states.append(state.hidden)
        return states


class Network(BuiltLayer):
    """A task's `head.py` has a subclass, made from (architecture, outputs, dtypes, used_ids)."""

    head_class: ClassVar[HeadClass]

    def __init__(self, name: str, architecture: Architecture, outputs: int) -> None:
        super().__init__(name)
        self.architecture = architecture
        self.outputs = outputs

    @property
    def cls_only(self) -> bool:
        """Whether the last block gives only each slot's first token."""
        return self.architecture.reads_first_tokens(self.head_class)

    def stages(self, batch: Batch, dropout_seeds: Tensor | None) -> Stages:
        """Return the stages, the last of which is "head". Dropout is on if seeds are given."""
        raise NotImplementedError

    def variant(self, architecture: Architecture) -> Self:
        """Return a network with this one's very weights. Only its pooling may differ."""
        other = object.__new__(type(self))  # `copy` would save and load a Keras layer
        other.__dict__.update(self.__dict__, architecture=architecture)
        return other

    def row_losses(self, logits: Tensor, targets: Tensor, class_weights: ClassWeights) -> RowLosses:
        raise NotImplementedError

    def counted_rows(self, batch: Batch, targets: Tensor) -> Tensor:
        """Return a mask of the rows of logits that the loss counts."""
        raise NotImplementedError

    def call(self, batch: Batch, dropout_seeds: Tensor | None = None) -> Outputs:
        by_stage = run_stages(self.stages(batch, dropout_seeds))
        return Outputs(by_stage["head"].hidden, by_stage)

    def losses_of_even_targets(self, logits: Tensor, class_weights: ClassWeights) -> Tensor:
        """Return each row's loss if all labels were equally likely, for label smoothing."""
        weights = 1.0 if class_weights is None else class_weights
        return -ops.mean(ops.log_softmax(logits) * weights, axis=-1)

    def row_slots(self, batch: Batch) -> Tensor:
        """Return the slot of each row of logits."""
        if self.head_class.axis is Axis.EXAMPLE:
            return ops.arange(ops.shape(batch.starts)[0])
        return batch.target.slots if batch.target else token_slots(batch)

    def summed_loss(
        self, batch: Batch, logits: Tensor, targets: Tensor, options: LossOptions = PLAIN_LOSS
    ) -> SummedLoss:
        if options.custom:
            losses, counts = custom_losses(options.custom, logits, targets)
        else:
            losses, counts = self.row_losses(logits, targets, options.class_weights)
        if options.label_smoothing:
            even = self.losses_of_even_targets(logits, options.class_weights)
            losses += options.label_smoothing * (even - losses)
        if not isinstance(batch.weights, tuple):
            weights = ops.take(batch.weights, ops.maximum(self.row_slots(batch), 0))
            losses *= weights
            counts *= weights
        return sum_losses(RowLosses(losses, counts), self.counted_rows(batch, targets))

    @property
    def _linears(self) -> list[Linear]:
        return [layer for layer in layers_within(self) if isinstance(layer, Linear)]

    @property
    def block_linears(self) -> list[Linear]:
        linears = self._linears
        in_blocks = [layer for layer in linears if layer.name.startswith(("block_", "decoder_"))]
        return sorted(in_blocks, key=lambda layer: layer.name)

    @property
    def named_weights(self) -> dict[str, keras.Variable]:
        return {weight.name: weight for weight in self.weights}

    @classmethod
    def add_tied_arrays(cls, arrays: Arrays) -> None:
        """Add any weights that a checkpoint leaves out because they repeat others."""

    def load(self, arrays: Arrays) -> None:
        """Assign the weights. `arrays` is emptied on the way, so that none is held twice."""
        self.add_tied_arrays(arrays)
        for linear in self._linears:
            linear.pack_kernel(arrays)
        for name, weight in self.named_weights.items():
            weight.assign(np.ascontiguousarray(arrays.pop(name), weight.dtype))

    def arrays(self) -> Arrays:
        return {name: weight.numpy() for name, weight in self.named_weights.items()}
