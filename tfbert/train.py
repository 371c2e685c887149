"""Fine-tune a model on a labelled file. A flag beats the config file."""

import os
import sys
from collections.abc import Sequence

from tfbert._base.imports import will_need
from tfbert._config import command_line
from tfbert._config.config_files import make_config
from tfbert._config.run_config import RULES

__all__ = ["main"]


def main(arguments: Sequence[str] | None = None) -> int:
    return command_line.run(lambda: _train(arguments))


def _train(arguments: Sequence[str] | None) -> None:
    parser = command_line.Parser("train", __doc__)
    parser.add_argument("config", nargs="?", metavar="CONFIG.yaml", help="a file of settings")
    parser.add_argument("--out", metavar="DIR", help="the run folder (default: a new one in runs/)")
    parser.add_argument("--overwrite", action="store_true", help="replace the run in --out")
    parser.add_argument("--resume", action="store_true", help="resume the run in --out")
    parser.add_all_settings()
    options = parser.parse(arguments)
    settings = command_line.given(options, RULES)
    # Name a mistake before NumPy loads. A resumed run's settings are not all known yet, and a
    # worker must first join the others, so that it can tell them.
    if not (options.resume or os.environ.get("TF_CONFIG")):
        make_config(options.config, settings)

    from tfbert._api.fit import fit

    will_need("tfbert._engine")
    run = fit(
        options.config,
        out=options.out,
        overwrite=options.overwrite,
        resume=options.resume,
        **settings,
    )
    folds = run.metrics.get("folds", {})
    spreads = {name: f"{each['mean']:.4f} +/- {each['std']:.4f}" for name, each in folds.items()}
    command_line.show_scores(spreads or run.metrics["eval"] or {})


if __name__ == "__main__":
    sys.exit(main())
