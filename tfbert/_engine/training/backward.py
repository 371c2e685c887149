"""Two ways to a batch's gradients: keep every activation, or recompute a stage at a time."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfbert._base.private_names import optimization_barrier
from tfbert._data.batching.batch import Batch
from tfbert._models import Tensors
from tfbert._models.network import Network, Outputs, State

Objective = Callable[[tf.Tensor], tf.Tensor]  # from logits to the number to differentiate
Weights = dict[str, tf.Variable]


def keeping_activations(
    model: Network, weights: Weights, batch: Batch, dropout_seeds: tf.Tensor, objective: Objective
) -> tuple[Outputs, Tensors]:
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(weights)
        outputs = model(batch, dropout_seeds)
        value = objective(outputs.logits)
    return outputs, _dense(tape.gradient(value, weights), weights)


def recomputing_activations(
    model: Network,
    weights: Weights,
    batch: Batch,
    dropout_seeds: tf.Tensor,
    objective: Objective,
    compiles: bool,
) -> tuple[Outputs, Tensors]:
    """Only each stage's input is kept. Dropout is a hash, so both passes draw the same masks."""
    outputs = model(batch, dropout_seeds)
    stages = model.stages(batch, dropout_seeds)
    names = list(stages)
    inputs = dict(zip(names, (State(), *outputs.by_stage.values()), strict=False))
    first_that_learns = min(names.index(name.partition(".")[0]) for name in weights)

    gradients: Tensors = {}
    upstream = [tf.ones(())]  # the gradients of a stage's outputs
    finished = [outputs.logits]  # what the stage after it has produced
    for name in reversed(names[first_that_learns:]):
        state = _after([*upstream, *finished], inputs[name], compiles)
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch([state, weights])
            results = [tf.identity(result) for result in tf.nest.flatten(stages[name](state))]
            if name == names[-1]:
                results = [objective(results[0])]
        tensors = tf.nest.flatten(state)
        of_inputs, of_weights = tape.gradient(results, (tensors, weights), upstream)
        upstream = [
            tf.zeros_like(tensor) if gradient is None else tf.convert_to_tensor(gradient)
            for tensor, gradient in zip(tensors, of_inputs, strict=True)
        ]
        own = _dense(
            {key: value for key, value in of_weights.items() if value is not None}, weights
        )
        finished = list(own.values())
        for key, gradient in own.items():  # a tied weight has a gradient from several stages
            gradients[key] = gradients[key] + gradient if key in gradients else gradient
    return outputs, {name: gradients[name] for name in weights}


def _after(earlier: list[tf.Tensor], state: Any, compiles: bool) -> Any:
    """Return `state` once `earlier` is computed, or the compiler would merge the two passes."""
    if compiles:
        flat = tf.nest.flatten(state)
        held = optimization_barrier(*flat, *earlier)
        return tf.nest.pack_sequence_as(state, held[: len(flat)])
    with tf.control_dependencies(earlier):
        return tf.nest.map_structure(tf.identity, state)


def _dense(gradients: Tensors, weights: Weights) -> Tensors:
    """Return dense gradients. An embedding table's comes as a list of rows, with repeats."""
    dense = {}
    for name, gradient in gradients.items():
        if isinstance(gradient, tf.IndexedSlices):
            rows = weights[name].shape[0]
            dense[name] = tf.math.unsorted_segment_sum(gradient.values, gradient.indices, rows)
        else:
            dense[name] = gradient
    return dense
