"""Run the parity harness on the tasks of configs/, whose data it expects in data/.

Finished stages are kept, so a second call goes on where the first one stopped.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple

from benchmark_commands import command_rows
from benchmark_data import reading_rows, startup_rows
from benchmark_long_text import long_text_rows

SMALL = "google/bert_uncased_L-2_H-128_A-2"
PARTS = ("speed", "accuracy", "numerics")
DATA_PARTS = ("commands", "long-text", "startup", "reading")


class Task(NamedTuple):
    title: str
    dev: str  # without this file, a tenth of the training file is held out
    accuracy_flags: str


TASKS = {
    "jigsaw": Task("Jigsaw", "data/jigsaw_toxic/dev.csv", "--epochs 1 --max-length 128"),
    "financial_sentiment": Task(
        "Financial PhraseBank", "data/financial_phrasebank/dev.txt", "--epochs 2"
    ),
    "sentiment140": Task("sentiment140", "data/sentiment140/dev.csv", "--epochs 1"),
    "sentence_pairs": Task("SICK pairs", "data/sick/SICK_trial.txt", "--epochs 2"),
}


def main() -> int:
    parser = argparse.ArgumentParser(
        "scripts/benchmark", description=__doc__, epilog="Other flags go to tfbert parity."
    )
    every = PARTS + DATA_PARTS
    parser.add_argument("--parts", nargs="*", choices=every, default=every, help="none: just print")
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--out", type=Path, default=Path("runs/benchmark"))
    parser.add_argument("--repeats", type=int, default=3, help="of the commands and the long text")
    options, others = parser.parse_known_args()
    statuses = [
        run(name, part, options.out, others)
        for part in options.parts
        if part in PARTS
        for name in options.tasks
    ]
    for part, row in zip(PARTS, (speed_row, accuracy_row, numerics_row), strict=True):
        paths = {name: options.out / f"{name}-{part}" / "report.json" for name in TASKS}
        reports = {name: json.loads(p.read_text()) for name, p in paths.items() if p.exists()}
        done = {name: r for name, r in reports.items() if "verdict" in r["stages"].get(part, {})}
        print_table([{"Task": TASKS[name].title} | row(report) for name, report in done.items()])
    if "commands" in options.parts:
        print_table(command_rows(options.out / "commands", options.repeats))
    if "long-text" in options.parts:
        print_table(long_text_rows(options.out, options.repeats))
    if "startup" in options.parts:
        print_table(startup_rows(options.out / "data", SMALL))
    if "reading" in options.parts:
        print_table(reading_rows(options.out / "data"))
    return max((status for status in statuses if status != 3), default=0)


def run(name: str, part: str, out: Path, others: list[str]) -> int:
    task = TASKS[name]
    flags = ["--stages", part, "--out", str(out / f"{name}-{part}")]
    flags += ["--eval", task.dev] if Path(task.dev).exists() else []
    flags += ["--model", SMALL, *task.accuracy_flags.split()] if part == "accuracy" else []
    command = [sys.executable, "-m", "tfbert.parity", f"configs/{name}.yaml", *flags, *others]
    return abs(subprocess.run(command, stdout=sys.stderr).returncode)


def speed_row(report: dict[str, Any]) -> dict[str, str]:
    contenders = report["contenders"]
    row = {}
    ours = contenders["tfbert"]
    for work, title in (("train", "Training"), ("predict", "Prediction")):
        best = report["headline"][work]
        if best:
            low, high = best["interval"]
            row[title] = f"{best['ratio']:.2f}x ({low:.2f} to {high:.2f}) {best['rival']}"
            rate = ours[f"{work}_tokens_per_second"]
            share = ours[f"{work}_share_of_limit"]
            row[f"{title} tokens/s"] = f"{rate:,.0f} ({share:.0%} of the limit)"
    for rival in ("onnxruntime", "onnxruntime-int8", "openvino"):
        result = contenders.get(rival, {})
        if result.get("predict_ratio"):
            low, high = result["predict_ratio_interval"]
            row[f"Over {rival}"] = f"{result['predict_ratio']:.2f}x ({low:.2f} to {high:.2f})"
    posted = contenders.get("torch-posted", {}).get("train_ratio")
    if posted:
        row["Training over torch-posted"] = f"{posted:.1f}x"
    peaks = (
        contenders.get(name, {}).get("peak_memory_bytes") for name in ("tfbert", "torch-tuned")
    )
    row["Peak GiB: tfbert, torch-tuned"] = ", ".join(f"{p / 2**30:.1f}" for p in peaks if p)
    return row | {"Compiling": f"{ours['compile_seconds']:.0f} s"}


def accuracy_row(report: dict[str, Any]) -> dict[str, str]:
    result = report["stages"]["accuracy"]
    row = {"Score": result["metric"], "Seeds": str(len(result["seeds"]))}
    if result["interval"]:
        for side, title in (("tfbert", "tfbert"), ("pytorch", "PyTorch")):
            row[title] = f"{sum(result['scores'][side]) / len(result['seeds']):.4f}"
        row["95% interval of the difference"] = "{:+.4f} to {:+.4f}".format(*result["interval"])
    needed = f" (needs {result['seeds_needed']} seeds)" if result["seeds_needed"] else ""
    return row | {"Verdict": result["verdict"] + needed}


def numerics_row(report: dict[str, Any]) -> dict[str, str]:
    stages = report["stages"]["numerics"]["passes"][0]["stages"]
    errors = {stage["stage"]: stage["error"] for stage in stages}
    shown = {
        name: "not finite" if errors[name] is None else f"{errors[name]:.0e}"
        for name in ("logits", "gradients", "optimizer_steps")
    }
    return {"Model": report["settings"]["model"], **shown, "Verdict": report["verdict"]}


def print_table(rows: list[dict[str, str]]) -> None:
    names = list(dict.fromkeys(name for row in rows for name in row))
    if names:
        lines = [names, ["---"] * len(names), *([r.get(n, "not run") for n in names] for r in rows)]
        print("".join(f"| {' | '.join(line)} |\n" for line in lines))


if __name__ == "__main__":
    sys.exit(main())
