"""The examples run as they are written, on a tiny model."""

import json
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from tfbert._base import console

ROOT = Path(__file__).resolve().parents[2]


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
@pytest.mark.full
def test_a_script_runs_without_tensorflows_noise(script, shallow):
    child = subprocess.run(
        [sys.executable, script, shallow], capture_output=True, text=True, cwd=ROOT
    )
    assert child.returncode == 0, child.stderr
    assert re.match(r"accuracy [01]\.\d\d", child.stdout.splitlines()[-1])
    assert not re.search(r"WARNING|\.cc:\d+|Warning:", child.stderr)


def test_the_notebook_runs_and_shows_a_bar(shallow, tmp_path, monkeypatch):
    shown = []

    def display(bar, display_id):
        shown.append(bar)
        return SimpleNamespace(update=shown.append)

    ipython = SimpleNamespace(
        version_info=(9, 0),  # matplotlib asks
        get_ipython=lambda: SimpleNamespace(kernel=None),
        display=SimpleNamespace(HTML=str, display=display),
    )
    monkeypatch.setitem(sys.modules, "IPython", ipython)
    monkeypatch.setattr(console, "_SECONDS_BETWEEN_NOTEBOOK_UPDATES", 0)
    monkeypatch.chdir(tmp_path)
    cells = json.loads((ROOT / "examples/notebook.ipynb").read_text())["cells"]
    names = {}
    for cell in cells:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
            names |= {"MODEL": shallow, "REVIEWS": ROOT / "docs/examples/reviews.csv"}

    assert len(names["history"].history["loss"]) == 3
    assert any('<progress value="30" max="30"></progress> Training' in bar for bar in shown)
