"""Shortcuts that must change no result: bands, chunks, shared blocks and repeated texts."""

import re

import numpy as np
import pytest
from support import job_for

import tfbert
from tfbert._engine import tf
from tfbert._engine.kernels.shared_blocks import SharedBlocks
from tfbert._engine.prediction.predictor import Predictor
from tfbert._engine.runtime import choose_runtime
from tfbert._engine.training.trainer import Trainer
from tfbert._families.architecture import Attention
from tfbert._models import long_rows
from tfbert._models.attention import RowGroup, attend
from tfbert._models.dropout import attention_site
from tfbert._models.kernels import Kernels
from tfbert._models.positions import offsets

ATTENTION = Attention(num_heads=2, head_width=4, dropout=0.3, output_dropout=0)
SITE = attention_site("block_0", ATTENTION.num_heads)


def packed_rows(rng, length, has_dropout):
    """Two rows, each of a few texts and some padding."""
    ids = np.sort(rng.integers(0, 4, (2, length)), axis=1).astype(np.int32)
    ids[ids == 3] = -1
    seeds = tf.constant(rng.integers(2**32, size=ids.shape, dtype="u4")) if has_dropout else None
    projections = [tf.constant(rng.normal(size=(2, 2, length, 4)), tf.float32) for _ in range(3)]
    return RowGroup(tf.constant(ids), seeds, projections)


@pytest.mark.parametrize("seed", range(8))
def test_a_band_gives_the_contexts_and_gradients_of_masked_attention(seed):
    rng = np.random.default_rng(seed)
    window = int(rng.integers(1, 9))
    group = packed_rows(rng, int(rng.integers(3 * window + 1, 60)), has_dropout=seed % 2 == 0)
    is_near = tf.abs(offsets(group.sequence_ids)) <= window

    with tf.GradientTape(persistent=True) as tape:
        tape.watch(group.projections)
        banded = long_rows.self_attention(group, ATTENTION, SITE, window, None)
        masked = attend(group, group, ATTENTION, SITE, is_near)

    np.testing.assert_allclose(banded, masked, atol=1e-5)
    gradients = [tape.gradient(each, group.projections) for each in (banded, masked)]
    np.testing.assert_allclose(*gradients, atol=1e-4)


@pytest.mark.parametrize("window", [None, 64])
def test_a_long_row_never_holds_all_its_scores(window):
    length = 1000
    group = packed_rows(np.random.default_rng(0), length, has_dropout=False)
    is_near = window and tf.abs(offsets(group.sequence_ids)) <= window

    @tf.function(jit_compile=True)
    def program(group):
        return long_rows.self_attention(group, ATTENTION, SITE, window, None)

    expected = attend(group, group, ATTENTION, SITE, is_near)
    np.testing.assert_allclose(program(group), expected, atol=1e-5)
    assert f"{length},{length}]" not in program.experimental_get_compiler_ir(group)("hlo")


def test_shared_blocks_add_no_multiplication(bert, reviews, monkeypatch):
    """Each backward pass repeats its forward pass, which the compiler must merge away."""

    def first_steps():
        job = job_for(bert, reviews, batch_size=8)
        trainer = Trainer(job, choose_runtime("cpu", "float32", "on"), job.spec.tensors(0))
        inputs = next(trainer.batches(0))
        losses = [float(trainer.step(inputs)["loss"]) for _ in range(3)]
        program = trainer.training_step.program.experimental_get_compiler_ir(*inputs)
        return losses, len(re.findall(r" dot\(", program("optimized_hlo")))

    shared_losses, shared_products = first_steps()
    monkeypatch.setattr(SharedBlocks, "apply_block", Kernels.apply_block)
    losses, products = first_steps()

    assert shared_products == products > 0
    assert shared_losses == pytest.approx(losses, rel=1e-5)


def test_a_repeated_text_is_predicted_once(bert, monkeypatch):
    model = tfbert.load(bert, precision="float32")
    pairs = [("a film", "good"), ("the plot", "bad"), ("a", "film good"), ("A film", "good")]
    alone = [model.predict([pair])[0]["scores"] for pair in pairs]
    counts = []
    outputs = Predictor._outputs

    def counting(self, tokens, advance):
        counts.append(len(tokens))
        return outputs(self, tokens, advance)

    monkeypatch.setattr(Predictor, "_outputs", counting)

    records = model.predict(pairs * 2)

    assert counts == [3]
    for record, scores in zip(records, alone * 2, strict=True):
        assert record["scores"] == pytest.approx(scores, abs=1e-6)
