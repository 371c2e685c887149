"""Time whole commands against PyTorch scripts, from the start of a process to its end.

Each ratio is tfbert's time over PyTorch's, so below 1 tfbert is faster.
"""

import shutil
import statistics
from argparse import ArgumentParser
from pathlib import Path
from typing import NamedTuple

from huggingface_hub import snapshot_download

from benchmarks.speedups import record_times
from benchmarks.tables import print_table
from benchmarks.timing import Cost, cost_of_python, describe_ratio, interleaved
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


def main(parser: ArgumentParser, arguments: list[str]) -> None:
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--out", type=Path, default=Path("runs/benchmark/commands"))
    options = parser.parse_args(arguments)
    out = options.out
    jobs = [
        _training("An epoch of MiniLM", _MINILM, 0, out / "minilm"),
        _training("Two steps of BERT-base", _BERT, 2, out / "bert"),
        _Job(
            "One text with DistilBERT",
            _SST2,
            ["-m", "tfbert", "predict", _SST2, _TEXT],
            ["-c", _PIPELINE],
        ),
    ]
    print_table([_row(job, out / "cache", options.rounds) for job in jobs])


def _training(title: str, model: str, steps: int, out: Path) -> _Job:
    precision = "bfloat16" if cpu_has_bfloat16() else "float32"
    ours = f"-m tfbert train --model {model} --train {_TRAIN} --eval {_DEV} --overwrite".split()
    ours += ["--batch-size", "32", "--max-length", "128", "--device", "cpu"]
    ours += ["--max-steps", str(steps)] if steps else ["--epochs", "1"]
    theirs = ["-m", "benchmarks.pytorch_job", model, _TRAIN, _DEV]
    theirs += [f"{out}-pytorch", str(steps), precision]
    return _Job(title, model, [*ours, "--out", str(out)], theirs)


def _row(job: _Job, cache: Path, rounds: int) -> dict[str, str]:
    snapshot_download(job.model, allow_patterns=["*.json", "*.txt", "model.safetensors"])

    def first_run(number: int) -> Cost:
        shutil.rmtree(cache, ignore_errors=True)
        return run_again(number)

    def run_again(number: int) -> Cost:
        return cost_of_python(*job.ours, TFBERT_CACHE=str(cache))

    # PyTorch runs between tfbert's two runs, so that it is next in time to both.
    turns = {
        "first": first_run,
        "pytorch": lambda _: cost_of_python(*job.theirs),
        "again": run_again,
    }
    costs = interleaved(turns, rounds)
    seconds = {name: [cost.seconds for cost in costs[name]] for name in costs}
    peaks = {name: max(cost.peak_gib for cost in costs[name]) for name in costs}
    baseline = "the pipeline" if job.theirs[0] == "-c" else "a PyTorch script"
    for name, work in (("first", job.title), ("again", f"{job.title}, again")):
        record_times("Whole commands", work, baseline, seconds["pytorch"], seconds[name])
    return {
        "Command": job.title,
        "First run": describe_ratio(seconds["first"], seconds["pytorch"]),
        "Again": describe_ratio(seconds["again"], seconds["pytorch"]),
        "PyTorch's time": f"{statistics.median(seconds['pytorch']):.0f} s",
        "Peak GiB: tfbert, PyTorch": f"{peaks['first']:.2f}, {peaks['pytorch']:.2f}",
    }
