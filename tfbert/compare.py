"""Show runs side by side: the settings that differ, scores over seeds, speed and memory.

With --data, score models on that file, and set each against the first.
"""

import argparse
import math
import sys
from collections.abc import Sequence
from pathlib import Path

from tfbert._base import console, files
from tfbert._base.errors import TfbertError
from tfbert._base.options import option
from tfbert._config import command_line
from tfbert._settings.shared import READING

__all__ = ["main"]

_DATA_SETTINGS = ("text", "label", *READING)


def main(arguments: Sequence[str] | None = None) -> int:
    return command_line.run(lambda: _compare(arguments))


def _compare(arguments: Sequence[str] | None) -> int:
    parser = command_line.Parser("compare", __doc__)
    parser.add_argument(
        "runs", nargs="+", metavar="RUN", help="a run's folder or a sweep's; with --data, any model"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--out", metavar="FILE.html", help="also write a page")
    parser.add_argument("--data", metavar="DATA", help="a labelled file to score the models on")
    parser.add_argument(
        "--max-drop",
        type=float,
        metavar="X",
        help="exit with status 1 if a model's main score is over X worse than the first's",
    )
    parser.add_argument("--id", action="append", metavar="COL", help="a column that names rows")
    parser.add_settings(_DATA_SETTINGS)
    parser.add_loading_settings()
    options = parser.parse(arguments)
    page = files.page_path(options.out, "out") if options.out else None
    if options.data:
        return _on_data(options, page)
    given = command_line.given(options, ("max_drop", "id", *_DATA_SETTINGS))
    given |= command_line.loading(options)
    if given:
        raise TfbertError(f"{option(next(iter(given)))} is for --data. Give that too.")
    _as_recorded(options, page)
    return 0


def _on_data(options: argparse.Namespace, page: Path | None) -> int:
    if len(options.runs) < 2 or len(set(options.runs[1:])) < len(options.runs) - 1:
        raise TfbertError("give two or more models, the one to compare against first.")
    if options.max_drop is not None and not 0 <= options.max_drop < math.inf:
        raise TfbertError(f"--max-drop is {options.max_drop}; give 0 or more.")

    from tfbert._checkpoints.hub import local_folder
    from tfbert._data.readers.sources import locate
    from tfbert._experiments.paired import ModelChange, scored_side
    from tfbert._experiments.paired_page import paired_blocks, paired_json
    from tfbert._reports.page import to_html, to_text

    locate(options.data)
    for name in options.runs:  # a wrong path is named before any model runs
        local_folder(name)
    reading = command_line.given(options, READING)
    columns = (options.text or (), options.label or ())
    first, *later = (
        scored_side(name, command_line.loading(options), options.data, reading, *columns)
        for name in options.runs
    )
    changes = [ModelChange(first, side) for side in later]
    ids = tuple(options.id or ())
    if page:
        blocks = paired_blocks(changes, ids, is_whole=True)
        files.write_text(page, to_html("tfbert comparison", blocks))
        console.say("Saved", str(page))
    if options.json:
        console.output(files.to_json(paired_json(changes)))
    else:
        console.output(to_text(paired_blocks(changes, ids, is_whole=False)))
    if options.max_drop is None:
        return 0
    # An undefined score fails too.
    failed = [change for change in changes if not round(change.drop, 12) <= options.max_drop]
    metric = first.task.scores.names()[0]
    for change in failed:
        console.fail(f"{change.later.name} drops {metric} by {change.drop:.4g}, over --max-drop.")
    return 1 if failed else 0


def _as_recorded(options: argparse.Namespace, page: Path | None) -> None:
    from tfbert._experiments.comparison import RunComparison
    from tfbert._experiments.comparison_page import as_page, as_text
    from tfbert._experiments.records import read_records

    comparison = RunComparison(read_records(options.runs))
    for warning in comparison.warnings:
        console.warn(warning)
    if page:
        files.write_text(page, as_page(comparison))
        console.say("Saved", str(page))
    if options.json:
        console.output(files.to_json(comparison.as_json()))
    else:
        console.output(as_text(comparison))


if __name__ == "__main__":
    sys.exit(main())
