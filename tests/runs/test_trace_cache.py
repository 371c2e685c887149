"""A step that is read from the cache trains exactly as one that was just traced."""

from dataclasses import replace

import numpy as np
import pytest
from support import job_for, reviews, write_csv

from tfbert._engine import steps, trace_cache
from tfbert._engine.runtime import choose_runtime
from tfbert._engine.trainer import Trainer


@pytest.fixture
def data(tmp_path):
    return write_csv(tmp_path / "rows.csv", ["text", "label"], reviews(24))


def trainer_for(job):
    return Trainer(job, choose_runtime("cpu", "float32", "on"), job.spec.tensors(job.config.seed))


def trained(job):
    trainer = trainer_for(job)
    for inputs in trainer.batches(0):
        trainer.step(inputs)
    return trainer.tensors()


def test_a_cached_step_gives_the_same_bits_for_another_seed_and_after_damage(
    shallow, data, tmp_path, monkeypatch
):
    first = job_for(shallow, data, batch_size=8, seed=1, learning_rate=1e-2)
    second = replace(first, config=replace(first.config, seed=2, learning_rate=1e-3))
    expected = trained(second)
    monkeypatch.setenv("TFBERT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(steps, "process_is_ours", lambda: True)
    trained(first)

    with monkeypatch.context() as patch:
        patch.setattr(trace_cache.CachedTrace, "_write", lambda *_: pytest.fail("traced again"))
        np.testing.assert_equal(trained(second), expected)

    (functions,) = (tmp_path / "cache").glob("*/trace-*/functions")
    functions.write_bytes(functions.read_bytes()[:-9])
    np.testing.assert_equal(trained(second), expected)


def test_whatever_is_a_constant_of_the_program_changes_its_key(shallow, data):
    job = job_for(shallow, data)
    changes = [{"clip_norm": 0.5}, {"dropout": 0.3}, {"lora_rank": 2}, {"freeze_embeddings": True}]
    others = [job_for(shallow, data, **change) for change in changes]
    others.append(replace(job, class_weights=np.float32([1, 2])))
    others.append(replace(job, class_weights=np.float32([1, 2.0001])))
    other_text = write_csv(data.with_name("new.csv"), ["text", "label"], reviews(4))
    other_words = job_for(shallow, other_text, holdout=0)
    others.append(replace(other_words, config=job.config))

    keys = [trainer_for(each).replica.constants for each in (job, job, *others)]

    assert keys[0] == keys[1]
    assert len(set(keys)) == len(others) + 1
