"""A parity folder that an earlier release wrote must keep opening, and give the same report."""

import json
import re
import shutil
from pathlib import Path

import pytest

from tfbert._base.stored_formats import VERSION
from tfbert.parity._json import as_stored, from_plain, to_plain
from tfbert.parity._pages.page import write_report
from tfbert.parity._report import About, Report
from tfbert.parity._results import (
    Ablation,
    Accuracy,
    BothSides,
    FineTune,
    Numerics,
    Speed,
    StageResults,
)
from tfbert.parity._store import Store

FOLDERS = sorted((Path(__file__).parents[1] / "stored").glob("parity-*"))
STAGE_TYPES = {"numerics": Numerics, "speed": Speed, "ladder": Ablation, "accuracy": Accuracy}
RENAMED_COLUMNS = {
    "| Rival |": "| Baseline |",
    "| Contender |": "| Side |",
    "| Rung |": "| Variant |",
}


@pytest.fixture(params=FOLDERS, ids=lambda folder: folder.name)
def folder(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "stored")


def read_json(path):
    return json.loads(path.read_bytes())


def without_ratio_intervals(content):
    """The first release gave only each ratio's range, which reports still have."""
    added = {"train_ratio_interval", "predict_ratio_interval"}
    if "rival" in content:
        added.add("interval")
    return {key: value for key, value in content.items() if key not in added}


def kept_result(folder, name, kind):
    """Return a result as a resumed run gets it."""
    stages = folder / "stages"
    store = Store(folder, read_json(stages / "job.json")["job"], overwrite=False)
    options = read_json(stages / f"{name}.json")["options"]
    return store.get_or_measure(name, kind, lambda: pytest.fail(f"{name} was not kept"), options)


def test_each_stored_result_is_read_and_written_back_the_same(folder):
    seeds = kept_result(folder, "accuracy", Accuracy).seeds
    types = STAGE_TYPES | {f"accuracy-seed-{seed}": BothSides[FineTune] for seed in seeds}
    assert {path.stem for path in (folder / "stages").iterdir()} == {"job", *types}

    for name, kind in types.items():
        written = as_stored(to_plain(kept_result(folder, name, kind), kind))
        assert written == read_json(folder / "stages" / f"{name}.json")["result"], name


def test_the_stored_stages_give_the_stored_report(folder):
    stored = json.loads((folder / "report.json").read_bytes(), object_hook=without_ratio_intervals)
    results = {name: kept_result(folder, name, kind) for name, kind in STAGE_TYPES.items()}

    report = Report(from_plain(About, stored), StageResults(**results), unfinished=[])

    written = json.loads(report.to_json(), object_hook=without_ratio_intervals)
    assert written == stored | {"format_version": VERSION}
    assert Report.read(folder / "report.json") == report


def test_a_stored_report_renders_with_the_same_tables(folder, tmp_path):
    def table_lines(path):
        # The brackets after a ratio held its range in the first release, and now its interval.
        text = re.sub(r"(\dx) \([^)]*\)", r"\1", path.read_text())
        for old, new in RENAMED_COLUMNS.items():
            text = text.replace(old, new)
        return [line for line in text.splitlines() if line.startswith("|")]

    write_report(Report.read(folder / "report.json"), tmp_path)

    stored_tables = table_lines(folder / "report.md")
    assert stored_tables
    assert table_lines(tmp_path / "report.md") == stored_tables
    assert (tmp_path / "report.html").read_text().count("<img") == 8
