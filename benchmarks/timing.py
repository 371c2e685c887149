"""How every part times its work.

It imports only the standard library, so that it adds nothing to a process that is being measured.
"""

import multiprocessing
import os
import resource
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from time import perf_counter
from typing import NamedTuple, TypeVar

Name = TypeVar("Name")
T = TypeVar("T")


class Stopwatch:
    """It runs from the moment that it is made."""

    def __init__(self) -> None:
        self._start = perf_counter()
        self._last_lap = self._start
        self.laps: list[float] = []  # in seconds

    @property
    def seconds(self) -> float:
        return perf_counter() - self._start

    def lap(self) -> None:
        now = perf_counter()
        self.laps.append(now - self._last_lap)
        self._last_lap = now


def seconds_of(work: Callable[[], object]) -> float:
    stopwatch = Stopwatch()
    work()
    return stopwatch.seconds


def seconds_of_each(work: Callable[[T], object], inputs: Iterable[T]) -> list[float]:
    """Time `work` on each input. The time to get an input from `inputs` counts too."""
    stopwatch = Stopwatch()
    for each in inputs:
        work(each)
        stopwatch.lap()
    return stopwatch.laps


def processor_seconds() -> float:
    """Return the processor's time for this process so far, and for its children that have ended."""
    times = os.times()
    return times.user + times.system + times.children_user + times.children_system


def interleaved(
    turns: Mapping[Name, Callable[[int], T]], rounds: int, warm_up_rounds: int = 0
) -> dict[Name, list[T]]:
    """Return each side's result in every round after the warm-up.

    The sides take turns in the order given, so that a machine whose speed drifts treats them
    alike. A turn is given the round's number.
    """
    results: dict[Name, list[T]] = {name: [] for name in turns}
    for number in range(warm_up_rounds + rounds):
        for name, take_turn in turns.items():
            results[name].append(take_turn(number))
    return {name: found[warm_up_rounds:] for name, found in results.items()}


def describe_ratio(numerators: Sequence[float], denominators: Sequence[float]) -> str:
    """Return the median of the rounds' ratios, their range, and their geometric mean's interval."""
    from tfbert.parity._benchmark import interval

    ratios = [above / below for above, below in zip(numerators, denominators, strict=True)]
    median = f"{statistics.median(ratios):.2f}x"
    if len(ratios) == 1:
        return median
    low, high = interval(statistics.geometric_mean(ratios), ratios)
    return (
        f"{median} ({min(ratios):.2f} to {max(ratios):.2f}; 95% interval {low:.2f} to {high:.2f})"
    )


class Cost(NamedTuple):
    seconds: float
    peak_gib: float


def own_process() -> ProcessPoolExecutor:
    """Return a fresh process, which holds none of this one's memory or libraries."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def cost_of_python(*arguments: str, **environment: str) -> Cost:
    """Run Python with these arguments to its end. Its output goes to standard error."""
    # Linux counts a parent's peak memory as its child's too, so a small process starts it.
    with own_process() as launcher:
        return launcher.submit(_cost_of, [sys.executable, *arguments], environment).result()


def _cost_of(command: list[str], environment: dict[str, str]) -> Cost:
    stopwatch = Stopwatch()
    subprocess.run(command, stdout=sys.stderr, env=os.environ | environment, check=True)
    peak_kib = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    return Cost(stopwatch.seconds, peak_kib / 2**20)
