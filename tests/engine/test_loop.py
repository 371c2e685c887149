from contextlib import nullcontext

from support import job_for

from tfbert._engine import loop, meter
from tfbert._engine.runtime import choose_runtime
from tfbert._engine.trainer import Trainer


def test_the_progress_line_is_right_from_the_second_step(shallow, reviews, monkeypatch):
    job = job_for(shallow, reviews, batch_size=12, epochs=1, log_every=1)
    trainer = Trainer(job, choose_runtime("cpu", "float32", "off"), job.start.tensors(0))
    lines = {}
    monkeypatch.setattr(meter, "perf_counter", lambda: 3.0 * int(trainer.state["step"]))
    monkeypatch.setattr(loop, "progress", lambda *_: nullcontext(lines.__setitem__))

    loop.Loop(trainer, lambda line: None).run()

    left = [lines[step].split("  ")[-1] for step in range(2, 6)]
    assert left == ["9.0 s left", "6.0 s left", "3.0 s left", "0.0 s left"]
    assert "nan" not in str(lines)
