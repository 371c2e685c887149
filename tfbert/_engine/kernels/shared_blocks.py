"""Trace one block of each form, and call it for all the others.

Tracing and lowering then take the time of one layer and not of twelve. XLA inlines the calls,
so the program that runs is the same.
"""

import weakref
from collections.abc import Hashable
from typing import Any

import keras
import tensorflow as tf

from tfbert._engine.kernels.own_gradients import OwnGradients, WithGradient
from tfbert._models.block import Block, Sites
from tfbert._models.kernels import Kernels, using
from tfbert._models.network import State

_Sources = tuple[list[tf.Tensor], State]  # what a block has gradients for: its weights and input


class SharedBlocks(OwnGradients):
    def __init__(self) -> None:
        super().__init__()
        self._functions: dict[Hashable, _BlockFunctions] = {}

    def apply_block(self, block: Block, state: State, inputs: dict[str, Any]) -> tf.Tensor:
        if block.form not in self._functions:
            self._functions[block.form] = _BlockFunctions(block, weakref.proxy(self))
        functions = self._functions[block.form]
        sources = ([tf.convert_to_tensor(weight.value) for weight in block.weights], state)
        # As constants of the program, they would give every site a kernel of its own to compile.
        with tf.init_scope():
            sites = tf.nest.map_structure(tf.constant, block.dropout_sites())

        @self._custom_gradient
        def apply(*flat: tf.Tensor) -> WithGradient:
            arguments = (tf.nest.pack_sequence_as(sources, flat), sites, inputs)
            hidden = functions.forward(*arguments)
            return hidden, lambda upstream: functions.backward(*arguments, _dense(upstream))

        return apply(*tf.nest.flatten(sources))


class _BlockFunctions:
    """A block's two passes, on any weights.

    The backward pass repeats the forward one, and XLA merges the two. TensorFlow's own gradient
    of a function would pass shapes between them, and then compile again for every new weight.
    """

    def __init__(self, block: Block, kernels: Kernels) -> None:
        self._block = block
        self._kernels = kernels
        self.forward = tf.function(self._forward, jit_compile=True, autograph=False)
        self.backward = tf.function(self._backward, jit_compile=True, autograph=False)

    def _forward(self, sources: _Sources, sites: Sites, inputs: dict[str, Any]) -> tf.Tensor:
        weights, state = sources
        scope = keras.StatelessScope(list(zip(self._block.weights, weights, strict=True)))
        # Keras's `fit` takes the gradients later, when other kernels are in use.
        with scope, using(self._kernels):
            return self._block.call(state, sites, **inputs)

    def _backward(
        self, sources: _Sources, sites: Sites, inputs: dict[str, Any], upstream: tf.Tensor
    ) -> list[tf.Tensor | None]:
        flat = tf.nest.flatten(sources)
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(flat)
            hidden = self._forward(sources, sites, inputs)
        gradients = tape.gradient(hidden, flat, upstream)
        return [None if gradient is None else _dense(gradient) for gradient in gradients]


def _dense(gradient: tf.Tensor | tf.IndexedSlices) -> tf.Tensor:
    return tf.convert_to_tensor(gradient)
