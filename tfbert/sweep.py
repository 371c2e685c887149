"""Train with many settings, and name the best. After a stop, the same command resumes."""

import sys
from collections.abc import Sequence

from tfbert._base import console, files
from tfbert._config import command_line
from tfbert._config.run_config import RULES

__all__ = ["main"]


def main(arguments: Sequence[str] | None = None) -> int:
    return command_line.run(lambda: _sweep(arguments))


def _sweep(arguments: Sequence[str] | None) -> None:
    parser = command_line.Parser("sweep", __doc__)
    parser.add_argument("config", metavar="CONFIG.yaml", help="a config with a sweep section")
    parser.add_argument("--out", required=True, metavar="DIR", help="the folder of the trials")
    parser.add_argument("--storage", metavar="URL", help="an Optuna database (default: one in DIR)")
    parser.add_argument("--resume", action="store_true", help="no effect: a sweep always resumes")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_all_settings()
    options = parser.parse(arguments)

    from tfbert._experiments.space import read_space

    space = read_space(options.config, command_line.given(options, RULES))

    from tfbert._experiments.sweep import sweep

    summary, table = sweep(space, files.user_path(options.out), options.storage)
    console.output(files.to_json(summary) if options.json else table)


if __name__ == "__main__":
    sys.exit(main())
