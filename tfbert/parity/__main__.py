"""Compare tfbert with PyTorch on your model, data and machine: numbers, speed and accuracy."""

import argparse
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

from tfbert._base import console, files
from tfbert._base.errors import TfbertError, listing, nearest
from tfbert._base.processes import has_torch
from tfbert._config import command_line, run_config
from tfbert._config.run_config import Rule
from tfbert.parity._rivals import DEFAULT_RIVALS, RACE_SECONDS, RIVALS, Rival

__all__ = ["main"]


class _NumberFlag(NamedTuple):
    rule: Rule
    default: int | None = None


_STAGES = ("numerics", "speed", "accuracy")
_EXIT_STATUS = {"match": 0, "differs": 1, "inconclusive": 3}
_NUMBER_FLAGS = {
    "seeds": _NumberFlag(Rule("fine-tunes on each side, for accuracy", "whole", "N", least=1), 5),
    "margin": _NumberFlag(Rule("how much worse a score may be (default: 0.01)", "number", "X")),
    "rounds": _NumberFlag(
        Rule("turns that each side takes at the least", "whole", "N", least=2), 5
    ),
    "round_seconds": _NumberFlag(
        Rule("length of a turn, if steps are short enough", "number", "X"), 4
    ),
    "race_seconds": _NumberFlag(
        Rule("a race goes on so long, or until its ratio is known within 5 percent", "number", "X"),
        RACE_SECONDS,
    ),
    "threads": _NumberFlag(
        Rule("for every contender (default: one per core)", "whole", "N", least=1)
    ),
}


def main(arguments: Sequence[str] | None = None) -> int:
    return command_line.run(lambda: _parity(list(sys.argv[1:] if arguments is None else arguments)))


def _parity(arguments: list[str]) -> int:
    given = _parser().parse(arguments)
    numbers = {name: _checked_number(given, name) for name in _NUMBER_FLAGS}
    stages = _chosen(given.stages, _STAGES, "stage")
    if given.ladder:
        stages.append("ladder")
    rivals = _chosen_rivals(given.contenders)
    if "speed" in stages and not rivals:
        raise TfbertError(f"a race needs a rival. Give --contenders one of {listing(RIVALS)}.")
    config = run_config.make_config(given.config, command_line.given(given, run_config.RULES))
    if not has_torch():
        raise TfbertError(
            "parity needs PyTorch. Install the parity extra, "
            'with pip install ".[parity]" in tfbert\'s folder.'
        )

    from tfbert.parity._harness import Options, run_parity
    from tfbert.parity._pages.wording import headline
    from tfbert.parity._race import Pace

    options = Options(
        out=files.user_path(given.out),
        stages=stages,
        rivals=rivals,
        seeds=numbers["seeds"],
        margin=numbers["margin"],
        pace=Pace(numbers["rounds"], numbers["round_seconds"], numbers["race_seconds"]),
        threads=numbers["threads"],
        overwrite=given.overwrite,
        arguments=arguments,
    )
    report = run_parity(config, options)
    console.output(headline(report))
    return _EXIT_STATUS[report.verdict]


def _parser() -> command_line.Parser:
    parser = command_line.Parser("parity", __doc__)
    parser.add_argument("config", nargs="?", metavar="CONFIG.yaml", help="any config of train")
    parser.add_argument("--out", required=True, metavar="DIR", help="the report's folder")
    parser.add_argument("--overwrite", action="store_true", help="measure again what --out holds")
    parser.add_argument(
        "--stages", default=",".join(_STAGES), metavar="A,B", help="default: %(default)s"
    )
    parser.add_argument(
        "--contenders",
        default=",".join(rival.name for rival in DEFAULT_RIVALS),
        metavar="A,B",
        help=f"of {listing(RIVALS)} (default: all that train)",
    )
    parser.add_argument("--ladder", action="store_true", help="also time each speed-up by itself")
    for name, (rule, default) in _NUMBER_FLAGS.items():
        flag = "--" + name.replace("_", "-")
        help_text = rule.help if default is None else f"{rule.help} (default: {default})"
        parser.add_argument(flag, default=default, metavar=rule.metavar, help=help_text)
    parser.add_settings(run_config.RULES)
    return parser


def _checked_number(given: argparse.Namespace, name: str) -> Any:
    value = getattr(given, name)
    if value is None:
        return None
    return _NUMBER_FLAGS[name].rule.check(name, value)


def _chosen_rivals(text: str) -> list[Rival]:
    """Return the rivals that --contenders names. It may name tfbert too, which always runs."""
    names = _chosen(text, (*RIVALS, "tfbert"), "contender")
    return [RIVALS[name] for name in names if name in RIVALS]


def _chosen(text: str, known: tuple[str, ...], kind: str) -> list[str]:
    """Return the names in a comma-separated list, in the order of `known`."""
    names = [name.strip() for name in text.split(",")]
    for name in names:
        if name not in known:
            raise TfbertError(
                f"unknown {kind} {name!r}.{nearest(name, known)} Choose from {listing(known)}."
            )
    return [name for name in known if name in names]


if __name__ == "__main__":
    sys.exit(main())
