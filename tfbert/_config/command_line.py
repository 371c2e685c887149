"""What the commands share: flags made from the settings, printed scores and exit statuses."""

import argparse
import io
import sys
from collections.abc import Callable, Iterable, Sequence
from itertools import takewhile
from typing import Any, NoReturn

from tfbert._base.console import discard, fail, keeping_log_level, output, show_routine_lines
from tfbert._base.errors import CheckFailed, TfbertError, WorkerLost, clip, listing, nearest
from tfbert._base.imports import claim_the_process
from tfbert._base.options import naming_options
from tfbert._base.signals import as_exceptions
from tfbert._config.run_config import (
    DEFAULTS,
    HELP,
    LOADING,
    PREPROCESSING,
    RULES,
    settings_by_topic,
)
from tfbert._settings.rules import Rule
from tfbert._settings.shared import PREDICTION_PRECISION

MODEL_HELP = "a run folder, a checkpoint folder or a Hugging Face id"
RECORD_OPTIONS = ("threshold", "min_confidence", "top_k", "explain")
# Help texts for the commands that load a trained model, whose own settings are the defaults.
AS_IN_TRAINING = {
    name: f"{HELP[name].partition(' (default')[0]} (default: as in training)"
    for name in PREPROCESSING
}


class Parser(argparse.ArgumentParser):
    """An argument parser that knows RunConfig's settings, and raises TfbertError for a mistake."""

    def __init__(self, command: str, description: str | None) -> None:
        super().__init__(
            prog=f"tfbert {command}", description=description, allow_abbrev=False, add_help=False
        )
        self._rules: dict[str, Rule] = {}
        self._topics: dict[str, list[str]] = {}  # if any, help shows the settings of one
        self.add_argument("-h", "--help", action="store_true", help="show this help")
        self.add_argument("--verbose", action="store_true", help="also print the routine lines")

    def add_settings(self, names: Iterable[str], **helps: str) -> None:
        """Add a flag for each setting. `helps` replaces the help text of some."""
        for name in names:
            self.add_checked(name, RULES[name], helps.get(name, HELP[name]), DEFAULTS[name])

    def add_all_settings(self) -> None:
        self.add_settings(RULES)
        self._topics = settings_by_topic() | {"all": list(RULES)}
        others = ", ".join(topic for topic in self._topics if topic != "common")
        self.epilog = f"For more settings, follow --help with a task or a topic: {others}."

    def add_checked(self, name: str, rule: Rule, help: str, default: Any = None) -> None:
        """Add a flag whose value `rule` checks. It is None if it is not given."""
        flag = f"--{name.replace('_', '-')}"
        if type(default) in (int, float):
            help += f" (default: {default})"
        if rule.kind == "switch":
            self.add_argument(flag, help=help, action=argparse.BooleanOptionalAction)
        else:
            count = "+" if rule.kind == "list" else None
            self.add_argument(flag, help=help, metavar=rule.metavar, nargs=count)
        self._rules[name] = rule

    def add_loading_settings(self, names: Iterable[str] = LOADING) -> None:
        """Add the flags of `tfbert.load`. Their precision has one more choice than training's."""
        self.add_settings(names, **AS_IN_TRAINING)
        self.add_checked("precision", PREDICTION_PRECISION, HELP["precision"])

    def add_min_confidence(self) -> None:
        self.add_argument(
            "--min-confidence",
            type=float,
            metavar="X",
            help="the confidence below which there is no label (default: the model's own)",
        )

    def add_reranking(self) -> None:
        self.add_argument(
            "--rerank", metavar="MODEL", help="a cross-encoder that reorders a search"
        )
        self.add_argument(
            "--candidates", type=int, metavar="N", help="how many it reorders (default: 100)"
        )

    def add_query_prefix(self) -> None:
        self.add_argument(
            "--query-prefix", metavar="TEXT", help="words before each query, in place of --prefix"
        )

    def add_moved_model(self) -> None:
        self.add_argument(
            "--model",
            dest="moved",
            metavar="MODEL",
            help="where an index's model is, if it has moved",
        )

    def add_record_options(self) -> None:
        """Add the flags of RECORD_OPTIONS."""
        self.add_min_confidence()
        self.add_argument("--top-k", type=int, metavar="K", help="keep only the K highest scores")
        self.add_argument(
            "--explain", action="store_true", help="add each word's share in the decision"
        )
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
        self._show_help_if_asked(arguments)
        options, unexpected = self.parse_known_intermixed_args(arguments)
        if unexpected:
            self.error(f"unexpected {listing(unexpected)} (a pattern such as '*.csv' needs quotes)")
        for name, rule in self._rules.items():
            if getattr(options, name) is not None:
                setattr(options, name, rule.check(name, getattr(options, name)))
        if options.verbose:
            show_routine_lines()
        return options

    def _show_help_if_asked(self, arguments: Sequence[str]) -> None:
        words = list(takewhile(lambda word: word != "--", arguments))
        place = next((i for i, word in enumerate(words) if word in ("-h", "--help")), None)
        if place is None:
            return
        topic = next((word for word in words[place + 1 : place + 2] if word[:1] != "-"), "common")
        if self._topics and topic not in self._topics:
            raise TfbertError(f"there is no help on {topic!r}. {self.epilog}")
        for action in self._actions if self._topics else ():
            is_own_flag = action.dest not in RULES and topic in ("common", "all")
            if not is_own_flag and action.dest not in self._topics[topic]:
                action.help = argparse.SUPPRESS
        self.print_help()
        self.exit()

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


def given(options: argparse.Namespace, names: Iterable[str]) -> dict[str, Any]:
    """Return the settings among `names` that were given as flags."""
    return {name: getattr(options, name) for name in names if getattr(options, name) is not None}


def loading(options: argparse.Namespace) -> dict[str, Any]:
    """Return the settings of `tfbert.load` that were given as flags."""
    return given(options, (*LOADING, "precision"))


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
        with as_exceptions(), keeping_log_level(), naming_options(as_keywords=False):
            return command() or 0
    except (CheckFailed, WorkerLost) as error:
        fail(str(error))
        return 1
    except TfbertError as error:
        fail(str(error))
        return 2
    except KeyboardInterrupt:
        fail("interrupted.")
        return 130
    except BrokenPipeError:  # as in `tfbert predict ... | head`
        discard(sys.stdout)
        return 141
