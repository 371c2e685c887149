"""Check tfbert's compiled programs against PyTorch on this device, then time both.

It needs JAX, NumPy, PyTorch and transformers, and no network. The rates are those of the compiled
programs alone, without TensorFlow's runtime or tfbert's input pipeline.
"""

import argparse
import json
import math
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np
from child import Child, Failed
from task import TASKS, Task

BASELINES = ("torch-tuned", "torch-compiled", "torch-cuda-graphs")
WARM_UPS = {"train": "warm_up_training", "predict": "warm_up_prediction"}
FORWARD_PASSES = {"train": 3, "predict": 1}
# The parity harness's rule: float32's tolerance, and three times PyTorch's own bfloat16 error.
TOLERANCES = {"logits": 1e-4, "losses": 1e-3, "updates": 1e-2}
NOISE_FACTOR = 3
CHECKED_TEXTS = 64
ROUNDS = 6
STUDENTS_T = 2.571  # for a 95% interval from six rounds
WARMING_SHARE = 0.7  # of the time


class TaskBenchmark:
    """One task's sides and their results."""

    def __init__(self, name: str, baselines: list[str], stack: ExitStack) -> None:
        self._about = Task(name).about
        self._baselines = baselines
        names = dict.fromkeys(
            ("tfbert", "torch-tuned", *baselines)
        )  # the check needs the first two
        self.children = {each: Child(name, each) for each in names}
        for child in self.children.values():
            stack.callback(child.stop)
        self._traces: dict[str, Any] = {}
        self._sides: dict[str, Any] = {each: {} for each in self.children}
        self.results: dict[str, Any] = {"contenders": self._sides}

    def prepare(self, name: str, deadline: float) -> None:
        """Compile and warm up one side, and take its part of the check."""
        child = self.children[name]
        results = self._sides[name]
        try:
            results |= child.ask(deadline, "describe")
            if name == "tfbert" or name in self._baselines:
                for work, warm_up in WARM_UPS.items():
                    results[work] = child.ask(deadline, warm_up)
            if name == "tfbert":
                results["train"]["estimated_bytes"] = self._about["estimated_bytes"]
                self._traces["ours"] = child.ask(deadline, "trace", CHECKED_TEXTS)
            if name == "torch-tuned":
                self._traces["exact"] = child.ask(deadline, "trace", CHECKED_TEXTS, False)
                self._traces["rounded"] = child.ask(deadline, "trace", CHECKED_TEXTS, True)
        except Failed as error:
            results["failed"] = str(error)

    def check(self) -> bool:
        platforms = {each["platform"] for each in self._sides.values() if "platform" in each}
        if len(self._traces) < 3 or len(platforms) > 1:
            reason = "a side failed" if len(platforms) < 2 else "the devices differ"
            self.results["check"] = {"passed": False, "not_run": reason}
            return False
        ours, exact, rounded = (self._traces[name] for name in ("ours", "exact", "rounded"))
        noises = {name: relative_error(rounded[name], exact[name]) for name in TOLERANCES}
        # A few losses can land close by luck.
        noises["losses"] = max(noises["losses"], noises["logits"])
        found = {}
        for name, tolerance in TOLERANCES.items():
            found[name] = {
                "error": relative_error(ours[name], exact[name]),
                "pytorchs_error": noises[name],
                "tolerance": tolerance + NOISE_FACTOR * noises[name],
            }
        passed = all(each["error"] <= each["tolerance"] for each in found.values())
        repeats = ours["repeats_exactly"]
        self.results["check"] = {"passed": passed, **found, "repeats_exactly": repeats}
        return passed

    def time_all(self, deadline: float) -> None:
        for baseline in self._baselines:
            results = self._sides[baseline]
            try:
                if "matrix_rate" not in self.results:
                    self.results["matrix_rate"] = self.children[baseline].ask(
                        deadline, "matrix_rate"
                    )
                for work in WARM_UPS:
                    if work in results:
                        results[work] |= self._time_against(baseline, work, deadline)
            except Failed as error:
                results.setdefault("failed", str(error))

    def _time_against(self, baseline: str, work: str, deadline: float) -> dict[str, Any]:
        """The two take turns, and the one that begins a round alternates."""
        turns: dict[str, list[Any]] = {"tfbert": [], baseline: []}
        for number in range(ROUNDS):
            for name in sorted(turns, reverse=number % 2 == 1):
                turns[name].append(self.children[name].ask(deadline, work))
        ours, theirs = (np.array(turns[name]) for name in ("tfbert", baseline))
        our_rate, their_rate = (each[:, 0].sum() / each[:, 1].sum() for each in (ours, theirs))
        ratio = our_rate / their_rate
        logs = np.log(theirs[:, 1] / ours[:, 1])
        factor = math.exp(STUDENTS_T * logs.std(ddof=1) / math.sqrt(ROUNDS))
        flops = FORWARD_PASSES[work] * self._about["forward_flops_per_token"]
        return {
            "tokens_per_second": their_rate,
            "share_of_matrix_rate": their_rate * flops / self.results["matrix_rate"],
            "tfbert_tokens_per_second": our_rate,
            "tfbert_share_of_matrix_rate": our_rate * flops / self.results["matrix_rate"],
            "ratio": ratio,
            "interval": [ratio / factor, ratio * factor],
        }


def relative_error(found: np.ndarray, expected: np.ndarray) -> float:
    return float(np.linalg.norm(found - expected) / np.linalg.norm(expected))


def run_together(names: list[str], baselines: list[str], seconds: float) -> dict[str, Any]:
    """Compile for several tasks at once, since that takes longest. Then time each by itself."""
    start = monotonic()
    with ExitStack() as stack:
        benchmarks = {name: TaskBenchmark(name, baselines, stack) for name in names}
        with ThreadPoolExecutor(len(names) * (len(baselines) + 2)) as pool:
            preparing = [
                pool.submit(benchmark.prepare, side, start + WARMING_SHARE * seconds)
                for benchmark in benchmarks.values()
                for side in benchmark.children
            ]
        for future in preparing:
            future.result()
        for done, benchmark in enumerate(benchmarks.values()):
            if benchmark.check():  # a wrong answer has no speed
                left = start + seconds - monotonic()
                benchmark.time_all(monotonic() + left / (len(benchmarks) - done))
    return {name: benchmark.results for name, benchmark in benchmarks.items()}


def main() -> int:
    tasks = sorted(folder.name for folder in TASKS.iterdir() if folder.name != "small")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="a two-layer model, fit for a CPU")
    parser.add_argument("--tasks", nargs="+", choices=tasks, default=tasks)
    parser.add_argument(
        "--rivals", dest="baselines", nargs="*", choices=BASELINES, default=list(BASELINES)
    )
    parser.add_argument("--together", type=int, default=3, help="tasks in memory at once")
    parser.add_argument("--minutes", type=float, default=7.5, help="the limit for everything")
    parser.add_argument("--out", type=Path, default=Path("results.json"))
    options = parser.parse_args()
    waiting = ["small"] if options.small else options.tasks
    if not waiting:
        parser.error("this bundle holds only the small task. Add --small.")

    deadline = monotonic() + 60 * options.minutes
    results: dict[str, Any] = {}
    while waiting:
        seconds = (deadline - monotonic()) / math.ceil(len(waiting) / options.together)
        results |= run_together(waiting[: options.together], options.baselines, seconds)
        waiting = waiting[options.together :]
        options.out.write_text(json.dumps({"format_version": 1, "tasks": results}, indent=2))
    for name, result in results.items():
        print(f"{name}: the check {'passed' if result['check']['passed'] else 'FAILED'}")
        for side, found in result["contenders"].items():
            for work in WARM_UPS:
                if "ratio" in found.get(work, {}):
                    print(f"  {work}: {found[work]['ratio']:.2f}x {side}")
            if "failed" in found:
                print(f"  {found['failed']}")
    print(f"Saved {options.out}")
    return 0 if all(result["check"]["passed"] for result in results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
