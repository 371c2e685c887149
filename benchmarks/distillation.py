"""Train the two-layer BERT on 1,000 rows of SST-2: alone, and with a teacher and 20,000 more texts.

The labels alone get the default three epochs, and also as many steps as the student takes.
"""

import json
import logging
import tempfile
from argparse import ArgumentParser
from pathlib import Path

import numpy as np

import tfbert

CONFIG = "configs/distillation.yaml"
SEEDS = (1, 2, 3)


def main(parser: ArgumentParser, arguments: list[str]) -> None:
    parser.parse_args(arguments)
    logging.getLogger("tfbert").setLevel(logging.WARNING)
    lines = Path("data/sst2/train.tsv").read_text(encoding="utf-8").splitlines()[1:]
    rows = [lines[row].split("\t") for row in np.random.default_rng(0).permutation(len(lines))]
    labelled = [{"sentence": text, "label": label} for text, label in rows[:1000]]
    unlabelled = [{"sentence": text} for text, _ in rows[1000:21_000]]
    for seed in SEEDS:
        with tempfile.TemporaryDirectory() as folder:
            common = {
                "train": labelled,
                "seed": seed,
                "out": Path(folder, "run"),
                "overwrite": True,
            }
            student = tfbert.fit(CONFIG, unlabelled=unlabelled, **common).metrics
            alone = tfbert.fit(CONFIG, teacher=None, **common).metrics
            longer = tfbert.fit(CONFIG, teacher=None, max_steps=student["steps"], **common).metrics
        found = {"alone": alone, "alone, as many steps": longer, "student": student}
        scores = {name: metrics["eval"]["accuracy"] for name, metrics in found.items()}
        print(json.dumps({"seed": seed, **scores, **student["distillation"]["teacher"]}))
        print(json.dumps(student["distillation"]["student"]), flush=True)
