"""The doctor's findings, as lines for a person to read. No framework."""

from typing import Any

from tfbert._base.console import duration
from tfbert._base.sizes import show_size


def describe_report(report: dict[str, Any]) -> str:
    """Return a line for each topic of the report that `tfbert doctor --json` prints."""
    lines = _machine_lines(report)
    if report["mixed_cuda"]:
        lines["CUDA"] = report["mixed_cuda"]
    if report["self_test"]:
        lines |= _self_test_lines(report["self_test"])
    if report["job"]:
        lines |= _job_lines(report["job"])
    return "\n".join(f"{topic:<10} {text}" for topic, text in lines.items())


def _machine_lines(machine: dict[str, Any]) -> dict[str, str]:
    versions = [
        f"{package} {version or 'not installed'}"
        for package, version in machine["versions"].items()
    ]
    kernels = f"tfbert's own, for {machine['kernels']}"
    if not machine["kernels"]:
        kernels = f"XLA's, and not tfbert's own: {machine['why_no_kernels']}"
    return {
        "Versions": ", ".join(versions),
        "CPU": (
            f"{machine['cpu']}; {machine['cores']} cores, {machine['threads']} threads; "
            f"{show_size(machine['free_memory_bytes'])} of memory free"
        ),
        "GPU": ", ".join(map(str, machine["gpus"])) or f"none: {machine['why_no_gpu']}",
        "Kernels": f"on the CPU, {kernels}",
        "Precision": f"auto is {machine['fastest_precision']} on this {machine['device']}",
    }


def _self_test_lines(test: dict[str, Any]) -> dict[str, str]:
    lines = {}
    for name, check in test["checks"].items():
        verdict = "ok" if check["passed"] else "FAILED"
        lines[name.capitalize()] = f"{verdict}: {check['found']}"
    verdict = "passed" if test["passed"] else "FAILED"
    return lines | {"Self-test": f"{verdict} in {duration(test['seconds'])}"}


def _job_lines(timings: dict[str, Any]) -> dict[str, str]:
    memory = timings["memory"]
    phases = [f"{name} {duration(seconds)}" for name, seconds in timings["seconds"].items()]
    lines = {
        "Input": f"{1000 * timings['input_seconds_per_step']:,.1f} ms for a step's data, alone",
        "Step": f"{1000 * timings['step_seconds']:,.1f} ms, alone",
        "Verdict": _verdict(timings),
        "Padding": f"{timings['padding_share']:.0%} of the tokens that are computed",
        "Memory": (
            f"about {show_size(memory['estimated_bytes'])} of {memory['budget']}; {memory['plan']}"
        ),
        "Time": (
            f"about {duration(timings['expected_seconds'])} for {timings['steps']:,} steps "
            f"({', '.join(phases)})"
        ),
        "Change": timings["advice"],
    }
    if memory["device_peak_bytes"]:
        lines["Memory"] += f"; the GPU held {show_size(memory['device_peak_bytes'])}"
    if timings["profile"]:
        lines["Trace"] = f"{timings['profile']}, for XProf or TensorBoard"
    return lines


def _verdict(timings: dict[str, Any]) -> str:
    ratio = timings["step_seconds"] / timings["input_seconds_per_step"]
    if timings["bottleneck"] == "input":
        return f"the input limits this run; the model would wait {1 - ratio:.0%} of the time."
    return f"the model limits this run; the input could go {ratio:,.1f} times as fast."
