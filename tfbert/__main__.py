"""`tfbert COMMAND`."""

import sys
from collections.abc import Sequence
from importlib import import_module

from tfbert import __version__
from tfbert._base.console import fail
from tfbert._base.errors import nearest

_COMMANDS = {
    "train": ("train", "fine-tune a model on a labelled file"),
    "evaluate": ("evaluate", "score a trained model on a labelled file"),
    "predict": ("predict", "label texts with a trained model"),
    "preview": ("preview", "show how data will be read"),
    "doctor": ("doctor", "check this machine, and say what limits a run"),
    "sweep": ("sweep", "train with many settings, and name the best"),
    "compare": ("compare", "show runs side by side"),
    "export": ("export.__main__", "write a model that runs without tfbert"),
    "parity": ("parity.__main__", "compare results and speed with PyTorch"),
}


def main(arguments: Sequence[str] | None = None) -> int:
    command, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if command in _COMMANDS:
        return import_module(f"tfbert.{_COMMANDS[command][0]}").main(rest)
    if command == "--version":
        print(f"tfbert {__version__}")
    elif command in ("-h", "--help"):
        lines = (f"  {name:<10}{purpose}" for name, (_, purpose) in _COMMANDS.items())
        print("usage: tfbert COMMAND [--help]", "", *lines, sep="\n")
    else:
        fail(f"unknown command {command!r}.{nearest(command, _COMMANDS) or ' See tfbert --help.'}")
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
