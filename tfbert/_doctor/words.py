"""The doctor's findings, as lines for a person. No framework."""

from typing import Any

from tfbert._base.console import duration
from tfbert._base.sizes import show_size


def described(report: dict[str, Any]) -> str:
    versions = (
        f"{name} {number or 'not installed'}" for name, number in report["versions"].items()
    )
    has = "is fast on" if report["bfloat16"] else "has no fast form on"
    lines = {
        "Versions": ", ".join(versions),
        "CPU": f"{report['cpu']}; {report['cores']} cores, {report['threads']} threads; "
        f"{show_size(report['free_memory_bytes'])} of memory free",
        "GPU": ", ".join(map(str, report["gpus"])) or f"none: {report['why_no_gpu']}",
        "Precision": f"bfloat16 {has} this {report['device']}, so auto is "
        f"{report['fastest_precision']}",
    }
    if job := report["job"]:
        lines |= _about_the_job(job)
    return "\n".join(f"{topic:<10} {text}" for topic, text in lines.items())


def _about_the_job(job: dict[str, Any]) -> dict[str, str]:
    feeding, stepping, memory = job["input_seconds_per_step"], job["step_seconds"], job["memory"]
    verdict = (
        f"the model limits this run; the input could go {stepping / feeding:,.1f} times as fast."
    )
    if job["bottleneck"] == "input":
        idle = 1 - stepping / feeding
        verdict = f"the input limits this run; the model would wait {idle:.0%} of the time."
    parts = ", ".join(f"{name} {duration(seconds)}" for name, seconds in job["seconds"].items())
    return {
        "Input": f"{1000 * feeding:,.1f} ms for a step's data, alone",
        "Step": f"{1000 * stepping:,.1f} ms, alone",
        "Verdict": verdict,
        "Padding": f"{job['padding_share']:.0%} of the tokens that are computed",
        "Memory": f"about {show_size(memory['estimated_bytes'])} of {memory['budget']}; "
        f"{memory['plan']}",
        "Time": f"about {duration(job['expected_seconds'])} for {job['steps']:,} steps ({parts})",
        "Change": job["advice"],
    } | ({"Trace": f"{job['profile']}, for XProf or TensorBoard"} if job["profile"] else {})
