"""Run the parity harness on the tasks of configs/, whose data it expects in data/.

Finished stages are kept, so a second call resumes. Other flags go to tfbert parity.
"""

import json
import subprocess
import sys
from argparse import ArgumentParser
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.speedups import Speedup, record
from benchmarks.tables import print_table

SMALL = "google/bert_uncased_L-2_H-128_A-2"
INCONCLUSIVE = 3  # the harness's exit status, which is no failure here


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


def main(parser: ArgumentParser, arguments: list[str]) -> int:
    row_of = {"speed": speed_row, "accuracy": accuracy_row, "numerics": numerics_row}
    parser.add_argument(
        "--stages",
        nargs="*",
        choices=row_of,
        default=list(row_of),
        help="with none, it only prints",
    )
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--out", type=Path, default=Path("runs/benchmark"))
    options, others = parser.parse_known_args(arguments)
    statuses = [
        run(name, stage, options.out, others) for stage in options.stages for name in options.tasks
    ]
    for stage, row in row_of.items():
        reports = finished_reports(stage, options.out)
        print_table([{"Task": title} | row(report) for title, report in reports.items()])
    for title, report in finished_reports("speed", options.out).items():
        model = report["settings"]["model"]
        record_speed(f"{'MiniLM' if 'MiniLM' in model else 'BERT-base'}, {title}", report)
    return max((status for status in statuses if status != INCONCLUSIVE), default=0)


def finished_reports(stage: str, out: Path) -> dict[str, Any]:
    """Return the reports in which the stage has a result, by their tasks' titles."""
    reports = {}
    for name, task in TASKS.items():
        path = out / f"{name}-{stage}" / "report.json"
        if path.exists():
            report = json.loads(path.read_bytes())
            if "verdict" in report["stages"].get(stage, {}):
                reports[task.title] = report
    return reports


def run(name: str, stage: str, out: Path, others: list[str]) -> int:
    task = TASKS[name]
    flags = ["--stages", stage, "--out", str(out / f"{name}-{stage}")]
    if Path(task.dev).exists():
        flags += ["--eval", task.dev]
    if stage == "accuracy":
        flags += ["--model", SMALL, *task.accuracy_flags.split()]
    command = [sys.executable, "-m", "tfbert.parity", f"configs/{name}.yaml", *flags, *others]
    return abs(subprocess.run(command, stdout=sys.stderr).returncode)


def record_speed(title: str, report: dict[str, Any]) -> None:
    for baseline, result in report["contenders"].items():
        for work, group in (("train", "Training"), ("predict", "Prediction")):
            if result.get(f"{work}_ratio"):
                ratios = (result[f"{work}_ratio"], *result[f"{work}_ratio_interval"])
                record(Speedup(group, f"{work.capitalize()} {title}", baseline, *ratios))


def speed_row(report: dict[str, Any]) -> dict[str, str]:
    sides = report["contenders"]
    row = {}
    ours = sides["tfbert"]
    for work, title in (("train", "Training"), ("predict", "Prediction")):
        best = report["headline"][work]
        if best:
            low, high = best["interval"]
            row[title] = f"{best['ratio']:.2f}x ({low:.2f} to {high:.2f}) {best['rival']}"
            rate = ours[f"{work}_tokens_per_second"]
            share = ours[f"{work}_share_of_limit"]
            row[f"{title} tokens/s"] = f"{rate:,.0f} ({share:.0%} of the limit)"
    for baseline in ("onnxruntime", "onnxruntime-int8", "openvino"):
        result = sides.get(baseline, {})
        if result.get("predict_ratio"):
            low, high = result["predict_ratio_interval"]
            row[f"Over {baseline}"] = f"{result['predict_ratio']:.2f}x ({low:.2f} to {high:.2f})"
    posted = sides.get("torch-posted", {}).get("train_ratio")
    if posted:
        row["Training over torch-posted"] = f"{posted:.1f}x"
    peaks = (sides.get(name, {}).get("peak_memory_bytes") for name in ("tfbert", "torch-tuned"))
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
