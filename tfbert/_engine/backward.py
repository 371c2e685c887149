"""Two ways to a batch's gradients: keep every activation, or recompute a stage at a time."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla

from tfbert._data.batching.batch import Batch
from tfbert._engine.optimizer import Tensors
from tfbert._models.network import Network, Outputs, State

Objective = Callable[[tf.Tensor], tf.Tensor]  # from logits to the number to differentiate
Weights = dict[str, tf.Variable]


def keeping(
    model: Network, weights: Weights, batch: Batch, keys: tf.Tensor, objective: Objective
) -> tuple[Outputs, Tensors]:
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(weights)
        outputs = model(batch, keys)
        value = objective(outputs.logits)
    return outputs, _dense(tape.gradient(value, weights), weights)


def recomputing(
    model: Network,
    weights: Weights,
    batch: Batch,
    keys: tf.Tensor,
    objective: Objective,
    compiles: bool,
) -> tuple[Outputs, Tensors]:
    """Only each stage's input is kept. Dropout is a hash, so both passes draw the same masks."""
    outputs, stages = model(batch, keys), model.stages(batch, keys)
    inputs = dict(zip(stages, (State(), *outputs.trail.values()), strict=False))
    names, learning = list(stages), {name.partition(".")[0] for name in weights}
    gradients: Tensors = {}
    upstream, found = [tf.ones(())], {"logits": outputs.logits}
    for name in reversed(names[min(map(names.index, learning)) :]):
        state = _after([*upstream, *found.values()], inputs[name], compiles)
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch([state, weights])
            results = [tf.identity(result) for result in tf.nest.flatten(stages[name](state))]
            results = [objective(results[0])] if name == names[-1] else results
        flat = tf.nest.flatten(state)
        upstream, found = tape.gradient(results, (flat, weights), upstream)
        pairs = zip(flat, upstream, strict=True)
        upstream = [tf.zeros_like(x) if g is None else tf.convert_to_tensor(g) for x, g in pairs]
        found = _dense({key: g for key, g in found.items() if g is not None}, weights)
        gradients |= {
            key: gradients[key] + g if key in gradients else g for key, g in found.items()
        }
    return outputs, {name: gradients[name] for name in weights}


def _after(earlier: list[tf.Tensor], state: Any, compiles: bool) -> Any:
    """`state`, but not before `earlier`. Else the compiler merges the two passes again."""
    if compiles:
        flat = tf.nest.flatten(state)
        held = xla.optimization_barrier(*flat, *earlier)
        return tf.nest.pack_sequence_as(state, held[: len(flat)])
    with tf.control_dependencies(earlier):
        return tf.nest.map_structure(tf.identity, state)


def _dense(gradients: Tensors, weights: Weights) -> Tensors:
    return {
        name: tf.math.unsorted_segment_sum(g.values, g.indices, weights[name].shape[0])
        if isinstance(g, tf.IndexedSlices)
        else g
        for name, g in gradients.items()
    }
