"""Race tfbert against sentence-transformers, in `encode` and in its trainer. They take turns.

Training counts examples a second on XQuAD's questions and paragraphs, or on STS-B's scored pairs.
A turn's first step is not timed.
"""

import argparse
import csv
import tempfile
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from time import perf_counter

import numpy as np
import transformers
from datasets import Dataset
from sentence_transformers import (
    SentenceTransformer,
    SentenceTransformerTrainer,
    SentenceTransformerTrainingArguments,
)
from sentence_transformers.sentence_transformer import losses

import tfbert
from tfbert._engine.runtime import choose_runtime
from tfbert._engine.training.trainer import Trainer
from tfbert._training.prepare import prepare
from tfbert.parity._contenders.our_trace import endless_steps

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS_IN_A_TURN = 400
# The data, the steps of a turn, and sentence-transformers' loss.
JOBS = {
    "STS-B": ("data/stsb/train.tsv", 6, losses.CosineSimilarityLoss),
    "XQuAD": ("data/xquad/train.en.json", 3, losses.MultipleNegativesRankingLoss),
}

Turn = Callable[[int], float]  # is given the round's number, and returns seconds


def race(title: str, ours: Turn, theirs: Turn, rounds: int) -> None:
    ratios = [theirs(number) / ours(number) for number in range(rounds + 1)][1:]  # one warms up
    print(f"{title}: {np.median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})", flush=True)


def race_in_encoding(rounds: int) -> None:
    with Path("data/jigsaw_toxic/train.csv").open(newline="", encoding="utf-8") as file:
        texts = [row["comment_text"] for row in csv.DictReader(file)]

    def turn_of(encode: Callable[[list[str]], object]) -> Turn:
        def turn(number: int) -> float:
            start = perf_counter()
            encode(texts[number * TEXTS_IN_A_TURN :][:TEXTS_IN_A_TURN])
            return perf_counter() - start

        return turn

    ours = tfbert.load(MODEL, precision="float32", xla="on")
    race("encode", turn_of(ours.embed), turn_of(SentenceTransformer(MODEL).encode), rounds)


class StepTimes(transformers.TrainerCallback):
    def __init__(self) -> None:
        self.marks: list[float] = []

    def on_step_end(self, *arguments: object, **options: object) -> None:
        self.marks.append(perf_counter())


def race_in_training(name: str, rounds: int, folder: str) -> None:
    data, steps, loss = JOBS[name]
    job = prepare(tfbert.RunConfig(model=MODEL, train=data, task="embedding", holdout=0))
    trainer = Trainer(job, choose_runtime("cpu", "float32", "auto"), job.spec.tensors(seed=0))
    batches = endless_steps(trainer)
    columns = {f"text_{i}": column.to_pylist() for i, column in enumerate(job.train.source)}
    if job.train.targets.ndim == 1:
        columns["score"] = job.train.targets.tolist()
    model = SentenceTransformer(MODEL)

    def ours(number: int) -> float:
        marks = []
        for batch in islice(batches, steps):
            trainer.step(batch)["loss"].numpy()
            marks.append(perf_counter())
        return marks[-1] - marks[0]

    def theirs(number: int) -> float:
        times = StepTimes()
        arguments = SentenceTransformerTrainingArguments(
            folder,
            per_device_train_batch_size=job.config.batch_size,
            max_steps=steps,
            seed=number,
            save_strategy="no",
            logging_strategy="no",
            disable_tqdm=True,
            dataloader_pin_memory=False,
        )
        rows = Dataset.from_dict(columns)
        SentenceTransformerTrainer(
            model, arguments, rows, loss=loss(model), callbacks=[times]
        ).train()
        return times.marks[-1] - times.marks[0]

    race(f"training on {name}", ours, theirs, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--parts", nargs="+", default=["encode", *JOBS], choices=["encode", *JOBS])
    options = parser.parse_args()
    for part in options.parts:
        if part == "encode":
            race_in_encoding(options.rounds)
        else:
            with tempfile.TemporaryDirectory() as folder:
                race_in_training(part, options.rounds, folder)


if __name__ == "__main__":
    main()
