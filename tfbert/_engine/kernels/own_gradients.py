"""A base for operations whose gradients are written by hand."""

import weakref
from collections.abc import Callable

import tensorflow as tf

from tfbert._models.kernels import Kernels

WithGradient = tuple[tf.Tensor, Callable[[tf.Tensor], object]]


class OwnGradients(Kernels):
    """Serves one program, and owns its gradient functions. Keep it until they have been called."""

    def __init__(self) -> None:
        self._gradients: list[Callable[[tf.Tensor], object]] = []

    def _custom_gradient(self, forward: Callable[..., WithGradient]) -> Callable[..., tf.Tensor]:
        """Like tf.custom_gradient, whose global registry would keep the graph and its variables."""
        if tf.executing_eagerly():  # there only a tape keeps a gradient, and with it the inputs
            return tf.custom_gradient(forward)

        def with_weak_gradient(*inputs: tf.Tensor) -> WithGradient:
            result, gradient = forward(*inputs)
            self._gradients.append(gradient)
            weak = weakref.proxy(gradient)
            return result, lambda upstream: weak(upstream)

        return tf.custom_gradient(with_weak_gradient)
