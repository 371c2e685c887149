"""Run every part that has a bar in docs/performance.svg, and draw that. It takes over an hour.

The parity harness keeps the stages that it has finished. Delete runs/benchmark to measure anew.
"""

import json
import shutil
import subprocess
import sys
from argparse import ArgumentParser
from pathlib import Path

from benchmarks.speedups import draw_chart, recorded
from benchmarks.tasks import INCONCLUSIVE, record_speed

_BASELINES = "torch-tuned,torch-compiled,openvino,onnxruntime-int8"
_SHORT_TURNS = "--round-seconds 2 --race-seconds 15"
_REPORT = Path("runs/benchmark/report")
_SERVED = "runs/benchmark/commands/minilm/model"  # which `commands` trains
STEPS = {
    "report": "tfbert.parity configs/financial_sentiment.yaml --eval "
    f"data/financial_phrasebank/dev.txt --max-steps 40 --seeds 3 --contenders {_BASELINES} "
    f"{_SHORT_TURNS} --out {_REPORT}",
    "sick": "benchmarks tasks --stages speed --tasks sentence_pairs "
    f"--contenders {_BASELINES} {_SHORT_TURNS}",
    "jigsaw": "benchmarks tasks --stages speed --tasks jigsaw "
    f"--contenders torch-tuned {_SHORT_TURNS}",
    "commands": "benchmarks commands --rounds 2",
    "serving": f"benchmarks serving {_SERVED} --only start servers --rounds 4",
    "indexing": "benchmarks search indexing",
}


def main(parser: ArgumentParser, arguments: list[str]) -> None:
    parser.add_argument(
        "--only", nargs="*", choices=STEPS, default=list(STEPS), help="with none, it only draws"
    )
    for name in parser.parse_args(arguments).only:
        status = subprocess.run([sys.executable, "-m", *STEPS[name].split()]).returncode
        if status not in (0, INCONCLUSIVE):
            sys.exit(f"{name} ended with status {status}")
        if name == "report":
            record_speed(
                "BERT-base, PhraseBank", json.loads((_REPORT / "report.json").read_bytes())
            )
            for file in _REPORT.glob("report.*"):
                shutil.copy(file, "docs/report")
    draw_chart(recorded(), Path("docs/performance.svg"))
