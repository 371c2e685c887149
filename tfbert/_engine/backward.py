"""Two ways to a batch's gradients: keep every activation, or recompute a block at a time."""

from collections.abc import Callable

import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla

from tfbert._data.batch import Batch
from tfbert._engine.optimizer import Tensors
from tfbert._models.classifier import Classifier, Outputs

Objective = Callable[[tf.Tensor], tf.Tensor]  # from logits to the number to differentiate
Weights = dict[str, tf.Variable]


def keeping(
    model: Classifier, weights: Weights, batch: Batch, keys: tf.Tensor, objective: Objective
) -> tuple[Outputs, Tensors]:
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(weights)
        outputs = model(batch, keys)
        value = objective(outputs.logits)
    return outputs, _dense(tape.gradient(value, weights), weights)


def recomputing(
    model: Classifier,
    weights: Weights,
    batch: Batch,
    keys: tf.Tensor,
    objective: Objective,
    compiles: bool,
) -> tuple[Outputs, Tensors]:
    """Only each block's input is kept. Dropout is a hash, so both passes draw the same masks."""
    outputs, blocks = model(batch, keys), model.encoder.blocks
    stages: dict[str, Callable[[tf.Tensor], tf.Tensor]] = {
        "embeddings": lambda _: model.encoder.embeddings(batch, keys),
        **{b.name: lambda x, b=b: b(x, batch, keys, b is blocks[-1]) for b in blocks},
        "head": lambda firsts: objective(model.head(firsts, batch, keys)),
    }
    inputs = dict(zip(stages, (tf.zeros(()), *outputs.states), strict=True))
    gradients: Tensors = {}
    upstream, found = tf.ones(()), {"logits": outputs.logits}
    for name in reversed(stages):
        if len(gradients) == len(weights):  # the rest is frozen
            break
        own = {key: weight for key, weight in weights.items() if key.startswith(f"{name}.")}
        hidden, upstream = _after([upstream, *found.values()], inputs[name], compiles), upstream
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch([hidden, own])
            result = stages[name](hidden)
        upstream, found = tape.gradient(result, (hidden, own), upstream)
        upstream = None if upstream is None else tf.convert_to_tensor(upstream)
        gradients |= (found := _dense(found, own))
    return outputs, {name: gradients[name] for name in weights}


def _after(earlier: list[tf.Tensor], values: tf.Tensor, compiles: bool) -> tf.Tensor:
    """`values`, but not before `earlier`. Else the compiler merges the two passes again."""
    if compiles:
        return xla.optimization_barrier(values, *earlier)[0]
    with tf.control_dependencies(earlier):
        return tf.identity(values)


def _dense(gradients: Tensors, weights: Weights) -> Tensors:
    return {
        name: tf.math.unsorted_segment_sum(g.values, g.indices, weights[name].shape[0])
        if isinstance(g, tf.IndexedSlices)
        else g
        for name, g in gradients.items()
    }
