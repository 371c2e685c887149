"""What the commands share: flags made from the settings, printed scores and exit statuses."""

import argparse
import io
import sys
from collections.abc import Callable, Iterable, Sequence
from itertools import takewhile
from typing import Any, NoReturn

from tfbert._base.console import discard, fail, output
from tfbert._base.errors import CheckFailed, TfbertError, WorkerLost, clip, listing, nearest
from tfbert._base.imports import claim_the_process
from tfbert._base.signals import as_exceptions
from tfbert._config.rules import Rule
from tfbert._config.settings import DEFAULTS, PREDICTION_PRECISION, PREPROCESSING, RULES, checked

MODEL_HELP = "a run folder, a checkpoint folder or a Hugging Face id"
LOADING = ("revision", *PREPROCESSING, "pooling", "memory_limit", "xla", "device")
# Help texts for the commands that load a trained model, whose own settings are the defaults.
AS_IN_TRAINING = {
    name: f"{RULES[name].help.partition(' (default')[0]} (default: as in training)"
    for name in PREPROCESSING
}


class Parser(argparse.ArgumentParser):
    """An argument parser that knows RunConfig's settings, and raises TfbertError for a mistake."""

    def __init__(self, command: str, description: str | None) -> None:
        super().__init__(prog=f"tfbert {command}", description=description, allow_abbrev=False)

    def add_settings(self, names: Iterable[str], **helps: str) -> None:
        """Add a flag for each setting. `helps` replaces the help text of some."""
        for name in names:
            rule = RULES[name]
            flag = f"--{name.replace('_', '-')}"
            help_text = helps.get(name, rule.help)
            if type(DEFAULTS[name]) in (int, float):
                help_text += f" (default: {DEFAULTS[name]})"
            if rule.kind == "switch":
                self.add_argument(flag, help=help_text, action=argparse.BooleanOptionalAction)
            elif rule.kind == "list":
                self.add_argument(flag, help=help_text, metavar=_metavar(rule), nargs="+")
            else:
                self.add_argument(flag, help=help_text, metavar=_metavar(rule))

    def add_prediction_precision(self) -> None:
        """Add --precision, with one more choice than training has. The caller checks it."""
        rule = PREDICTION_PRECISION
        self.add_argument("--precision", default="auto", help=rule.help, metavar=_metavar(rule))

    def add_threshold(self) -> None:
        self.add_argument(
            "--threshold",
            nargs="+",
            action="extend",
            metavar="X|LABEL=X",
            help="the probability above which a label is chosen (default: the model's own)",
        )

    def parse(self, arguments: Sequence[str] | None) -> argparse.Namespace:
        """Parse `arguments`, or the process's own. Flags and positionals may come in any order."""
        if arguments is None:
            claim_the_process()
            arguments = sys.argv[1:]
        self._refuse_unknown_flags(arguments)
        options, unexpected = self.parse_known_intermixed_args(arguments)
        if unexpected:
            self.error(f"unexpected {listing(unexpected)} (a pattern such as '*.csv' needs quotes)")
        return options

    def _refuse_unknown_flags(self, arguments: Sequence[str]) -> None:
        known = [flag for action in self._actions for flag in action.option_strings]
        for word in takewhile(lambda word: word != "--", arguments):
            is_flag = word.startswith("--") and " " not in word
            flag = word.partition("=")[0]
            if is_flag and flag not in known:
                hint = nearest(flag, known) or f" See {self.prog} --help."
                raise TfbertError(f"unknown setting {flag}.{hint}")

    def error(self, message: str) -> NoReturn:
        raise TfbertError(f"{message}. See {self.prog} --help.")


def _metavar(rule: Rule) -> str:
    if rule.metavar:
        return rule.metavar
    if rule.choices:
        return "|".join(rule.choices)
    return "N" if rule.kind == "whole" else "X"


def given(options: argparse.Namespace, names: Iterable[str]) -> dict[str, Any]:
    """Return the settings among `names` that were given as flags, checked."""
    values = {name: getattr(options, name) for name in names}
    return {name: checked(name, value) for name, value in values.items() if value is not None}


def show_scores(scores: dict[str, Any]) -> None:
    """Print a line for each score, to four decimals."""
    scores = {name: value for name, value in scores.items() if name != "per_label"}
    width = max([10, *map(len, scores)])
    for name, value in scores.items():
        shown = listing(map(_rounded, value)) if isinstance(value, list) else _rounded(value)
        output(f"{name:<{width}} {shown}")


def show_scores_per_label(scores: dict[str, Any]) -> None:
    per_label = scores.get("per_label")
    if not per_label:
        return
    rows = [["label", *next(iter(per_label.values()))]]
    for label, own in per_label.items():
        cells = ("none" if value is None else _rounded(value) for value in own.values())
        rows.append([" ".join(clip(label, 40).split()), *cells])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    output("")
    for label, *numbers in rows:
        output("  ".join([label.ljust(widths[0]), *map(str.rjust, numbers, widths[1:])]))


def _rounded(value: object) -> str:
    return f"{value:.4f}" if isinstance(value, float) else str(value)


def run(command: Callable[[], int | None]) -> int:
    """Run a command, and return its exit status. A mistake gets a message and no traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # results are UTF-8, whatever the locale
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        with as_exceptions():
            return command() or 0
    except (CheckFailed, WorkerLost) as error:
        fail(str(error))
        return 1
    except TfbertError as error:
        fail(error.for_command_line)
        return 2
    except KeyboardInterrupt:
        fail("interrupted.")
        return 130
    except BrokenPipeError:  # as in `tfbert predict ... | head`
        discard(sys.stdout)
        return 141
