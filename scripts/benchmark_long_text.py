"""Race PyTorch on one text of 8,192 tokens with ModernBERT-base, in float32.

Each side has a process of its own, so that its peak memory is its own.
"""

import csv
import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path
from typing import NamedTuple

from tfbert._base.hardware import peak_memory

_MODEL = "answerdotai/ModernBERT-base"
_TOKENS = 8192


class _Turn(NamedTuple):
    seconds: float
    probability: float  # of the first class
    peak_gib: float


def long_text_rows(out: Path, rounds: int) -> list[dict[str, str]]:
    with Path("data/bbc_news/dev.csv").open(encoding="utf-8") as file:
        text = " ".join(row["text"] for row in csv.DictReader(file))[: 10 * _TOKENS]
    folder = str(out / "modernbert")
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn) as ours, ProcessPoolExecutor(1, spawn) as theirs:
        theirs.submit(_save_with_a_head, folder).result()
        rows = []
        for number in range(1, rounds + 1):
            our_turn = ours.submit(_turn, _load_tfbert, folder, text).result()
            their_turn = theirs.submit(_turn, _load_pytorch, folder, text).result()
            gap = abs(our_turn.probability - their_turn.probability)
            rows.append(
                {
                    "Round": str(number),
                    "Rate over PyTorch's": f"{their_turn.seconds / our_turn.seconds:.2f}x",
                    "tfbert's time": f"{our_turn.seconds:.0f} s",
                    "Peak GiB": f"{our_turn.peak_gib:.1f}, {their_turn.peak_gib:.1f}",
                    "Gap in probability": f"{gap:.0e}",
                }
            )
    return rows


def _turn(load: Callable[[str], Callable[[str], float]], folder: str, text: str) -> _Turn:
    predict = load(folder)
    start = time.perf_counter()
    probability = predict(text)
    return _Turn(time.perf_counter() - start, probability, peak_memory() / 2**30)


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
