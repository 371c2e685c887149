"""The `tfbert` command, which hands its arguments to one of the commands below."""

import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NamedTuple

from tfbert import __version__
from tfbert._base.console import fail
from tfbert._base.errors import nearest
from tfbert._base.imports import claim_the_process


class _Command(NamedTuple):
    module: str
    purpose: str


_COMMANDS = {
    "train": _Command("tfbert.train", "fine-tune a model on a labelled file"),
    "evaluate": _Command("tfbert.evaluate", "score a trained model on a labelled file"),
    "predict": _Command("tfbert.predict", "label texts with a trained model"),
    "review": _Command("tfbert.review", "find wrong labels, or the rows to label next"),
    "index": _Command("tfbert.index", "embed a corpus, so that it can be searched"),
    "search": _Command("tfbert.search", "find an index's best documents for a query"),
    "serve": _Command("tfbert.serve", "answer requests over HTTP with a trained model"),
    "preview": _Command("tfbert.preview", "show how data will be read"),
    "doctor": _Command("tfbert.doctor", "check this machine, and say what limits a run"),
    "sweep": _Command("tfbert.sweep", "train with many settings, and name the best"),
    "compare": _Command("tfbert.compare", "show runs side by side, or score them on one file"),
    "export": _Command("tfbert.export.__main__", "write a model that runs without tfbert"),
    "parity": _Command("tfbert.parity.__main__", "compare results and speed with PyTorch"),
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command that the first argument names, and return its exit status."""
    if arguments is None:
        claim_the_process()
        arguments = sys.argv[1:]
    name, *rest = arguments or ["--help"]
    if name in _COMMANDS:
        return import_module(_COMMANDS[name].module).main(rest)
    if name == "--version":
        print(f"tfbert {__version__}")
        return 0
    if name in ("-h", "--help"):
        _print_usage()
        return 0
    hint = nearest(name, _COMMANDS) or " See tfbert --help."
    fail(f"unknown command {name!r}.{hint}")
    return 2


def _print_usage() -> None:
    print("usage: tfbert COMMAND [--help]")
    print()
    for name, command in _COMMANDS.items():
        print(f"  {name:<10}{command.purpose}")


if __name__ == "__main__":
    sys.exit(main())
