import json
import time

import pytest
from support import job_for

from tfbert.__main__ import main
from tfbert._base import hardware
from tfbert._doctor import machine, timing
from tfbert._doctor.advice import best_change
from tfbert._engine import tf
from tfbert._specs.tokenized_split import TokenizedSplit


@pytest.fixture
def doctor(shallow, reviews, monkeypatch, capsys):
    monkeypatch.setattr(timing, "_SECONDS", 0.3)

    def run(*flags):
        job = ["--model", str(shallow), "--train", str(reviews), "--xla", "off"]
        assert main(["doctor", *job, *map(str, flags)]) == 0
        return capsys.readouterr().out

    return run


def test_it_blames_the_model_and_names_the_padding(doctor, tmp_path):
    job = json.loads(doctor("--json", "--batching", "fixed", "--profile", tmp_path / "trace"))[
        "job"
    ]

    assert job["bottleneck"] == "model"
    assert job["padding_share"] > 0.8
    assert job["advice"].startswith("use --batching pack")
    assert job["expected_seconds"] > job["steps"] * job["step_seconds"]
    assert next(tmp_path.glob("trace/**/*.xplane.pb")).stat().st_size > 1000


def test_it_blames_an_input_that_is_slowed(doctor, monkeypatch):
    batch = TokenizedSplit.batch
    monkeypatch.setattr(TokenizedSplit, "batch", lambda *a: time.sleep(0.3) or batch(*a))
    monkeypatch.setattr(timing, "_MOST_STEPS", 8)

    words = doctor("--micro-batches", 2)

    assert "the input limits this run" in words
    assert "2 micro-batches a step" in words
    assert "Change     feed the model faster" in words


def test_without_a_job_it_describes_the_machine(capsys):
    assert main(["doctor", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["versions"]["tensorflow"], report["job"]) == (tf.__version__, None)
    assert report["threads"] >= 1
    assert main(["doctor", "--profile", "trace"]) == 2


def test_it_names_the_first_missing_link_to_a_gpu(monkeypatch):
    there = set()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    monkeypatch.setattr(hardware, "has_nvidia_gpu", lambda: "card" in there)
    monkeypatch.setattr(tf.test, "is_built_with_cuda", lambda: "build" in there)
    monkeypatch.setattr(machine, "_loads", lambda name: name.partition(".")[0] in there)
    monkeypatch.setattr(machine, "_version", lambda name: None)
    monkeypatch.setattr(hardware, "nvidia_smi", lambda _: "550.1" if "smi" in there else None)

    for words, mend in [
        ("no NVIDIA card", "card"),
        ("CUDA_VISIBLE_DEVICES hides", "variable"),
        ("built without CUDA", "build"),
        ("driver is missing", "libcuda"),
        ("nvidia-smi gets no answer", "smi"),
        (".[gpu]", "libcudnn"),
        ("550.1", ""),
    ]:
        assert words in machine.why_no_gpu()
        there.add(mend)
        if mend == "variable":
            monkeypatch.delenv("CUDA_VISIBLE_DEVICES")


def test_the_advice_is_the_change_that_gains_most(shallow, reviews):
    job = job_for(shallow, reviews)
    host = {"device": "CPU", "gpus": [], "has_nvidia_card": False, "why_no_gpu": "no driver."}
    host |= {"fastest_precision": "float32", "threads": 2, "cores": 2}
    found = {"bottleneck": "model", "precision": "float32", "memory": {"recompute": False}}
    found |= {"seconds": {"training": 900, "starting": 5, "compiling": 9}}

    assert "smaller model" in best_change(job, host, found)
    found["memory"]["recompute"] = True
    assert "more memory" in best_change(job, host, found)
    host["fastest_precision"] = "bfloat16"
    assert "--precision bfloat16" in best_change(job, host, found)
    host["has_nvidia_card"] = True
    assert best_change(job, host, found).endswith("no driver.")
