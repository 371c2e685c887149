import json
import time

import pytest
from support import job_for

from tfbert.__main__ import main
from tfbert._base import hardware
from tfbert._data.batching.tokenized_split import TokenizedSplit
from tfbert._doctor import machine, timing
from tfbert._doctor.advice import best_change
from tfbert._engine import tf


@pytest.fixture
def doctor(shallow, reviews, monkeypatch, capsys):
    monkeypatch.setattr(timing, "_SECONDS", 0.3)

    def run(*flags):
        job = ["--model", str(shallow), "--train", str(reviews), "--xla", "off"]
        assert main(["doctor", *job, *map(str, flags)]) == 0
        return capsys.readouterr().out

    return run


def test_it_blames_the_model_and_names_the_padding(doctor, tmp_path):
    printed = doctor("--json", "--batching", "fixed", "--profile", tmp_path / "trace")

    job = json.loads(printed)["job"]
    assert job["bottleneck"] == "model"
    assert job["padding_share"] > 0.8
    assert job["advice"].startswith("use --batching pack")
    assert job["expected_seconds"] > job["steps"] * job["step_seconds"]
    assert next(tmp_path.glob("trace/**/*.xplane.pb")).stat().st_size > 1000


def test_it_blames_an_input_that_is_slowed(doctor, monkeypatch):
    batch = TokenizedSplit.batch

    def slow_batch(*arguments):
        time.sleep(0.3)
        return batch(*arguments)

    monkeypatch.setattr(TokenizedSplit, "batch", slow_batch)
    monkeypatch.setattr(timing, "_MOST_STEPS", 8)

    printed = doctor("--micro-batches", 2)

    assert "the input limits this run" in printed
    assert "2 micro-batches a step" in printed
    assert "Change     feed the model faster" in printed


def test_without_a_job_it_describes_the_machine(capsys):
    assert main(["doctor", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["versions"]["tensorflow"] == tf.__version__
    assert report["job"] is None
    assert report["threads"] >= 1
    assert main(["doctor", "--profile", "trace"]) == 2


def test_it_names_the_first_missing_link_to_a_gpu(monkeypatch):
    present = set()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    monkeypatch.setattr(hardware, "has_nvidia_gpu", lambda: "card" in present)
    monkeypatch.setattr(tf.test, "is_built_with_cuda", lambda: "build" in present)
    monkeypatch.setattr(machine, "_loads", lambda name: name.partition(".")[0] in present)
    monkeypatch.setattr(machine, "_version", lambda name: None)
    monkeypatch.setattr(hardware, "nvidia_smi", lambda _: "550.1" if "smi" in present else None)

    for message, missing in [
        ("no NVIDIA card", "card"),
        ("CUDA_VISIBLE_DEVICES hides", "variable"),
        ("built without CUDA", "build"),
        ("driver is missing", "libcuda"),
        ("nvidia-smi gets no answer", "smi"),
        (".[gpu]", "libcudnn"),
        ("550.1", ""),
    ]:
        assert message in machine.why_no_gpu()
        present.add(missing)
        if missing == "variable":
            monkeypatch.delenv("CUDA_VISIBLE_DEVICES")


def test_the_advice_is_the_change_that_gains_most(shallow, reviews):
    job = job_for(shallow, reviews)
    host = {"device": "CPU", "gpus": [], "has_nvidia_card": False, "why_no_gpu": "no driver."}
    host |= {"fastest_precision": "float32", "threads": 2, "cores": 2}
    timings = {"bottleneck": "model", "precision": "float32", "memory": {"recompute": False}}
    timings |= {"seconds": {"training": 900, "starting": 5, "compiling": 9}}

    assert "smaller model" in best_change(job, host, timings)
    timings["memory"]["recompute"] = True
    assert "more memory" in best_change(job, host, timings)
    host["fastest_precision"] = "bfloat16"
    assert "--precision bfloat16" in best_change(job, host, timings)
    host["has_nvidia_card"] = True
    assert best_change(job, host, timings).endswith("no driver.")
