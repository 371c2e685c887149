"""The benchmarks take too long to run here, so this checks that they start, and how they time."""

import importlib
import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[1]))  # the package is not installed

from benchmarks import timing
from benchmarks.__main__ import PARTS, main

MODULES = sorted(path.stem for path in Path(timing.__file__).parent.glob("[!_]*.py"))


def help_of(arguments, capsys):
    with pytest.raises(SystemExit) as stopped:
        main([*arguments, "--help"])
    assert stopped.value.code == 0
    return capsys.readouterr().out


def test_help_lists_the_parts(capsys):
    assert set(PARTS) <= set(help_of([], capsys).split())


@pytest.mark.parametrize("part", PARTS)
def test_every_part_answers_help(part, capsys):
    assert help_of([part], capsys).startswith(f"usage: scripts/benchmark {part} ")


@pytest.mark.parametrize("name", MODULES)
def test_every_module_imports(name):
    importlib.import_module(f"benchmarks.{name}")


def test_sides_take_turns_and_the_warm_up_is_left_out():
    clock = iter(range(6))
    turns = dict.fromkeys("ab", lambda number: (number, next(clock)))

    results = timing.interleaved(turns, rounds=2, warm_up_rounds=1)

    assert results == {"a": [(1, 2), (2, 4)], "b": [(1, 3), (2, 5)]}


def test_a_ratio_has_its_range_and_its_interval():
    described = timing.describe_ratio([2, 4, 8], [2, 2, 2])

    assert described == "2.00x (1.00 to 4.00; 95% interval 0.36 to 11.19)"
    assert timing.describe_ratio([3], [2]) == "1.50x"


def test_a_commands_peak_memory_is_its_own():
    cost = timing.cost_of_python("-c", "b'x' * 2**27")

    assert 1 / 8 < cost.peak_gib < 1 / 8 + 0.05
