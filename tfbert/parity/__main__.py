"""Compare tfbert with PyTorch on your model, data and machine: numbers, speed and accuracy."""

import sys
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

from tfbert._base import console, files
from tfbert._base.errors import TfbertError, listing, nearest
from tfbert._config import command_line, run_config

__all__ = ["main"]

_STAGES = ("numerics", "speed", "accuracy")
_RIVALS = ("torch-posted", "torch-default", "torch-tuned", "torch-compiled", "keras-stock")
_STATUS = {"match": 0, "differs": 1, "inconclusive": 3}
_NUMBERS = {
    "seeds": (5, run_config.Rule("fine-tunes on each side, for accuracy", "whole", "N", least=1)),
    "margin": (
        None,
        run_config.Rule("how much worse a score may be (default: 0.01)", "number", "X"),
    ),
    "rounds": (5, run_config.Rule("turns that each side takes in a race", "whole", "N", least=2)),
    "round_seconds": (
        4,
        run_config.Rule("length of a turn, if steps are short enough", "number", "X"),
    ),
    "threads": (
        None,
        run_config.Rule("for every contender (default: one a core)", "whole", "N", least=1),
    ),
}


def main(arguments: Sequence[str] | None = None) -> int:
    return command_line.run(lambda: _parity(list(sys.argv[1:] if arguments is None else arguments)))


def _parity(arguments: list[str]) -> int:
    parser = command_line.Parser("parity", __doc__)
    parser.add_argument("config", nargs="?", metavar="CONFIG.yaml", help="any config of train")
    parser.add_argument("--out", required=True, metavar="DIR", help="the report's folder")
    parser.add_argument("--overwrite", action="store_true", help="measure again what --out holds")
    parser.add_argument(
        "--stages", default=",".join(_STAGES), metavar="A,B", help="default: %(default)s"
    )
    parser.add_argument(
        "--contenders",
        default=",".join(_RIVALS),
        metavar="A,B",
        help=f"of {listing(_RIVALS)} (default: all)",
    )
    parser.add_argument("--ladder", action="store_true", help="also time each speed-up by itself")
    for name, (default, rule) in _NUMBERS.items():
        words = rule.help + (f" (default: {default})" if default else "")
        parser.add_argument(
            f"--{name.replace('_', '-')}", default=default, metavar=rule.metavar, help=words
        )
    parser.add_settings(run_config.RULES)
    given = parser.parse(arguments)
    numbers: dict[str, Any] = {
        name: None if (value := getattr(given, name)) is None else rule.check(name, value)
        for name, (_, rule) in _NUMBERS.items()
    }
    stages = _chosen(given.stages, _STAGES, "stage")
    rivals = [
        n for n in _chosen(given.contenders, (*_RIVALS, "tfbert"), "contender") if n != "tfbert"
    ]
    if "speed" in stages and not rivals:
        raise TfbertError(f"a race needs a rival. Give --contenders one of {listing(_RIVALS)}.")
    config = run_config.make_config(given.config, command_line.given(given, run_config.RULES))
    if find_spec("torch") is None:
        raise TfbertError(
            "parity needs PyTorch. Install the parity extra, "
            'with pip install ".[parity]" in tfbert\'s folder.'
        )

    from tfbert.parity._harness import Options, run_parity
    from tfbert.parity._page import headline
    from tfbert.parity._race import Pace

    options = Options(
        out=files.user_path(given.out),
        stages=stages + ["ladder"] * given.ladder,
        rivals=rivals,
        seeds=numbers["seeds"],
        margin=numbers["margin"],
        pace=Pace(numbers["rounds"], numbers["round_seconds"]),
        threads=numbers["threads"],
        overwrite=given.overwrite,
        arguments=arguments,
        given_paths={name: getattr(config, name) for name in ("model", "train", "eval")},
    )
    report = run_parity(config, options)
    console.output(headline(report))
    return _STATUS[report["verdict"]]


def _chosen(text: str, known: tuple[str, ...], kind: str) -> list[str]:
    names = [name.strip() for name in text.split(",")]
    for name in names:
        if name not in known:
            raise TfbertError(
                f"unknown {kind} {name!r}.{nearest(name, known)} Choose from {listing(known)}."
            )
    return [name for name in known if name in names]


if __name__ == "__main__":
    sys.exit(main())
