"""Each private name of TensorFlow and Keras still does what tfbert needs of it."""

import ctypes
import inspect
import re
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfbert
from tfbert._base import private_names as private

DOUBLE = """
    func.func public @main(%x: tensor<2xf32>) -> tensor<2xf32> {
        %sum = stablehlo.add %x, %x : tensor<2xf32>
        return %sum : tensor<2xf32>
    }"""


def test_no_other_module_reaches_into_the_frameworks():
    own = Path(private.__file__)
    names = set(re.findall(r"(?:\)|layer|dataset|self)\.(_[a-z]\w+)", own.read_text()))
    pattern = "|".join([r"tensorflow\.(python|compiler|core)", r"keras\.src", "__internal__"])
    pattern += "".join(rf"|\.{name}\b" for name in names)
    sources = set(Path(tfbert.__file__).parent.rglob("*.py")) - {own}

    assert {"_flatten_layers", "_clip_gradients", "_initialized"} <= names
    assert [source.name for source in sources if re.search(pattern, source.read_text())] == []


def test_the_barrier_reaches_the_compiled_program():
    program = tf.function(lambda x: private.optimization_barrier(x + 1)[0] * 2, jit_compile=True)
    assert "opt-barrier" in program.experimental_get_compiler_ir(tf.ones(2))("hlo")


def test_code_can_tell_whether_xla_compiles_it():
    for compiles in (False, True):
        ask = tf.function(lambda: tf.constant(private.is_in_xla()), jit_compile=compiles)
        assert bool(ask()) is compiles


@pytest.mark.skipif(sys.platform != "linux", reason="the kernels are for Linux")
def test_xla_takes_custom_calls_and_modules():
    def double(x):
        return private.call_stablehlo(DOUBLE, [x], [tf.TensorSpec([2])])[0]

    assert private.xla_ffi_api().value
    np.testing.assert_equal(tf.function(double, jit_compile=True)(tf.ones(2)).numpy(), [2, 2])


def test_an_abandoned_variables_handle_is_kept():
    variable = tf.Variable(1.0)
    before = sys.getrefcount(variable.handle)
    private.abandon([variable])
    after = sys.getrefcount(variable.handle)
    assert after == before + 1


def test_it_shows_that_tensorflow_has_started():
    tf.constant(1) + 1
    assert private.has_started() is True


def test_the_waits_for_workers_can_be_limited(monkeypatch):
    unstarted = private.context.Context()
    monkeypatch.setattr(private.context, "context", lambda: unstarted)
    private.limit_waits("/job:worker/task:0", seconds_to_join=7, seconds_of_silence=3)
    config = unstarted.coordination_service
    assert (config.cluster_register_timeout_in_ms, config.heartbeat_timeout_in_ms) == (7000, 3000)


def test_joining_goes_through_the_function_that_is_replaced():
    binding = "pywrap_tfe.TFE_EnableCollectiveOps("
    assert binding in inspect.getsource(private.context.Context.enable_collective_ops)
    assert ctypes.CDLL(private._pywrap_tfe.__file__).TFE_EnableCollectiveOps


def test_a_dataset_names_those_that_it_is_made_from():
    source = tf.data.Dataset.range(3)
    assert private.datasets_behind(source.take(1)) == [source]


def test_nested_layers_are_found():
    inner = keras.layers.Dense(1)
    assert inner in private.layers_within(keras.Sequential([keras.Sequential([inner])]))


def test_a_layer_can_be_given_any_arguments():
    class Echo(keras.Layer):
        def call(self, array, word):
            return type(array), word

    layer = Echo()
    private.pass_arguments_as_they_are(layer)
    assert layer(np.ones(1), "word") == (np.ndarray, "word")


def test_keras_leaves_clipping_and_decay_to_the_optimizer():
    class Halving(private.OptimizerBase):
        def clipped(self, gradients):
            return [gradient / 2 for gradient in super().clipped(gradients)]

        def update_step(self, gradient, variable, learning_rate):
            seen.append((self.index_of(variable), self.may_decay(variable), float(gradient)))

    seen = []
    weights = [keras.Variable(1.0, name="kernel"), keras.Variable(1.0, name="bias")]
    optimizer = Halving(learning_rate=1.0, weight_decay=0.5, clipvalue=4.0)
    optimizer.exclude_from_weight_decay(var_names=["bias"])
    optimizer.apply([tf.constant(8.0), tf.constant(2.0)], weights)

    assert seen == [(0, True, 2.0), (1, False, 1.0)]
    assert [float(weight.numpy()) for weight in weights] == [1.0, 1.0]
