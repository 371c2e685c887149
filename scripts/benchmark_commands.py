"""Time whole commands against PyTorch scripts, from the start of a process to its end."""

import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from huggingface_hub import snapshot_download

from tfbert._base.hardware import cpu_has_bfloat16

_TRAIN = "data/financial_phrasebank/train.txt"
_DEV = "data/financial_phrasebank/dev.txt"
_MINILM = "sentence-transformers/all-MiniLM-L6-v2"
_BERT = "google-bert/bert-base-uncased"
_SST2 = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
_TEXT = "a fine film"
_PIPELINE = f"""
from transformers import pipeline
print(pipeline("text-classification", model={_SST2!r})({_TEXT!r}))
"""


class _Job(NamedTuple):
    title: str
    model: str
    ours: list[str]  # Python's arguments
    theirs: list[str]


class _Cost(NamedTuple):
    seconds: float
    peak_gib: float


def command_rows(out: Path, rounds: int) -> list[dict[str, str]]:
    """Each figure is tfbert's time over PyTorch's: the median round, then the best and worst."""
    jobs = [
        _training("An epoch of MiniLM", _MINILM, 0, out),
        _training("Two steps of BERT-base", _BERT, 2, out),
        _Job(
            "One text with DistilBERT",
            _SST2,
            ["-m", "tfbert", "predict", _SST2, _TEXT],
            ["-c", _PIPELINE],
        ),
    ]
    return [_row(job, out / "cache", rounds) for job in jobs]


def _training(title: str, model: str, steps: int, out: Path) -> _Job:
    precision = "bfloat16" if cpu_has_bfloat16() else "float32"
    ours = f"-m tfbert train --model {model} --train {_TRAIN} --eval {_DEV} --overwrite".split()
    ours += ["--batch-size", "32", "--max-length", "128", "--device", "cpu"]
    ours += ["--max-steps", str(steps)] if steps else ["--epochs", "1"]
    script = str(Path(__file__).with_name("pytorch_job.py"))
    theirs = [script, model, _TRAIN, _DEV, str(out / "pytorch"), str(steps), precision]
    return _Job(title, model, [*ours, "--out", str(out / "tfbert")], theirs)


def _row(job: _Job, cache: Path, rounds: int) -> dict[str, str]:
    """PyTorch runs between tfbert's two runs, so that it is next in time to both."""
    snapshot_download(job.model, allow_patterns=["*.json", "*.txt", "model.safetensors"])
    first_runs = []
    their_runs = []
    second_runs = []
    for _ in range(rounds):
        shutil.rmtree(cache, ignore_errors=True)
        first_runs.append(_measure(job.ours, cache))
        their_runs.append(_measure(job.theirs, cache))
        second_runs.append(_measure(job.ours, cache))
    peaks = (max(run.peak_gib for run in runs) for runs in (first_runs, their_runs))
    return {
        "Command": job.title,
        "First run": _ratios(first_runs, their_runs),
        "Again": _ratios(second_runs, their_runs),
        "PyTorch's time": f"{statistics.median(run.seconds for run in their_runs):.0f} s",
        "Peak GiB: tfbert, PyTorch": ", ".join(f"{peak:.2f}" for peak in peaks),
    }


def _measure(arguments: list[str], cache: Path) -> _Cost:
    environment = os.environ | {"TFBERT_CACHE": str(cache)}
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], stdout=sys.stderr, env=environment)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status != 0:
        raise SystemExit(f"python {' '.join(arguments)} failed.")
    return _Cost(seconds, usage.ru_maxrss / 2**20)


def _ratios(ours: list[_Cost], theirs: list[_Cost]) -> str:
    ratios = [one.seconds / other.seconds for one, other in zip(ours, theirs, strict=True)]
    return f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
