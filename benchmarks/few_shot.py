"""Compare `train --few-shot` with SetFit, and with a logistic regression on frozen embeddings.

Run it with OMP_NUM_THREADS=1 and TF_NUM_INTRAOP_THREADS=1, one method and task in each process.
The time is the processor's, from the start of the process until the model is trained. SetFit is
not among tfbert's requirements: install `setfit` to run it.
"""

import json
import tempfile
from argparse import ArgumentParser
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.timing import processor_seconds
from tfbert._config.run_config import RunConfig
from tfbert._reports.mistake_sections import calibration_error
from tfbert._tasks.labelled import read_labelled

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
Rows = list[tuple[str, str]]  # each text, with its label
Classify = Callable[[list[str]], list[tuple[str, float]]]  # each text's label and its probability


class Task(NamedTuple):
    train: str
    scored: dict[str, str]
    rows: int | None  # drawn at random; None takes 8 of each class
    pair_iterations: int  # SetFit's
    columns: dict[str, int]


TASKS = {
    "banking77": Task("banking77/train.csv", {"dev": "banking77/dev.csv"}, None, 5, {}),
    "phrasebank": Task(
        "financial_phrasebank/train.txt",
        {"dev": "financial_phrasebank/dev.txt", "test": "test/financial_phrasebank/test.txt"},
        100,
        20,
        {},
    ),
    "sentiment140": Task(
        "sentiment140/train.csv",
        {"dev": "sentiment140/dev.csv", "test": "test/sentiment140/test_distant.csv"},
        100,
        20,
        {"text": 5, "label": 0},
    ),
}


def read(task: Task, name: str) -> Rows:
    config = RunConfig(model=MODEL, train=f"data/{name}", **task.columns)
    examples = read_labelled(config, {}, tell=lambda topic, text: None).train
    (column,) = examples.labels
    labels = [column.values[code] for code in column.codes]
    return list(zip(examples.texts[0].to_pylist(), labels, strict=True))


def draw_rows(task: Task, draw: int) -> Rows:
    rows = read(task, task.train)
    shuffled = [rows[row] for row in np.random.default_rng(draw).permutation(len(rows))]
    if task.rows:
        return shuffled[: task.rows]
    labels = sorted({label for _, label in rows})
    return [row for label in labels for row in [each for each in shuffled if each[1] == label][:8]]


def few_shot(rows: Rows, task: Task, folder: Path) -> Classify:
    import tfbert

    run = tfbert.fit(model=MODEL, train=rows, text=0, label=1, few_shot=True, out=folder / "run")
    return lambda texts: [
        (own["label"], own["confidence"]) for own in tfbert.load(run).predict(texts)
    ]


def logistic(rows: Rows, task: Task, folder: Path) -> Classify:
    from sentence_transformers import SentenceTransformer
    from sklearn.linear_model import LogisticRegression

    embedder = SentenceTransformer(MODEL)
    texts, labels = map(list, zip(*rows, strict=True))
    head = LogisticRegression(C=100, max_iter=1000).fit(embedder.encode(texts), labels)
    return lambda texts: _best(head.classes_, head.predict_proba(embedder.encode(texts)))


def setfit(rows: Rows, task: Task, folder: Path) -> Classify:
    import torch
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    texts, labels = map(list, zip(*rows, strict=True))
    model = SetFitModel.from_pretrained(MODEL)
    arguments = TrainingArguments(
        output_dir=str(folder), num_iterations=task.pair_iterations, save_strategy="no"
    )
    data = Dataset.from_dict({"text": texts, "label": labels})
    # The fastest that PyTorch has on such a processor.
    with torch.autocast("cpu", enabled=torch.cpu._is_avx512_bf16_supported(), cache_enabled=False):
        Trainer(model=model, args=arguments, train_dataset=data).train()
    return lambda texts: _best(model.model_head.classes_, np.asarray(model.predict_proba(texts)))


def _best(names: np.ndarray, probabilities: np.ndarray) -> list[tuple[str, float]]:
    return list(zip(names[probabilities.argmax(axis=1)], probabilities.max(axis=1), strict=True))


METHODS = {"few-shot": few_shot, "logistic": logistic, "setfit": setfit}


def main(parser: ArgumentParser, arguments: list[str]) -> None:
    parser.add_argument("method", choices=METHODS)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("--draw", type=int, default=0, help="the seed that picks the rows")
    options = parser.parse_args(arguments)
    task = TASKS[options.task]

    with tempfile.TemporaryDirectory() as folder:
        classify = METHODS[options.method](draw_rows(task, options.draw), task, Path(folder))
        result = vars(options) | {"seconds": round(processor_seconds(), 1)}
        for part, name in task.scored.items():
            texts, labels = map(list, zip(*read(task, name), strict=True))
            chosen, confidence = map(np.array, zip(*classify(texts), strict=True))
            result[part] = round(float(np.mean(chosen == labels)), 4)
            result[f"{part}_calibration"] = round(
                calibration_error(confidence, chosen == labels), 4
            )
    print(json.dumps(result))
