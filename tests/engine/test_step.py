import re

import numpy as np
import pytest
import tensorflow as tf
from support import job_for, relative_error

from tfbert._data.batching.batch import FILLER, assemble, padded_step
from tfbert._engine.runtime import choose_runtime
from tfbert._engine.training.pipeline import epoch_dataset
from tfbert._engine.training.trainer import Trainer


def trainer_for(job, precision="float32", xla="on"):
    return Trainer(job, choose_runtime("cpu", precision, xla), job.spec.tensors(0))


def loss_and_gradient(trainer, batch, targets):
    loss, _, gradients = trainer.runtime.function(trainer.replica.backward)(batch, targets)
    flat = np.concatenate([np.ravel(gradients[name]) for name in sorted(gradients)])
    return float(loss.total / loss.divisor), flat / float(trainer.replica.loss_scale)


@pytest.mark.parametrize("batching", ["pack", "bucket", "fixed"])
def test_tf_data_delivers_the_plans_steps(batching, bert, reviews):
    job = job_for(bert, reviews, batching=batching, batch_size=7, max_length=17)
    tokens, epoch = job.train.tokens, job.plan.epoch(1)
    assert tokens.lengths.max() == 17, "a row must be as long as the limit"
    assert batching != "bucket" or len(job.plan.layouts) > 1

    batches = list(epoch_dataset(job.plan, 1, job.train))

    assert len(batches) == job.plan.steps_per_epoch
    for index, (batch, targets) in enumerate(batches):
        expected = assemble(tokens, epoch.step(index))
        tf.nest.map_structure(np.testing.assert_array_equal, batch, expected)
        np.testing.assert_array_equal(targets, job.train.targets[expected.examples])


def test_every_batching_gives_the_same_loss_and_gradients_with_dropout_on(bert, reviews):
    job = job_for(bert, reviews, batch_size=12)
    trainer, packed = trainer_for(job, xla="off"), job.plan.epoch(0).step(0)
    topped_up = np.append(packed.examples[::-1], [FILLER] * 3)
    steps = packed, padded_step(topped_up, 24), padded_step(packed.examples, 128)

    (loss, gradient), *others = (
        loss_and_gradient(trainer, assemble(job.train.tokens, s), job.train.targets[s.examples])
        for s in steps
    )

    for other_loss, other_gradient in others:
        assert other_loss == pytest.approx(loss, rel=1e-6)
        assert relative_error(other_gradient, gradient) < 1e-5
    still = trainer_for(job_for(bert, reviews, batch_size=12, dropout=0), xla="off")
    assert loss_and_gradient(still, *next(still.batches(0)))[0] != pytest.approx(loss, rel=1e-3)


@pytest.mark.parametrize(("precision", "limit"), [("float32", 1e-5), ("bfloat16", 0.05)])
def test_the_compiled_cpu_gradients_equal_plain_ones(precision, limit, bert, reviews):
    job = job_for(bert, reviews)
    plain, compiled = trainer_for(job, xla="off"), trainer_for(job, precision)
    batch = next(plain.batches(0))

    error = relative_error(
        loss_and_gradient(compiled, *batch)[1], loss_and_gradient(plain, *batch)[1]
    )

    assert error < limit
    assert precision == "float32" or error > 1e-4, "the products must really be rounded"


def test_no_block_multiplies_by_a_transposed_left_operand_on_a_cpu(bert, reviews):
    trainer = trainer_for(job_for(bert, reviews))
    program = trainer.training_step.program.experimental_get_compiler_ir(*next(trainer.batches(0)))(
        "hlo"
    )
    assert len(re.findall(r" dot\(", program)) > 20
    assert "lhs_contracting_dims={0}" not in program


def test_float16_skips_an_overflow_and_lowers_its_scale(bert, reviews):
    job = job_for(bert, reviews, warmup=0)
    trainer = trainer_for(job, "float16")
    trainer.replica._scale.value.assign(2.0**40)
    batch = next(trainer.batches(0))

    assert trainer.step(batch)["skipped"]
    np.testing.assert_equal(trainer.tensors(), job.spec.tensors(0))
    results = [trainer.step(batch) for _ in range(30)]

    assert results[0]["loss_scale"] == 2.0**39
    taken = [result for result in results if not result["skipped"]]
    reference = trainer_for(job, xla="off")
    assert float(taken[0]["learning_rate"]) == pytest.approx(job.config.learning_rate)
    # Dropout depends on the step's number, which the skipped steps have advanced.
    skipped = 1 + [bool(result["skipped"]) for result in results].index(False)
    reference.restore([("step", np.int64(skipped))])
    expected = float(reference.step(batch)["gradient_norm"])
    assert float(taken[0]["gradient_norm"]) == pytest.approx(expected, rel=0.02)
    assert all(np.isfinite(array).all() for array in trainer.tensors().values())


def test_unused_embedding_rows_only_decay(bert, reviews):
    job = job_for(bert, reviews, warmup=0, learning_rate=0.1, weight_decay=0.5)
    trainer = trainer_for(job, xla="off")
    name = "bert.embeddings.word_embeddings.weight"
    first = job.spec.tensors(0)[name]

    trainer.step(next(trainer.batches(0)))

    unused = np.setdiff1d(np.arange(len(first)), job.train.tokens.ids)
    assert (
        len(trainer.model.named_weights["embeddings.tokens.table"].value.numpy()) < len(first) / 2
    )
    np.testing.assert_allclose(trainer.tensors()[name][unused], 0.95 * first[unused], rtol=1e-6)
