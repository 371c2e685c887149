"""Export a run in every format, and print each one's size, gap and latency."""

import statistics
from argparse import ArgumentParser
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import tfbert
from benchmarks.tables import print_table
from benchmarks.timing import interleaved, seconds_of_each

ROUNDS = 7
CALLS = 5
BATCH_SIZES = {"1 text, ms": 1, "32 texts, ms": 32}  # by their columns' titles
SAMPLE = Path(tfbert.__file__).parent / "_samples/goemotions/dev.tsv"
EXPORTS: dict[str, tuple[str, dict[str, Any]]] = {
    "keras": ("model.keras", {}),
    "savedmodel": ("savedmodel", {"format": "savedmodel"}),
    "kerashub": ("kerashub", {"format": "kerashub"}),
    "hf": ("hf", {"format": "hf"}),
    "onnx": ("model.onnx", {}),
    "litert": ("model.tflite", {}),
    "litert --int8": ("int8.tflite", {"int8": True}),
}

Predict = Callable[[list[str]], None]


def main(parser: ArgumentParser, arguments: list[str]) -> None:
    parser.add_argument("run", metavar="RUN", help="a classifier's run")
    parser.add_argument("out", type=Path, metavar="OUT", help="a folder for the exports")
    options = parser.parse_args(arguments)
    model = tfbert.load(options.run)
    results = {
        name: model.export(options.out / file, overwrite=True, **settings)
        for name, (file, settings) in EXPORTS.items()
    }

    texts = [line.split("\t")[0] for line in SAMPLE.read_text(encoding="utf-8").splitlines()]
    turns = {}
    for name, result in results.items():
        predict = load_as_documented(name, result["usage"])
        for title, size in BATCH_SIZES.items():
            turns[name, title] = partial(seconds_of_a_call, predict, texts[:size])
    seconds = interleaved(turns, ROUNDS)

    rows = []
    for name, result in results.items():
        row = {
            "Format": f"`{name}`",
            "Size, MB": f"{result['bytes'] / 1e6:.0f}",
            "Gap": f"{result['check']['gap']:.0e}",
        }
        for title in BATCH_SIZES:
            row[title] = f"{1000 * statistics.median(seconds[name, title]):,.0f}"
        rows.append(row)
    print_table(rows)
    print("int8:", results["litert --int8"]["check"])


def load_as_documented(name: str, usage: str) -> Predict:
    """Run the lines of an export's example that load it, and return those that predict."""
    loading, _, example = usage.rpartition("\n\n")
    variables: dict[str, object] = {}
    exec(loading, variables)
    _, _, predicting = example.partition("\n")  # the first line sets the example's own texts
    predicting = predicting.replace("truncation=", "batch_size=len(texts), truncation=")
    code = compile(predicting, name, "exec")

    def predict(texts: list[str]) -> None:
        variables["texts"] = texts
        exec(code, variables)

    return predict


def seconds_of_a_call(predict: Predict, texts: list[str], round_number: int) -> float:
    predict(texts)  # a change of shape is not timed
    return statistics.fmean(seconds_of_each(predict, [texts] * CALLS))
