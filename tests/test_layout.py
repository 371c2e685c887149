"""Rules of the source that import-linter cannot hold."""

import ast
import re
from collections import Counter
from pathlib import Path

import tfbert
from tfbert._settings.shared import names_of
from tfbert._tasks.registry import task_settings

PACKAGE = Path(tfbert.__file__).parent
SOURCES = sorted(PACKAGE.rglob("*.py"))


def type_names(source):
    for node in ast.parse(source.read_text(encoding="utf-8")).body:
        if isinstance(node, ast.ClassDef):
            yield node.name.lstrip("_")
        elif isinstance(node, ast.Assign) and re.match(r"_?[A-Z][a-z]", ast.unparse(node)):
            yield ast.unparse(node.targets[0]).lstrip("_")


def test_a_types_name_means_one_thing():
    # An adapter's names are used only with their module's, as in tfbert.ray.Predictor.
    inner = [source for source in SOURCES if source != PACKAGE / "ray.py"]
    counts = Counter(name for source in inner for name in type_names(source))
    # The registry finds each task's settings under this name.
    assert {name for name, count in counts.items() if count > 1} <= {"OwnSettings"}
    assert counts["Task"] == 1


def test_only_its_own_task_reads_a_tasks_setting():
    for settings in task_settings():
        folder = PACKAGE.parent.joinpath(*settings.__module__.split(".")).parent
        others = [source for source in SOURCES if folder not in source.parents]
        pattern = rf"(config|preprocessor)\.({'|'.join(names_of(settings))})\b"
        assert [s.name for s in others if re.search(pattern, s.read_text(encoding="utf-8"))] == []
