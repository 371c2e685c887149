"""A model's costly operations and their gradients, in tfbert's own CPU kernels."""

from collections.abc import Callable

import tensorflow as tf

from tfbert._engine.kernels.own_gradients import OwnGradients, WithGradient
from tfbert._engine.kernels.xla_cpu import XlaCpuKernels
from tfbert._kernels import calls
from tfbert._kernels.calls import Dropout, Heads, NormWeights, Operand, Packed, Sequences
from tfbert._kernels.library import KernelCall
from tfbert._kernels.tensorflow_calls import in_xla, through_python
from tfbert._models import Tensors


class NativeKernels(OwnGradients):
    """For code that XLA does not compile."""

    has_flat_attention = True

    def _run(self, call: KernelCall) -> Tensors:
        return through_python(call)

    def linear(
        self,
        inputs: tf.Tensor,
        kernel: tf.Tensor,
        bias: tf.Tensor | None,
        precision: str,
        transposed: bool = False,
        through_gelu: bool = False,
    ) -> tf.Tensor:
        if precision != "int16":
            return super().linear(inputs, kernel, bias, precision, transposed, through_gelu)

        def describe(given: Tensors) -> KernelCall:
            left = Operand(given["inputs"], through_gelu=through_gelu)
            return calls.matmul(left, Operand(given["kernel"], transposed), given.get("bias"))

        def gradients(given: Tensors, upstream: tf.Tensor) -> Tensors:
            left = Operand(given["inputs"], through_gelu=through_gelu)
            gelu_inputs = given["inputs"] if through_gelu else None
            back = Operand(given["kernel"], not transposed)
            of_inputs = calls.matmul(Operand(upstream), back, gelu_inputs=gelu_inputs)
            if transposed:
                of_kernel = calls.matmul(Operand(upstream).transposed(), left)
            else:
                of_kernel = calls.matmul(left.transposed(), Operand(upstream))
            return {
                "of_inputs": self._run(of_inputs)["result"],
                "of_kernel": self._run(of_kernel)["result"],
                "of_bias": tf.reduce_sum(upstream, 0),
            }

        return self._differentiable(describe, gradients, inputs=inputs, kernel=kernel, bias=bias)

    def packed_linear(
        self, inputs: tf.Tensor, kernel: Packed, bias: tf.Tensor | None, through_gelu: bool
    ) -> tf.Tensor:
        # Reading must start at a panel's first column, so any extra ones are cut off afterwards.
        extra = kernel.columns.start % calls.PANEL_COLUMNS
        columns = range(kernel.columns.start - extra, kernel.columns.stop)
        if bias is not None:
            bias = bias[columns.start : columns.stop]
        left = Operand(inputs, through_gelu=through_gelu)
        result = self._run(calls.matmul(left, kernel._replace(columns=columns), bias))["result"]
        return result[:, extra:] if extra else result

    def norm(
        self,
        inputs: tf.Tensor,
        layer: NormWeights,
        change: tf.Tensor | None = None,
        dropout: Dropout | None = None,
    ) -> tf.Tensor:
        def describe(given: Tensors) -> KernelCall:
            own = layer._replace(gamma=given["gamma"], beta=given.get("beta"))
            return calls.norm(given["inputs"], own, given.get("change"), dropout)

        def gradients(given: Tensors, upstream: tf.Tensor) -> Tensors:
            results = self._run(calls.norm_gradients(describe(given), upstream))
            return {"of_change": results["of_inputs"]} | results

        return self._differentiable(
            describe, gradients, inputs=inputs, change=change, gamma=layer.gamma, beta=layer.beta
        )

    def flat_attention(
        self,
        queries: tf.Tensor,
        keys_values: tf.Tensor | None,
        sequences: Sequences,
        heads: Heads,
        dropout: Dropout | None,
    ) -> tf.Tensor:
        def describe(given: Tensors) -> KernelCall:
            own = (given["queries"], given.get("keys_values"))
            return calls.attention(*own, sequences, heads, dropout)

        def gradients(given: Tensors, upstream: tf.Tensor) -> Tensors:
            return self._run(calls.attention_gradients(describe(given), upstream))

        return self._differentiable(describe, gradients, queries=queries, keys_values=keys_values)

    def _differentiable(
        self,
        describe: Callable[[Tensors], KernelCall],
        gradients: Callable[[Tensors, tf.Tensor], Tensors],
        **sources: tf.Tensor | None,
    ) -> tf.Tensor:
        """Return a kernel's result. `gradients` gives that of each source `x` as `of_x`."""
        names = [name for name, source in sources.items() if source is not None]

        @self._custom_gradient
        def apply(*tensors: tf.Tensor) -> WithGradient:
            given = dict(zip(names, tensors, strict=True))
            result = self._run(describe(given))["result"]
            shape = result.shape

            def gradient(upstream: tf.Tensor | tf.IndexedSlices) -> list[tf.Tensor]:
                found = gradients(given, tf.reshape(tf.convert_to_tensor(upstream), shape))
                return [found[f"of_{name}"] for name in names]

            return result, gradient

        return apply(*(tf.convert_to_tensor(sources[name]) for name in names))


class CompiledNativeKernels(NativeKernels, XlaCpuKernels):
    def _run(self, call: KernelCall) -> Tensors:
        return in_xla(call)
