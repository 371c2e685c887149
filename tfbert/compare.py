"""Show runs side by side: the settings that differ, scores over seeds, speed and memory."""

import sys
from collections.abc import Sequence

from tfbert._base import console, files
from tfbert._config import command_line

__all__ = ["main"]


def main(arguments: Sequence[str] | None = None) -> int:
    return command_line.run(lambda: _compare(arguments))


def _compare(arguments: Sequence[str] | None) -> None:
    parser = command_line.Parser("compare", __doc__)
    parser.add_argument("runs", nargs="+", metavar="RUN", help="a run's folder, or a sweep's")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--out", metavar="FILE.html", help="also write a page, with the curves")
    options = parser.parse(arguments)
    page = files.page_path(options.out, "out") if options.out else None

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
