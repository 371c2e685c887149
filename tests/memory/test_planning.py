import json
import random
import re
import subprocess
from dataclasses import replace

import pytest
import support

import tfbert
from tfbert.__main__ import main
from tfbert._base import hardware
from tfbert._base.sizes import parse_size
from tfbert._memory import budget as budgets
from tfbert._memory.budget import Budget, find_budget
from tfbert._memory.plan import WHOLE, MemoryPlan, Planner


@pytest.fixture(scope="module")
def long_texts(tmp_path_factory):
    rng = random.Random(0)
    rows = [(" ".join(rng.choices(support.PLAIN, k=520)), i % 2) for i in range(64)]
    return support.write_csv(tmp_path_factory.mktemp("long") / "a.csv", ["text", "label"], rows)


@pytest.fixture(scope="module")
def job(long_texts):
    job = support.job_for(support.PRETRAINED, long_texts)
    checkpoint = job.spec.checkpoint
    deep = replace(checkpoint, architecture=replace(checkpoint.architecture, num_layers=12))
    return replace(job, spec=replace(job.spec, checkpoint=deep))


def planner(job, size, **settings):
    job = replace(job, config=replace(job.config, **settings)) if settings else job
    return Planner(job, Budget("CPU", size, 0, True), compiles=True)


@support.needs_kernels
def test_tfberts_attention_needs_no_room_for_scores(job, request):
    with_kernels = planner(job, 0).need(WHOLE)
    request.getfixturevalue("without_kernels")
    assert with_kernels < 0.8 * planner(job, 0).need(WHOLE)


def test_a_step_is_split_and_then_recomputed_and_then_refused(job, without_kernels):
    size, plans = 2 * planner(job, 0).need(WHOLE), []
    with pytest.raises(tfbert.TfbertError, match=r"Raise --memory-limit.*--lora-rank") as refusal:  # noqa: PT012
        while size := int(size * 0.97):
            plans.append(plan := planner(job, size).choose())
            assert planner(job, size).need(plan) < size

    order = [(plan.recompute, plan.micro_batches) for plan in plans]
    assert order == sorted(order)
    assert {(False, 1), (False, 4), (False, 32), (True, 32)} <= set(order)
    needed = parse_size(re.search(r"needs about (.*?B)", str(refusal.value))[1])
    assert size < needed < 1.15 * size
    assert planner(job, needed).choose().recompute


def test_settings_by_hand_hold_unless_they_cannot_fit(job, capsys):
    assert planner(job, 2**40, micro_batches=5, recompute="on").choose() == MemoryPlan(5, True)
    assert not capsys.readouterr().err
    small = planner(job, 0).need(MemoryPlan(8)) / 0.89
    assert planner(job, small, micro_batches=2).choose() == MemoryPlan(8)
    assert "2 micro-batches a step would need" in capsys.readouterr().err


def test_a_resume_keeps_its_plan_or_says_why_not(job, capsys):
    stored = MemoryPlan(4)
    assert planner(job, 2**40).choose(stored) == stored
    assert planner(job, planner(job, 0).need(stored)).choose(stored) == stored
    assert not capsys.readouterr().err
    assert planner(job, planner(job, 0).need(stored) - 1).choose(stored).micro_batches > 4
    assert "the memory plan changes from 4 micro-batches" in capsys.readouterr().err


def test_shrinking_ends(job):
    plans = [WHOLE]
    with pytest.raises(tfbert.TfbertError, match=r"ran out of memory, even with 32 .*recomputed"):  # noqa: PT012
        while len(plans) < 20:
            plans.append(planner(job, 2**40).smaller(plans[-1]))
    assert [plan.micro_batches for plan in plans] == [1, 2, 4, 8, 16, 32, 32]


def test_a_real_process_stays_under_its_limit_and_near_the_estimate(
    long_texts, optimized, own_cache, tmp_path
):
    flags = ["--model", support.PRETRAINED, "--train", long_texts, "--batch-size", 56]
    flags += ["--max-steps", 2, "--precision", "float32", "--memory-limit", "1.9GiB"]

    done = support.run_command("train", *flags, "--out", tmp_path, TFBERT_CACHE=str(own_cache))

    assert done.returncode == 0, done.stderr
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    peak, estimate = (metrics["speed"][f"{name}_memory_bytes"] for name in ("peak", "estimated"))
    assert metrics["ran_with"]["micro_batches"] > 1
    assert peak < 1.9 * 2**30
    assert estimate == pytest.approx(peak, rel=0.2)


def test_what_cannot_fit_is_refused_before_anything_is_written(bert, reviews, tmp_path, capsys):
    for command in (
        ["train", "--model", bert, "--train", reviews, "--out", tmp_path / "run"],
        ["predict", bert, "a text"],
    ):
        assert main([*map(str, command), "--memory-limit", "200MiB"]) == 2
        assert re.search(r"needs about [\d.]+ .iB.*200 MiB allowed", capsys.readouterr().err)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("text", "size"),
    [
        *((text, 7 << 30) for text in ("7GiB", "7 gib", "7G", "7Gi", "7168MiB", str(7 << 30))),
        ("1.5GB", 1_500_000_000),
        *((text, None) for text in ("7", "GiB", "-1GiB", "7 apples", "1e9")),
    ],
)
def test_sizes(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize("version", [1, 2])
def test_a_containers_limit_counts_even_from_a_group_above(version, tmp_path):
    line, mount, limit, usage, cached = {
        1: ("4:memory:", "memory", "limit_in_bytes", "usage_in_bytes", "total_inactive_file"),
        2: ("0::", "", "max", "current", "inactive_file"),
    }[version]
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/cgroup").write_text(f"3:cpu:/\n{line}/job/step\n")
    for group, most in (("job", "9000"), ("job/step", "max")):
        (folder := tmp_path / "sys/fs/cgroup" / mount / group).mkdir(parents=True)
        for name, text in {limit: most, usage: "5000", "stat": f"anon 1\n{cached} 700"}.items():
            (folder / f"memory.{name}").write_text(text + "\n")

    assert hardware.free_host_memory(tmp_path) == 4700


def test_a_gpu_is_asked_what_is_free(monkeypatch):
    monkeypatch.setattr(hardware, "nvidia_smi", lambda field, card: {"memory.free": "8192"}[field])
    monkeypatch.setattr(budgets, "_first_free_gpu_memory", hardware.free_gpu_memory)
    pool = budgets.GpuPool(current=0, peak=0, capability=8)
    assert str(find_budget("GPU", None, pool=pool)) == "6.5 GiB free on the GPU"
    monkeypatch.setattr(budgets, "free_gpu_memory", lambda card: None)
    assert find_budget("GPU", None).holds(2**50)
    assert not find_budget("GPU", "4GiB").holds(2**32)


def test_a_card_is_asked_for_by_the_address_that_cuda_gives(tmp_path, monkeypatch):
    source = """
        #include <stdio.h>
        int cuInit(int flags) { return 0; }
        int cuDeviceGet(int *device, int card) { *device = 1 - card; return card > 1; }
        int cuDeviceGetPCIBusId(char *address, int size, int device) {
            snprintf(address, size, "0000:0%d:00.0", device);
            return 0;
        }
    """
    (tmp_path / "cuda.c").write_text(source)
    compile_it = ["gcc", "-shared", "-fPIC", "cuda.c", "-o", "libcuda.so.1"]
    subprocess.run(compile_it, cwd=tmp_path, check=True)
    smi = tmp_path / "nvidia-smi"
    smi.write_text('#!/bin/sh\n[ "$3" = --id=0000:01:00.0 ] && echo 2 || echo 1\n')
    smi.chmod(0o755)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    monkeypatch.setattr(hardware, "_pci_address", hardware._pci_address.__wrapped__)

    assert [hardware.free_gpu_memory(card) for card in range(3)] == [2 << 20, 1 << 20, None]
