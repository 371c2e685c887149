"""Time tfbert against PyTorch on one text of 8,192 tokens with ModernBERT-base, in float32.

Each side has a process of its own, so that its peak memory is its own.
"""

import csv
from argparse import ArgumentParser
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from benchmarks.tables import print_table
from benchmarks.timing import Stopwatch, describe_ratio, interleaved, own_process
from tfbert._base.hardware import peak_memory

_MODEL = "answerdotai/ModernBERT-base"
_TOKENS = 8192


class _Turn(NamedTuple):
    seconds: float
    probability: float  # of the first class
    peak_gib: float


def main(parser: ArgumentParser, arguments: list[str]) -> None:
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--out", default="runs/benchmark/modernbert", help="for the model's files")
    options = parser.parse_args(arguments)
    with Path("data/bbc_news/dev.csv").open(encoding="utf-8") as file:
        text = " ".join(row["text"] for row in csv.DictReader(file))[: 10 * _TOKENS]
    folder = options.out
    with own_process() as our_process, own_process() as their_process:
        their_process.submit(_save_with_a_head, folder).result()
        turns = {
            "tfbert": lambda _: our_process.submit(_turn, _load_tfbert, folder, text).result(),
            "PyTorch": lambda _: their_process.submit(_turn, _load_pytorch, folder, text).result(),
        }
        ours, theirs = interleaved(turns, options.rounds).values()
    our_seconds = [turn.seconds for turn in ours]
    their_seconds = [turn.seconds for turn in theirs]
    gaps = [
        abs(one.probability - other.probability) for one, other in zip(ours, theirs, strict=True)
    ]
    row = {
        "Rate over PyTorch's": describe_ratio(their_seconds, our_seconds),
        "tfbert's time": f"{min(our_seconds):.0f} to {max(our_seconds):.0f} s",
        "Peak GiB: tfbert, PyTorch": f"{ours[-1].peak_gib:.1f}, {theirs[-1].peak_gib:.1f}",
        "Gap in probability": f"{max(gaps):.0e}",
    }
    print_table([row])


def _turn(load: Callable[[str], Callable[[str], float]], folder: str, text: str) -> _Turn:
    predict = load(folder)
    stopwatch = Stopwatch()
    probability = predict(text)
    return _Turn(stopwatch.seconds, probability, peak_memory() / 2**30)


def _save_with_a_head(folder: str) -> None:
    import transformers

    transformers.set_seed(0)
    transformers.AutoModelForSequenceClassification.from_pretrained(_MODEL).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(_MODEL).save_pretrained(folder)


@cache
def _load_tfbert(folder: str) -> Callable[[str], float]:
    import tfbert

    model = tfbert.load(folder, max_length=_TOKENS, precision="float32", device="cpu")
    model.predict(["A short text loads the weights."])
    return lambda text: model.predict([text])[0]["scores"][model.labels[0]]


@cache
def _load_pytorch(folder: str) -> Callable[[str], float]:
    import torch
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder).eval()

    @torch.inference_mode()
    def predict(text: str) -> float:
        inputs = tokenizer(text, truncation=True, max_length=_TOKENS, return_tensors="pt")
        return float(model(**inputs).logits.softmax(-1)[0, 0])

    predict("A short text loads the weights.")
    return predict
