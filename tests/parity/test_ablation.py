from itertools import pairwise

import support

from tfbert._engine import tf
from tfbert.parity._ablation import run_ablation
from tfbert.parity._benchmark import Pace
from tfbert.parity._sides.ours import TfbertSide
from tfbert.parity._workspace import Workspace


class InThisProcess:
    """Stands in for a child process, and keeps the mode in which it was asked to train."""

    def __init__(self, spec):
        self._side = TfbertSide("tfbert", spec, lambda step: None)
        self.mode = {}

    def __enter__(self):
        return self

    def __exit__(self, *error):
        pass

    def stop(self):
        pass

    def ask(self, method, kind, **arguments):
        if method == "start_training":
            self.mode = {name: arguments[name] for name in ("eager", "prefetch")}
            self.mode |= arguments["settings"]
        tf.config.run_functions_eagerly(self.mode["eager"])
        try:
            return getattr(self._side, method)(**arguments)
        finally:
            tf.config.run_functions_eagerly(False)


def test_each_variant_makes_one_change_and_is_timed_against_the_one_before(
    shallow, reviews, tmp_path, monkeypatch
):
    job = support.job_for(shallow, reviews, batch_size=30, max_length=32, precision="float32")
    processes = []

    def start(workspace, name):
        processes.append(InThisProcess(workspace.spec))
        return processes[-1]

    monkeypatch.setattr(Workspace, "start", start)

    first, *variants = run_ablation(Workspace(job, tmp_path, tmp_path, 2), Pace(2, 0, 0)).variants

    mixed_precision = variants.pop(3)
    assert "float32" in mixed_precision.skipped
    names = [variant.name for variant in variants]
    assert names == ["graph mode", "prefetch", "bucketing", "XLA", "packing"]
    assert [variant.over for variant in variants] == [first.name, *names[:-1]]
    changes = [upper.mode.items() - lower.mode.items() for lower, upper in pairwise(processes)]
    assert [len(change) for change in changes] == [1] * 5
    assert all(len(variant.round_gains) == 2 for variant in variants)
    assert all(variant.tokens_per_second > 0 for variant in (first, *variants))
