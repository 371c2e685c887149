import gc
import re
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import tensorflow as tf
from support import job_for

import tfbert
from tfbert._base import console
from tfbert._engine.runtime import choose_runtime
from tfbert._engine.training.pipeline import epoch_dataset
from tfbert._engine.training.trainer import Trainer
from tfbert._training import loop, meter


def test_the_progress_line_is_right_from_the_second_step(shallow, reviews, monkeypatch):
    job = job_for(shallow, reviews, batch_size=12, epochs=1, log_every=1)
    trainer = Trainer(job, choose_runtime("cpu", "float32", "off"), job.spec.tensors(0))
    lines = {}
    monkeypatch.setattr(meter, "perf_counter", lambda: 3.0 * int(trainer.state["step"]))
    monkeypatch.setattr(loop, "progress", lambda *_: nullcontext(lines.__setitem__))

    loop.Loop(trainer, lambda line: None).run()

    left = [lines[step].split("  ")[-1] for step in range(2, 6)]
    assert left == ["9.0 s left", "6.0 s left", "3.0 s left", "0.0 s left"]
    assert "nan" not in str(lines)


def test_a_log_has_lines_when_every_epoch_is_short(shallow, reviews, monkeypatch, capsys):
    job = job_for(shallow, reviews, batch_size=60, epochs=6)
    trainer = Trainer(job, choose_runtime("cpu", "float32", "off"), job.spec.tensors(0))
    clock = SimpleNamespace(perf_counter=lambda: 8.0 * int(trainer.state["step"]))
    monkeypatch.setattr(console, "time", clock)
    monkeypatch.setattr(console._log, "last_write", 0.0)

    loop.Loop(trainer, lambda line: None).run()

    assert re.findall(r"Training +(\d)/6", capsys.readouterr().err) == ["2", "4", "6"]


@pytest.mark.parametrize("batching", ["pack", "bucket"])
def test_no_pipeline_has_an_autotuner_whose_thread_would_stall_its_end(shallow, reviews, batching):
    job = job_for(shallow, reviews, batching=batching)
    assert epoch_dataset(job.plan, 0, job.train).options().autotune.enabled is False


@pytest.mark.parametrize("settings", [{}, {"recompute": "on", "micro_batches": 2}], ids=str)
def test_a_fit_leaves_no_graph_or_variable_behind(shallow, reviews, tmp_path, settings):
    def alive():
        for _ in range(3):  # a graph's parts are freed by finalizers, one after another
            gc.collect()
        kinds = (tf.Variable, tf.Graph)
        return sum(issubclass(type(item), kinds) for item in gc.get_objects())

    def fit():
        tfbert.fit(
            model=shallow,
            train=reviews,
            max_steps=1,
            out=tmp_path / "run",
            overwrite=True,
            **settings,
        )

    fit()
    before = alive()
    fit()
    assert alive() <= before
