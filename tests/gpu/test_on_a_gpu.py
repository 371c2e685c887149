"""These need no PyTorch, and are skipped where TensorFlow sees no GPU."""

import json

import pytest
import support
import tensorflow as tf

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not tf.config.list_physical_devices("GPU"), reason="there is no GPU"),
]


@pytest.mark.parametrize("precision", ["float32", "auto", "float16"])
def test_the_self_test_passes(precision, optimized):
    flags = ("--self-test", "--json", "--device", "gpu", "--precision", precision)
    done = support.run_command("doctor", *flags)

    test = json.loads(done.stdout)["self_test"]
    assert test["passed"], test
    assert "x GPU in" in test["checks"]["training"]["found"]


def test_deterministic_operations_resume_with_the_same_bits(optimized):
    flags = ("--self-test", "--json", "--device", "gpu")
    done = support.run_command("doctor", *flags, TF_DETERMINISTIC_OPS="1")

    checks = json.loads(done.stdout)["self_test"]["checks"]
    assert checks["resuming"]["found"].endswith("end with the same bits")


def test_a_run_reports_the_devices_memory(reviews, tmp_path, optimized):
    flags = ("--model", support.PRETRAINED, "--train", reviews, "--out", tmp_path / "run")
    assert support.run_command("train", *flags, "--device", "gpu").returncode == 0

    speed = json.loads((tmp_path / "run/metrics.json").read_text())["speed"]
    assert 0 < speed["peak_device_memory_bytes"] <= speed["estimated_memory_bytes"]
