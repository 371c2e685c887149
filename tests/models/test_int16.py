"""tfbert's own kernels give the results of XLA's, in every family, with the same dropout."""

import re
from dataclasses import replace

import numpy as np
import pytest
from support import (
    ENCODERS,
    in_full,
    job_for,
    needs_kernels,
    predictor_of,
    relative_error,
    rewritten,
    sampled,
    write_lines,
)

from tfbert._engine import tf
from tfbert._engine.build import load_network
from tfbert._engine.runtime import GpuPathOnCpu, choose_runtime
from tfbert._engine.training.trainer import Trainer

pytestmark = needs_kernels


def first_gradients(job, runtime):
    trainer = Trainer(job, runtime, job.spec.tensors(0))
    backward = runtime.function(trainer.replica.backward)
    _, _, gradients = runtime.call(backward, *next(trainer.batches(0)))
    return np.concatenate([np.ravel(gradient) for gradient in gradients.values()])


def custom_calls(job, runtime):
    trainer = Trainer(job, runtime, job.spec.tensors(0))
    backward = runtime.function(trainer.replica.backward)
    program = backward.experimental_get_compiler_ir(*next(trainer.batches(0)), None)(
        "optimized_hlo"
    )
    return re.findall(r'custom_call_target="tfbert_(\w+)"', program)


@pytest.mark.parametrize(
    "family",
    sampled(sorted({*ENCODERS, "t5", "bart"} - {"camembert", "xlm-roberta"}), "bert", "modernbert"),
)
def test_gradients_under_dropout_are_close_to_plain_float32(
    family, checkpoint_of, reviews, tmp_path
):
    rows = write_lines(tmp_path / "rows.jsonl", rewritten(20)) if family == "t5" else reviews
    job = job_for(checkpoint_of(family), rows, batch_size=8, dropout=0.2)
    plain = first_gradients(job, choose_runtime("cpu", "float32", "off"))

    found = first_gradients(job, choose_runtime("cpu", "int16", "on"))

    assert 1e-6 < relative_error(found, plain) < 3e-3


@pytest.mark.parametrize(
    "settings", [{}, in_full({"lora_rank": 2}), in_full({"batching": "fixed", "max_length": 32})]
)
def test_int16_needs_no_xla_and_float32_stays_exact(settings, bert, reviews):
    job = job_for(bert, reviews, batch_size=8, dropout=0.2, **settings)
    plain = first_gradients(job, choose_runtime("cpu", "float32", "off"))

    assert (
        relative_error(first_gradients(job, choose_runtime("cpu", "float32", "on")), plain) < 1e-5
    )
    assert relative_error(first_gradients(job, choose_runtime("cpu", "int16", "off")), plain) < 3e-3


def test_each_multiplication_runs_once_and_none_on_a_gpu(bert, reviews):
    """Each backward pass repeats its forward pass, which the compiler must merge away."""
    job = job_for(bert, reviews, batch_size=8)
    layers = job.spec.architecture.num_layers

    calls = custom_calls(job, choose_runtime("cpu", "int16", "on"))

    # The last layer projects its queries apart from its keys and values.
    assert calls.count("matmul") == 3 * (4 * layers + 1)
    assert calls.count("attention") == calls.count("attention_gradients") == layers
    assert custom_calls(job, GpuPathOnCpu.of("bfloat16")) == []


def test_a_step_that_is_not_finite_is_skipped(shallow, reviews):
    job = job_for(shallow, reviews, batch_size=8, warmup=0)
    tensors = job.spec.tensors(0)
    name = next(name for name in tensors if name.endswith("intermediate.dense.weight"))
    tensors[name] = np.where(np.eye(*tensors[name].shape), np.inf, tensors[name])
    trainer = Trainer(job, choose_runtime("cpu", "int16", "on"), dict(tensors))

    assert trainer.step(next(trainer.batches(0)))["skipped"]

    np.testing.assert_equal(trainer.tensors(), tensors)


def test_packed_weights_predict_the_same_with_or_without_compiling(bert, reviews):
    job = job_for(bert, reviews)
    runtime = choose_runtime("cpu", "int16", "on")

    def logits(runtime):
        network = load_network(job.spec, job.spec.tensors(0), runtime.precision)
        assert (network.block_linears[0].kernel.value.dtype == tf.int32) == bool(runtime.kernels)
        return predictor_of(job, network, runtime).outputs(job.train.tokens)

    compiled = logits(runtime)

    assert relative_error(logits(replace(runtime, xla="off")), compiled) < 1e-4
    assert 1e-6 < relative_error(compiled, logits(choose_runtime("cpu", "float32", "off"))) < 2e-3
