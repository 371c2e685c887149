"""Splitting and recomputing leave a step as it is. Freezing and LoRA train what they say."""

import re

import numpy as np
import pytest
import tensorflow as tf
import torch
from support import (
    in_full,
    in_torch,
    job_for,
    predictor_of,
    relative_error,
    rewritten,
    tagged,
    torch_inputs,
    write_lines,
)
from support import reviews as labelled

from tfbert import TfbertError
from tfbert._contracts.save import save_model
from tfbert._engine.runtime import choose_runtime
from tfbert._engine.training.trainer import Trainer
from tfbert._memory.plan import WHOLE, MemoryPlan

WINDOWS = {"long_texts": "windows", "max_length": 8}


def trained(job, memory=WHOLE, xla="off"):
    """An epoch, whose last step is short."""
    trainer = Trainer(job, choose_runtime("cpu", "float32", xla), job.spec.tensors(0), memory)
    steps = trainer.steps(0, range(job.plan.steps_per_epoch))
    results = [trainer.step(*step) for step in steps]
    return trainer, np.array([[r["loss"], r["gradient_norm"]] for r in results])


def moments(trainer):
    """Adam's means are sums of gradients, so they do not magnify rounding as its updates do."""
    state = trainer.state
    return np.concatenate([np.ravel(state[name]) for name in sorted(state) if "mean/" in name])


@pytest.mark.parametrize(
    ("batching", "memory", "xla"),
    [
        ("pack", MemoryPlan(3), "off"),
        in_full("fixed", MemoryPlan(14), "off"),
        in_full("pack", MemoryPlan(1, recompute=True), "off"),
        ("pack", MemoryPlan(4, recompute=True), "on"),
    ],
)
def test_a_split_or_recomputed_step_equals_a_whole_one(batching, memory, xla, bert, reviews):
    settings = {"batch_size": 14, "class_weights": ["good=3"], "max_length": 24}
    job = job_for(bert, reviews, batching=batching, **settings)
    (whole, expected), (split, found) = trained(job), trained(job, memory, xla)

    np.testing.assert_allclose(found, expected, rtol=2e-5)
    assert relative_error(moments(split), moments(whole)) < 2e-5
    assert split.state["updates"] == whole.state["updates"] == 5


@pytest.mark.parametrize(
    ("family", "rows", "settings"),
    [
        ("t5", rewritten(10), {}),
        in_full("flan", rewritten(10), {"lora_rank": 2}),
        in_full("modernbert", tagged(10), {"max_length": 16}),
        in_full("bert", [{"text": t, "label": y} for t, y in labelled(10)], WINDOWS),
    ],
)
def test_every_task_splits_and_recomputes_alike(family, rows, settings, checkpoint_of, tmp_path):
    data = write_lines(tmp_path / "rows.jsonl", rows)
    job = job_for(checkpoint_of(family), data, batch_size=8, dropout=0.2, **settings)
    (whole, expected), (split, found) = trained(job), trained(job, MemoryPlan(3, recompute=True))

    np.testing.assert_allclose(found, expected, rtol=2e-5)
    assert relative_error(moments(split), moments(whole)) < 2e-5


def test_a_loss_that_is_not_finite_changes_nothing(bert, reviews):
    job = job_for(bert, reviews, warmup=0)
    for memory in (WHOLE, MemoryPlan(2)):
        trainer = Trainer(job, choose_runtime("cpu", "float32", "off"), job.spec.tensors(0), memory)
        (step,), bias = trainer.steps(0, [0]), trainer.state["head.logits.bias"]
        first = bias.numpy()
        bias.assign([np.inf, 0])
        assert trainer.step(*step)["skipped"]
        bias.assign(first)
        np.testing.assert_equal(trainer.tensors(), job.spec.tensors(0))
        assert not trainer.step(*step)["skipped"]
        assert all(np.isfinite(value).all() for value in trainer.state.values())


@pytest.mark.parametrize(
    ("settings", "frozen"),
    [
        ({"freeze_embeddings": True}, ("embeddings",)),
        in_full({"freeze_layers": 1}, ("embeddings", "layer.0")),
        in_full({"freeze_layers": 2}, ("embeddings", "layer.")),
        ({"lora_rank": 2, "freeze_layers": 1}, ("embeddings", "layer.0", "Norm", "layer.1.*bias")),
    ],
)
def test_only_the_chosen_weights_change(settings, frozen, bert, reviews):
    job = job_for(bert, reviews, batch_size=16, warmup=0, **settings)
    first, (trainer, expected) = job.spec.tensors(0), trained(job)
    last = trainer.tensors()

    same = {name for name in first if np.array_equal(first[name], last[name])}
    assert last.keys() == first.keys()
    assert same == {name for name in first if re.search("|".join(frozen), name)}
    np.testing.assert_allclose(trained(job, MemoryPlan(1, True))[1], expected, rtol=2e-5)


def test_lora_is_merged_into_a_model_that_pytorch_runs_alike(bert, reviews, tmp_path):
    job = job_for(bert, reviews, batch_size=16, lora_rank=2, learning_rate=0.03)
    trainer, _ = trained(job)
    save_model(
        tmp_path / "model",
        job.spec,
        tensors := trainer.tensors(),
        job.preprocessor,
        job.inference_config,
    )
    model, tokenizer = in_torch(tmp_path / "model")

    with torch.no_grad():
        expected = model(**torch_inputs(tokenizer, job.train.source[0].to_pylist())).logits
    found = predictor_of(job, trainer.model, trainer.runtime).outputs(job.train.tokens)

    np.testing.assert_allclose(found, expected, atol=1e-5)
    for layer in ("intermediate", "output"):
        name = f"bert.encoder.layer.0.{layer}.dense.weight"
        assert np.linalg.matrix_rank(tensors[name] - job.spec.tensors(0)[name], tol=1e-4) == 2


def test_prediction_shrinks_its_batches_when_the_device_runs_out(bert, reviews, capsys):
    job = job_for(bert, reviews)
    trainer = Trainer(job, choose_runtime("cpu", "float32", "off"), job.spec.tensors(0))
    expected = predictor_of(job, trainer.model, trainer.runtime).outputs(job.train.tokens)
    predictor = predictor_of(job, trainer.model, trainer.runtime)
    forward, most = predictor._forward, 300

    def limited(batch):
        if len(batch.token_ids) > most:
            raise tf.errors.ResourceExhaustedError(None, None, "out of memory")
        return forward(batch)

    predictor._forward = limited
    np.testing.assert_allclose(predictor.outputs(job.train.tokens), expected, atol=1e-6)
    assert "trying batches of 256 tokens" in capsys.readouterr().err
    most = 1
    with pytest.raises(TfbertError, match="even for one text"):
        predictor.outputs(job.train.tokens)
