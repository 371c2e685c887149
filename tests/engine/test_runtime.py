import logging
import os

import pytest
import tensorflow as tf

from tfbert import TfbertError
from tfbert._base.hardware import has_nvidia_gpu
from tfbert._engine import runtime


@pytest.fixture
def machine(monkeypatch):
    def pretend(capability=None, bfloat16=False, card=False, kernels=None, amx=False):
        monkeypatch.setattr(
            tf.config, "get_visible_devices", lambda kind: ["gpu"] * bool(capability)
        )
        monkeypatch.setattr(
            tf.config.experimental,
            "get_device_details",
            lambda gpu: {"compute_capability": capability},
        )
        monkeypatch.setattr(runtime, "cpu_has_bfloat16", lambda: bfloat16)
        monkeypatch.setattr(runtime, "has_nvidia_gpu", lambda: card)
        monkeypatch.setattr(runtime, "cpu_has_amx", lambda: amx)
        monkeypatch.setattr(runtime, "instruction_set", lambda: kernels)
        monkeypatch.setattr(runtime, "register_with_xla", lambda: None)

    return pretend


@pytest.mark.parametrize(
    ("facts", "device", "precision"),
    [
        ({}, "CPU", "float32"),
        ({"bfloat16": True}, "CPU", "bfloat16"),
        ({"kernels": "avx2"}, "CPU", "int16"),
        ({"kernels": "avx512_vnni", "bfloat16": True}, "CPU", "int16"),
        ({"kernels": "avx512_vnni", "bfloat16": True, "amx": True}, "CPU", "bfloat16"),
        ({"kernels": "avx2", "capability": (9, 0)}, "GPU", "bfloat16"),
        ({"capability": (7, 5), "bfloat16": True}, "GPU", "float16"),
        ({"capability": (6, 1)}, "GPU", "float32"),
    ],
)
def test_auto_follows_the_hardware(facts, device, precision, machine):
    machine(**facts)
    chosen = runtime.choose_runtime("auto", "auto", "auto")
    assert (chosen.device, chosen.precision, chosen.warnings) == (device, precision, ())


def test_without_the_kernels_it_says_so_and_refuses_int16(without_kernels, capsys):
    runtime.choose_runtime("cpu", "auto", "auto").announce("pack")
    assert "XLA without tfbert's kernels (TFBERT_KERNELS is off)" in capsys.readouterr().err
    with pytest.raises(TfbertError, match=r"int16 needs tfbert's kernels.*Use --precision"):
        runtime.choose_runtime("cpu", "int16", "auto")


def test_int16_on_a_gpu_is_refused(machine):
    machine(capability=(9, 0), kernels="avx2")
    with pytest.raises(TfbertError, match="int16 runs only on a CPU"):
        runtime.choose_runtime("auto", "int16", "auto")


def test_a_gpu_that_tensorflow_cannot_see_is_announced(machine, capsys):
    machine(card=True)
    runtime.choose_runtime("auto", "auto", "auto").announce("pack")
    assert "gpu extra" in capsys.readouterr().err


def test_a_card_is_found_without_its_driver(tmp_path):
    device = tmp_path / "sys/bus/pci/devices/0"
    device.mkdir(parents=True)
    (device / "class").write_text("0x030200\n")
    for vendor, found in (("0x8086", False), ("0x10de", True)):
        (device / "vendor").write_text(vendor + "\n")
        assert has_nvidia_gpu(tmp_path) is found


def test_tensorflow_has_loaded_with_its_settings():
    assert "tf_xla_persistent_cache_directory" in os.environ["TF_XLA_FLAGS"]
    assert tf.get_logger().level == logging.ERROR
