"""Compare tfbert with PyTorch on your model, data and machine: numbers, speed and accuracy."""

import sys
from collections.abc import Sequence

from tfbert._base import console, files
from tfbert._base.errors import TfbertError, listing, nearest
from tfbert._base.processes import has_torch
from tfbert._config import command_line
from tfbert._config.config_files import make_config
from tfbert._config.run_config import RULES
from tfbert._settings.rules import number, whole
from tfbert.parity._baselines import BASELINES, BENCHMARK_SECONDS, DEFAULT_BASELINES, Baseline

__all__ = ["main"]


_STAGES = ("numerics", "speed", "accuracy")
_EXIT_STATUS = {"match": 0, "differs": 1, "inconclusive": 3}


def main(arguments: Sequence[str] | None = None) -> int:
    return command_line.run(lambda: _parity(list(sys.argv[1:] if arguments is None else arguments)))


def _parity(arguments: list[str]) -> int:
    given = _parser().parse(arguments)
    stages = _chosen(given.stages, _STAGES, "stage")
    if given.ladder:
        stages.append("ladder")
    baselines = _chosen_baselines(given.contenders)
    if "speed" in stages and not baselines:
        raise TfbertError(
            f"the speed stage needs a baseline. Give --contenders one of {listing(BASELINES)}."
        )
    config = make_config(given.config, command_line.given(given, RULES))
    if not has_torch():
        raise TfbertError(
            "parity needs PyTorch. Install the parity extra, "
            'with pip install ".[parity]" in tfbert\'s folder.'
        )

    from tfbert.parity._benchmark import Pace
    from tfbert.parity._harness import ParityOptions, run_parity
    from tfbert.parity._pages.wording import headline

    options = ParityOptions(
        out=files.user_path(given.out),
        stages=stages,
        baselines=baselines,
        seeds=given.seeds,
        margin=given.margin,
        pace=Pace(given.rounds, given.round_seconds, given.race_seconds),
        threads=given.threads,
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
        default=",".join(baseline.name for baseline in DEFAULT_BASELINES),
        metavar="A,B",
        help=f"the baselines, of {listing(BASELINES)} (default: all that train)",
    )
    parser.add_argument("--ladder", action="store_true", help="ablation: time each speed-up alone")
    for name, rule, default, purpose in (
        ("seeds", whole(least=1), 5, "fine-tunes on each side, for accuracy"),
        ("margin", number(), None, "how much worse a score may be (default: 0.01)"),
        ("rounds", whole(least=2), 5, "turns that each side takes at the least"),
        ("round_seconds", number(), 4, "length of a turn, if steps are short enough"),
        ("race_seconds", number(), BENCHMARK_SECONDS, "time limit to know a ratio to 5 percent"),
        ("threads", whole(least=1), None, "for every side (default: one per core)"),
    ):
        parser.add_checked(name, rule, purpose, default)
        parser.set_defaults(**{name: default})
    parser.add_all_settings()
    return parser


def _chosen_baselines(text: str) -> list[Baseline]:
    """Return the baselines that --contenders names. It may name tfbert too, which always runs."""
    names = _chosen(text, (*BASELINES, "tfbert"), "baseline")
    return [BASELINES[name] for name in names if name in BASELINES]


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
