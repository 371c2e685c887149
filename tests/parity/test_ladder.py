from contextlib import contextmanager
from types import SimpleNamespace

import support

from tfbert._engine import tf
from tfbert.parity._arena import Arena
from tfbert.parity._contenders.ours import Contender
from tfbert.parity._ladder import run_ladder
from tfbert.parity._race import Pace


def test_each_rung_makes_one_change_and_races_the_one_before(
    shallow, reviews, tmp_path, monkeypatch
):
    job = support.job_for(shallow, reviews, batch_size=30, max_length=32, precision="float32")
    states = []

    @contextmanager
    def in_this_process(arena, name):
        contender = Contender(name, arena.spec, lambda step: None)

        def ask(method, **request):
            if method == "start_training":
                contender.eager = request["eager"]
                states.append(
                    {
                        *request["settings"].items(),
                        *[(k, request[k]) for k in ("eager", "prefetch")],
                    }
                )
            tf.config.run_functions_eagerly(contender.eager)
            try:
                return getattr(contender, method)(**request)
            finally:
                tf.config.run_functions_eagerly(False)

        yield SimpleNamespace(ask=ask, stop=lambda: None)

    monkeypatch.setattr(Arena, "start", in_this_process)

    first, *rungs = run_ladder(Arena(job, tmp_path, tmp_path, 2), Pace(2, 0))["rungs"]

    assert "float32" in rungs.pop(3)["skipped"]
    assert [rung["name"] for rung in rungs] == [
        "graph mode",
        "prefetch",
        "bucketing",
        "XLA",
        "packing",
    ]
    assert [rung["over"] for rung in rungs] == [rung["name"] for rung in (first, *rungs[:-1])]
    assert [len(states[i + 1] - states[i]) for i in range(5)] == [1] * 5
    assert all(len(rung["round_gains"]) == 2 for rung in rungs)
