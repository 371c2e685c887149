"""What tfbert does for a GPU, run on the CPU or with failures injected."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from support import job_for, predictor_of, rewritten, write_lines

from tfbert import TfbertError
from tfbert.__main__ import main
from tfbert._base import cuda, processes
from tfbert._doctor import self_test
from tfbert._engine import runtime
from tfbert._engine.build import load_network
from tfbert._engine.distributed import cluster
from tfbert._engine.runtime import GpuPathOnCpu, OutOfMemoryWhileCompiling, choose_runtime
from tfbert._engine.training import steps
from tfbert._engine.training.trainer import Trainer
from tfbert._memory import budget
from tfbert._memory.plan import MemoryPlan, prediction_tokens
from tfbert._training.loop import Loop

GIB = 2**30


def trained(job, where):
    trainer = Trainer(job, where, job.spec.tensors(0))
    lines = []
    loop = Loop(trainer, lines.append)
    loop.run()
    return trainer, loop, lines


def test_several_steps_a_call_give_the_history_of_single_steps(shallow, reviews):
    job = job_for(shallow, reviews, batch_size=8, epochs=2, log_every=3)
    _, single_loop, expected = trained(job, choose_runtime("cpu", "float32", "off"))
    trainer, loop, lines = trained(job, GpuPathOnCpu.of("float32"))

    assert trainer.steps_in_a_call == 32
    assert [(line["step"], line["epoch"]) for line in lines] == [
        *[(3, 1), (6, 1), (8, 1)],
        *[(9, 2), (12, 2), (15, 2), (16, 2)],
    ]
    for name in ("loss", "gradient_norm", "learning_rate"):
        found = [line[name] for line in lines]
        assert found == pytest.approx([line[name] for line in expected], rel=1e-4)
    speed, single_speed = loop.meter.summary(True), single_loop.meter.summary(True)
    assert speed["real_token_share"] == single_speed["real_token_share"]
    assert speed["train_compilations"] == 1

    # A resumed run's steps fall into other calls.
    job = job_for(shallow, reviews, batch_size=8, epochs=2, checkpoint_every=3)
    other, *_ = trained(job, GpuPathOnCpu.of("float32"))
    np.testing.assert_equal(other.tensors(), trainer.tensors())


def test_a_decoder_that_attends_all_at_once_writes_the_same(checkpoint_of, tmp_path):
    data = write_lines(tmp_path / "rows.jsonl", rewritten(6))
    job = job_for(checkpoint_of("t5"), data, beams=2, max_target_length=20)
    network = load_network(job.spec, job.spec.tensors(0), "float32")

    in_chunks, at_once = (
        predictor_of(job, network, where, most_tokens=128).outputs(job.train.tokens)
        for where in (
            choose_runtime("cpu", "float32", "off"),
            GpuPathOnCpu("GPU", "", "float32", "off"),
        )
    )

    assert list(at_once) == list(in_chunks)
    assert any(output.text for output in at_once)


AUTOTUNING = tf.errors.NotFoundError(None, None, "All configs failed during profiling or were ...")
EXHAUSTED = tf.errors.ResourceExhaustedError(None, None, "out of memory")


@pytest.mark.parametrize(
    ("xla", "error", "micro_batches", "abandons"),
    [
        ("on", EXHAUSTED, 1, "state"),
        ("on", EXHAUSTED, 2, "sums"),
        ("on", AUTOTUNING, 1, "nothing"),
        ("off", EXHAUSTED, 2, "nothing"),
    ],
)
def test_a_lack_of_memory_frees_all_that_xla_has_not(
    xla, error, micro_batches, abandons, shallow, reviews, monkeypatch
):
    job = job_for(shallow, reviews)
    where = choose_runtime("cpu", "float32", xla)
    trainer = Trainer(job, where, job.spec.tensors(0), MemoryPlan(micro_batches))
    step = trainer.training_step
    sums = list(step.sums.values()) if isinstance(step, steps.SplitStep) else []
    abandoned = []
    monkeypatch.setattr(runtime, "abandon", abandoned.extend)

    def fail(*inputs):
        raise error

    step.program = step.accumulate = fail
    with pytest.raises(OutOfMemoryWhileCompiling if error is AUTOTUNING else type(error)):
        trainer.step(*next(trainer.steps(0, [0])))

    lost = {"state": trainer.state.values(), "sums": sums, "nothing": []}[abandons]
    assert set(map(id, abandoned)) == set(map(id, lost))
    for variable in [*trainer.replica.variables, *sums]:
        is_empty = (
            tf.size(tf.raw_ops.ReadVariableOp(resource=variable.handle, dtype=variable.dtype)) == 0
        )
        assert bool(is_empty) == (id(variable) not in map(id, lost))


def test_the_budget_leaves_cudas_reserve_and_counts_tensorflows_pool(monkeypatch):
    monkeypatch.setattr(budget, "_first_free_gpu_memory", lambda card: 16 * GIB)

    def room(free, current, peak):
        monkeypatch.setattr(budget, "free_gpu_memory", lambda card: free * GIB)
        pool = budget.GpuPool(current * GIB, peak * GIB, capability=8)
        return budget.find_budget("GPU", None, pool=pool).bytes / GIB

    assert room(free=16, current=0, peak=0) == 14.5
    assert room(free=6, current=0, peak=10) == 14.5, "a second fit"
    assert room(free=6, current=1, peak=10) == 13.5
    assert room(free=2, current=0, peak=4) == 6, "another process has taken the rest"


def test_prediction_takes_the_batches_that_fit_the_card(bert, reviews):
    job = job_for(bert, reviews)

    def tokens(mib):
        room = budget.Budget("GPU", mib * 2**20, 0, False)
        return prediction_tokens(job.spec, job.preprocessor, room)

    assert tokens(8000) == 16384
    assert 2048 < tokens(300) < 16384


@pytest.mark.parametrize(("is_command", "hidden"), [(True, [([], "GPU")]), (False, [])])
def test_only_a_command_hides_the_gpu_for_device_cpu(is_command, hidden, monkeypatch):
    calls = []
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: ["gpu"])
    monkeypatch.setattr(tf.config, "set_visible_devices", lambda *given: calls.append(given))
    monkeypatch.setattr(runtime, "process_is_ours", lambda: is_command)
    choose_runtime("cpu", "auto", "auto")
    assert calls == hidden


def test_a_new_card_gets_a_warning_nccl_and_whole_float32(monkeypatch):
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: ["gpu"])
    details = {"compute_capability": (12, 0)}
    monkeypatch.setattr(tf.config.experimental, "get_device_details", lambda gpu: details)
    tf.config.experimental.enable_tensor_float_32_execution(True)

    chosen = choose_runtime("auto", "auto", "auto")

    assert "half an hour" in chosen.warnings[0]
    assert chosen.precision == "bfloat16"
    is_on = tf.config.experimental.tensor_float_32_execution_enabled
    assert is_on(), "the user's own process keeps its setting"
    simulated = runtime.GpuPathOnCpu.of("bfloat16")
    with simulated.scope():
        assert not simulated.call(is_on)
        assert not is_on()
    assert is_on()
    assert cluster._communication().implementation.name == "NCCL"
    assert "device_types=CPU,GPU" in os.environ["TF_XLA_FLAGS"]


def test_doctor_names_cuda_libraries_that_overwrite_each_other(monkeypatch, capsys):
    packages = {"nvidia-cudnn-cu12", "nvidia-nccl-cu12", "nvidia-cublas-cu12", "nvidia-cublas"}
    monkeypatch.setattr(cuda, "installed_packages", lambda: packages)
    assert cuda.tensorflows_cuda() == "12"
    assert cuda.mixed_libraries() is None

    packages.add("nvidia-cudnn-cu13")
    assert main(["doctor"]) == 0
    assert "nvidia-cudnn-cu12, nvidia-cudnn-cu13. Install" in capsys.readouterr().out


def test_pytorch_may_come_from_another_interpreter(monkeypatch, tmp_path):
    from tfbert.parity._process import SideError, SideProcess

    other = tmp_path / "python"
    other.write_text("#!/bin/sh\necho the other interpreter >&2; exit 7\n")
    other.chmod(0o755)
    monkeypatch.setenv("TFBERT_TORCH_PYTHON", str(other))
    with (
        SideProcess("torch-tuned", tmp_path, tmp_path / "log", {}) as side,
        pytest.raises(SideError, match="the other interpreter"),
    ):
        side.tell("matmul_rate")

    monkeypatch.setenv("TFBERT_TORCH_PYTHON", str(tmp_path / "missing"))
    with pytest.raises(TfbertError, match="no program"):
        processes.torch_python()


@pytest.mark.full
def test_the_self_test_passes_and_can_fail(monkeypatch, capsys):
    assert main(["doctor", "--self-test", "--xla", "off", "--precision", "bfloat16"]) == 0
    printed = capsys.readouterr().out
    assert "the same bits" in printed
    assert "Self-test  passed" in printed

    def broken(*arguments, **settings):
        raise tf.errors.InternalError(None, None, "no kernel image")

    monkeypatch.setattr(self_test, "fit", broken)
    assert main(["doctor", "--self-test"]) == 1
    assert "FAILED: InternalError: no kernel image" in capsys.readouterr().out


@pytest.mark.full
def test_the_bundles_programs_match_pytorch_under_jax(tmp_path):
    script = Path(__file__).parents[2] / "scripts/gpu_bundle.py"
    bundle = tmp_path / "bundle"
    subprocess.run([sys.executable, script, bundle, "--small"], check=True)
    for absent in ("tensorflow", "keras", "tfbert"):
        (bundle / f"{absent}.py").write_text("raise ImportError")

    command = [sys.executable, "run.py", "--small", "--rivals"]
    subprocess.run(command, cwd=bundle, check=True, env=os.environ | {"HF_HUB_OFFLINE": "1"})

    check = json.loads((bundle / "results.json").read_text())["tasks"]["small"]["check"]
    assert check["passed"]
    assert check["repeats_exactly"]
    assert check["updates"]["tolerance"] < 0.6, "no update at all would be an error of 1"
