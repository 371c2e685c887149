"""Imports point one way, so that whatever needs no framework starts at once."""

import ast
from pathlib import Path

import pytest

import tfbert

ROOT = Path(tfbert.__file__).parent
LAYERS = [
    "_data",
    "_tasks",
    "_checkpoints",
    "_part",
    "_inheritance",
    "_job",
    "_memory",
    "_runs",
    "_models",
    "_engine",
    "_doctor",
    "_inference",
    "export",
    "_api",
    "_experiments",
    "parity",
]
HOMES = {
    "torch": ("parity/_contenders/pytorch", "parity/_contenders/torch_"),
    "tensorflow": ("_engine/",),
    "keras": ("_models/", "_engine/", "_api", "parity/_contenders/keras_"),
    "transformers": ("_checkpoints/ask_transformers", "parity/_contenders/"),
}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module.split(".")


def test_imports_point_down_and_frameworks_stay_at_home():
    checked = 0
    for path in ROOT.rglob("*.py"):
        name = path.relative_to(ROOT).with_suffix("").as_posix()
        layer = "a command" if name.endswith("__main__") else name.split("/")[0]
        for package, *inner in imports(path):
            assert name.startswith(HOMES.get(package, "")), (name, package)
            if package == "tfbert" and layer in LAYERS and inner and inner[0] in LAYERS:
                assert LAYERS.index(inner[0]) <= LAYERS.index(layer), (name, inner)
                checked += 1
    assert checked > 50


@pytest.mark.parametrize("name", ["pytorch", "torch_tasks", "torch_training", "keras_stock"])
def test_the_rivals_share_none_of_our_model_code(name):
    ours = {
        parts[1]
        for parts in imports(ROOT / f"parity/_contenders/{name}.py")
        if parts[0] == "tfbert"
    }
    assert ours <= {"parity", "_base"}
