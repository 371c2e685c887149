"""Time tfbert against sentence-transformers, in `encode` and in its trainer. They take turns.

Training counts examples a second on XQuAD's questions and paragraphs, or on STS-B's scored pairs.
A turn's first step is not timed.
"""

import csv
import tempfile
from argparse import ArgumentParser
from collections.abc import Callable
from pathlib import Path

import transformers
from datasets import Dataset
from sentence_transformers import (
    SentenceTransformer,
    SentenceTransformerTrainer,
    SentenceTransformerTrainingArguments,
)
from sentence_transformers.sentence_transformer import losses

import tfbert
from benchmarks.timing import Stopwatch, describe_ratio, interleaved, seconds_of
from benchmarks.training_steps import tfbert_steps
from tfbert._training.prepare import prepare

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS_IN_A_TURN = 400
# The data, the steps of a turn, and sentence-transformers' loss.
JOBS = {
    "STS-B": ("data/stsb/train.tsv", 6, losses.CosineSimilarityLoss),
    "XQuAD": ("data/xquad/train.en.json", 3, losses.MultipleNegativesRankingLoss),
}

Turn = Callable[[int], float]  # is given the round's number, and returns seconds


def main(parser: ArgumentParser, arguments: list[str]) -> None:
    works = ["encode", *JOBS]
    parser.add_argument("--only", nargs="+", choices=works, default=works)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args(arguments)
    for work in options.only:
        with tempfile.TemporaryDirectory() as folder:
            turns = encoding_turns() if work == "encode" else training_turns(work, folder)
            seconds = interleaved(turns, options.rounds, warm_up_rounds=1)
        print(f"{work}: {describe_ratio(seconds['theirs'], seconds['ours'])}", flush=True)


def encoding_turns() -> dict[str, Turn]:
    with Path("data/jigsaw_toxic/train.csv").open(newline="", encoding="utf-8") as file:
        texts = [row["comment_text"] for row in csv.DictReader(file)]

    def turn_of(encode: Callable[[list[str]], object]) -> Turn:
        def turn(number: int) -> float:
            chosen = texts[number * TEXTS_IN_A_TURN :][:TEXTS_IN_A_TURN]
            return seconds_of(lambda: encode(chosen))

        return turn

    ours = tfbert.load(MODEL, precision="float32", xla="on")
    return {"theirs": turn_of(SentenceTransformer(MODEL).encode), "ours": turn_of(ours.embed)}


class StepTimes(transformers.TrainerCallback):
    def __init__(self) -> None:
        self.stopwatch = Stopwatch()

    def on_step_end(self, *arguments: object, **options: object) -> None:
        self.stopwatch.lap()


def training_turns(name: str, folder: str) -> dict[str, Turn]:
    data, steps, loss = JOBS[name]
    job = prepare(tfbert.RunConfig(model=MODEL, train=data, task="embedding", holdout=0))
    time_steps = tfbert_steps(job, "cpu", "float32")
    columns = {f"text_{i}": column.to_pylist() for i, column in enumerate(job.train.source)}
    if job.train.targets.ndim == 1:
        columns["score"] = job.train.targets.tolist()
    model = SentenceTransformer(MODEL)

    def ours(number: int) -> float:
        return sum(time_steps(steps)[1:])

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
        return sum(times.stopwatch.laps[1:])

    return {"theirs": theirs, "ours": ours}
