"""What the commands share: flags made from the settings, and how they end."""

import argparse
import io
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn

from tfbert._base.console import discard, fail, output
from tfbert._base.errors import CheckFailed, TfbertError, WorkerLost, listing, nearest
from tfbert._base.signals import as_exceptions
from tfbert._config.run_config import DEFAULTS, PREPROCESSING, RULES, checked

MODEL_HELP = "a run folder, a checkpoint folder or a Hugging Face id"
AS_IN_TRAINING = {
    name: f"{RULES[name].help.partition(' (default')[0]} (default: as in training)"
    for name in PREPROCESSING
}


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str, description: str | None) -> None:
        super().__init__(prog=f"tfbert {command}", description=description, allow_abbrev=False)

    def add_settings(self, names: Iterable[str], **helps: str) -> None:
        for name in names:
            rule, default = RULES[name], DEFAULTS[name]
            options: dict[str, Any] = {"help": helps.get(name, rule.help)}
            if type(default) in (int, float):
                options["help"] += f" (default: {default})"
            if rule.kind == "switch":
                options["action"] = argparse.BooleanOptionalAction
            else:
                options["metavar"] = (
                    rule.metavar or "|".join(rule.choices) or ("N" if rule.kind == "whole" else "X")
                )
                options["nargs"] = "+" if rule.kind == "list" else None
            self.add_argument(f"--{name.replace('_', '-')}", **options)

    def parse(self, arguments: Sequence[str] | None) -> argparse.Namespace:
        arguments = list(sys.argv[1:] if arguments is None else arguments)
        flags = [flag for action in self._actions for flag in action.option_strings]
        for word in arguments[: arguments.index("--") if "--" in arguments else None]:
            if (
                word.startswith("--")
                and " " not in word
                and (flag := word.split("=")[0]) not in flags
            ):
                hint = nearest(flag, flags) or f" See {self.prog} --help."
                raise TfbertError(f"unknown setting {flag}.{hint}")
        found, others = self.parse_known_intermixed_args(arguments)
        if others:
            self.error(f"unexpected {listing(others)} (a pattern such as '*.csv' needs quotes)")
        return found

    def error(self, message: str) -> NoReturn:
        raise TfbertError(f"{message}. See {self.prog} --help.")


def given(options: argparse.Namespace, names: Iterable[str]) -> dict[str, Any]:
    """The settings among `names` that were given as flags, checked."""
    values = {name: getattr(options, name) for name in names}
    return {name: checked(name, value) for name, value in values.items() if value is not None}


def show_scores(scores: dict[str, Any]) -> None:
    width = max([10, *map(len, scores)])
    for name, value in scores.items():
        shown = f"{value:.4f}" if isinstance(value, float) else value
        output(f"{name:<{width}} {listing(value) if isinstance(value, list) else shown}")


def run(command: Callable[[], int | None]) -> int:
    """Return the exit status. A mistake in the input gets a message and no traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # results are UTF-8, whatever the locale
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        with as_exceptions():
            status = command() or 0
    except TfbertError as error:
        fail(str(error))
        return 1 if isinstance(error, CheckFailed | WorkerLost) else 2
    except KeyboardInterrupt:
        fail("interrupted.")
        return 130
    except BrokenPipeError:  # as in `tfbert predict ... | head`
        discard(sys.stdout)
        return 141
    return status
