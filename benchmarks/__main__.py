"""Measure the figures of docs/performance.md. The parts expect their data in data/."""

import sys
from argparse import REMAINDER, ArgumentParser, RawDescriptionHelpFormatter
from importlib import import_module

# Each is a module with `main(parser, arguments)`. Only the chosen one is imported, since some
# load a framework and others time their own process.
PARTS = {
    "all": "the parts that are in the chart, and then the chart",
    "tasks": "speed, accuracy and numerics against PyTorch, by the parity harness",
    "commands": "whole commands against plain PyTorch scripts",
    "long-text": "one text of 8,192 tokens with ModernBERT",
    "large-files": "start-up and reading on 1.6 million rows",
    "keras-model": "your own Keras model against tfbert train and KerasHub",
    "embedding": "encoding and training against sentence-transformers",
    "distillation": "a student's accuracy, with and without a teacher",
    "few-shot": "few-shot training against SetFit and a logistic regression",
    "review": "finding swapped labels, choosing rows to label, and abstaining",
    "search": "indexing, queries, memory and mined negatives",
    "engines": "Spark, Beam and Ray against tfbert predict",
    "exports": "each export format's size, gap and latency",
    "serving": "tfbert serve against transformers' pipeline, and a soak test",
    "neighbours": "how long short requests wait beside costly ones",
    "host-loop": "the training loop's own time for a step",
}
_PROGRAM = "scripts/benchmark"


def main(arguments: list[str]) -> int:
    parser = _parser(_PROGRAM, __doc__)
    parser.epilog = "parts:\n" + "\n".join(f"  {name:<14}{text}" for name, text in PARTS.items())
    parser.add_argument("part", choices=PARTS, metavar="PART", help="one of those below")
    parser.add_argument("rest", nargs=REMAINDER, metavar="...", help="see PART --help")
    options = parser.parse_args(arguments)
    part = import_module(f"benchmarks.{options.part.replace('-', '_')}")
    return part.main(_parser(f"{_PROGRAM} {options.part}", part.__doc__), options.rest) or 0


def _parser(program: str, description: str | None) -> ArgumentParser:
    return ArgumentParser(
        program, description=description, formatter_class=RawDescriptionHelpFormatter
    )


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
