"""Hand-written gradients that suit XLA's CPU compiler. They change no result beyond rounding."""

import tensorflow as tf

from tfbert._base.private_names import optimization_barrier
from tfbert._engine.kernels.own_gradients import WithGradient
from tfbert._engine.kernels.shared_blocks import SharedBlocks
from tfbert._models.kernels import Kernels

_NORMAL_DENSITY_AT_ZERO = 0.3989422804014327
_FEW_ROWS = range(8, 33)


class XlaCpuKernels(SharedBlocks):
    def matmul(self, left: tf.Tensor, right: tf.Tensor, transposed: bool = False) -> tf.Tensor:
        """XLA has fast kernels for `a @ b` and `a @ b.T`, but not for a gradient's `a.T @ b`."""

        @self._custom_gradient
        def multiply(left: tf.Tensor, right: tf.Tensor) -> WithGradient:
            def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
                first = upstream if transposed else left
                second = left if transposed else upstream
                if first.shape[-1] > second.shape[-1]:  # copy the smaller operand
                    of_right = tf.linalg.matrix_transpose(_pinned(_flipped(second) @ first))
                else:
                    of_right = _flipped(first) @ second
                return tf.matmul(upstream, right, transpose_b=not transposed), of_right

            if transposed and _has_few_rows(left):
                # XLA lays out the right operand anew in each call, so that must be the small one.
                return tf.transpose(_pinned(right @ _flipped(left))), gradient
            return tf.matmul(left, right, transpose_b=transposed), gradient

        return multiply(left, right)

    def integer_matmul(self, rounded: tf.Tensor, kernel: tf.Tensor, transposed: bool) -> tf.Tensor:
        narrow = tf.cast(rounded, tf.int8)
        sums = tf.matmul(narrow, kernel, transpose_b=transposed, output_type=tf.int32)
        return tf.cast(sums, tf.float32)

    def gelu(self, values: tf.Tensor) -> tf.Tensor:
        @self._custom_gradient
        def gelu(values: tf.Tensor) -> WithGradient:
            def gradient(upstream: tf.Tensor) -> tf.Tensor:
                x, upstream = optimization_barrier(values, upstream)
                cdf = 0.5 * (1 + tf.math.erf(x * 0.5**0.5))
                return upstream * (cdf + x * tf.exp(-0.5 * x * x) * _NORMAL_DENSITY_AT_ZERO)

            return Kernels.gelu(self, values), gradient

        return gelu(values)

    def move_rows(self, values: tf.Tensor, sources: tf.Tensor, inverse: tf.Tensor) -> tf.Tensor:
        """The gradient is a gather too, where TensorFlow would scatter."""

        @self._custom_gradient
        def move(values: tf.Tensor) -> WithGradient:
            moved = Kernels.move_rows(self, values, sources, inverse)
            return moved, lambda upstream: Kernels.move_rows(self, upstream, inverse, sources)

        return move(values)

    def normalize(self, values: tf.Tensor, epsilon: float, subtracts_mean: bool) -> tf.Tensor:
        def less_mean(values: tf.Tensor) -> tf.Tensor:
            return values - tf.reduce_mean(values, -1, True) if subtracts_mean else values

        @self._custom_gradient
        def normalize(values: tf.Tensor) -> WithGradient:
            centred = less_mean(values)
            scale = tf.math.rsqrt(tf.reduce_mean(centred * centred, -1, True) + epsilon)
            result = centred * scale

            def gradient(upstream: tf.Tensor) -> tf.Tensor:
                along = tf.reduce_mean(upstream * result, -1, True)
                return scale * (less_mean(upstream) - result * along)

            return result, gradient

        return normalize(values)


def _flipped(values: tf.Tensor) -> tf.Tensor:
    return _pinned(tf.linalg.matrix_transpose(values))


def _pinned(values: tf.Tensor) -> tf.Tensor:
    """Lay `values` out in memory as they stand, so that XLA cannot fold a transpose away."""
    return tf.reshape(optimization_barrier(tf.reshape(values, [-1]))[0], tf.shape(values))


def _has_few_rows(matrix: tf.Tensor) -> bool:
    return matrix.dtype == tf.float32 and matrix.shape.rank == 2 and matrix.shape[0] in _FEW_ROWS
