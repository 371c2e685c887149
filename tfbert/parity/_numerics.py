"""The numerics stage: from equal weights and batches, does every number agree?"""

from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
from safetensors import safe_open

from tfbert._base.console import progress
from tfbert._contracts.job import Job
from tfbert.parity._baselines import TORCH_TUNED
from tfbert.parity._messages import TraceRequest
from tfbert.parity._results import BothSides, Comparison, Numerics, NumericsPass, NumericsSettings
from tfbert.parity._tolerances import compare, compare_beside_noise
from tfbert.parity._verdict import overall
from tfbert.parity._workspace import Workspace, variant_batches

STEPS = 20
BATCH_SIZE = 8
_TEXTS_TOKENIZED = 20_000
_TRACE_SUFFIX = ".trace.safetensors"


def run_numerics(workspace: Workspace) -> Numerics:
    """Compare the two sides in float32, and then in the job's precision if that is another."""
    request = trace_request(workspace, "float32")
    ours, reference = _record_both(workspace, request, "float32")
    comparisons = compare(ours, reference)
    if _may_be_rounding(comparisons):
        label = "float32, perturbed"
        perturbed = _record(workspace, TORCH_TUNED.name, request, label, perturbed=True)
        comparisons = compare_beside_noise(ours, reference, perturbed)
    passes = [_as_pass("float32", comparisons, ours, reference)]

    precision = workspace.job.config.precision
    if precision != "float32":
        ours, theirs = _record_both(workspace, trace_request(workspace, precision), precision)
        passes.append(_as_pass(precision, compare(ours, reference, theirs), ours, theirs))

    for trace in workspace.work.glob(f"*{_TRACE_SUFFIX}"):  # each is twice the model's size
        trace.unlink()
    return Numerics(
        verdict=overall(comparison.verdict for each in passes for comparison in each.stages),
        divergence=_first_divergence(passes),
        settings=_settings(workspace.job),
        passes=passes,
    )


def trace_request(workspace: Workspace, precision: str) -> TraceRequest:
    """Return the short training run that both sides record."""
    job = workspace.job
    settings = _settings(job)
    overrides = asdict(settings) | {"precision": precision}
    shuffled = np.random.default_rng(job.config.seed).permutation(len(job.train)).tolist()
    # The last step is short, as an epoch's often is.
    rows = shuffled[: STEPS * settings.batch_size - settings.batch_size // 2]
    return TraceRequest(
        settings=overrides,
        rows=rows,
        batches=variant_batches(job, overrides, rows),
        tokenized_rows=shuffled[:_TEXTS_TOKENIZED],
        head=workspace.write_head(job.config.seed),
    )


def _settings(job: Job) -> NumericsSettings:
    # These are large enough that a wrong decay, epsilon or clipping shows, and small enough that
    # rounding does not grow into chaos.
    return NumericsSettings(
        learning_rate=5e-5,
        weight_decay=1.0,
        clip_norm=0.1,
        warmup=0.1,
        dropout=0.0,
        batch_size=min(job.config.batch_size, BATCH_SIZE),
        max_steps=STEPS,
    )


def _record_both(workspace: Workspace, request: TraceRequest, label: str) -> tuple[Path, Path]:
    """Return the paths of tfbert's trace and PyTorch's."""
    ours = _record(workspace, "tfbert", request, label)
    theirs = _record(workspace, TORCH_TUNED.name, request, label)
    return ours, theirs


def _record(
    workspace: Workspace, name: str, request: TraceRequest, label: str, **options: bool
) -> Path:
    """Have one side write a trace, and return its path."""
    path = workspace.work / f"{name}-{label}{_TRACE_SUFFIX}"
    framework = name.split("-")[0]
    detail = f"steps of {framework} in {label}"
    with progress("Numerics", STEPS) as update, workspace.start(name) as process:
        update(0, detail)
        process.tell(
            "trace", lambda step: update(step, detail), path=str(path), request=request, **options
        )
    return path


def _may_be_rounding(comparisons: list[Comparison]) -> bool:
    """Return whether something differs although the token ids, which nothing rounds, are equal."""
    differing = [comparison.stage for comparison in comparisons if comparison.verdict == "differs"]
    return bool(differing) and "token_ids" not in differing


def _as_pass(
    precision: str, comparisons: list[Comparison], ours: Path, theirs: Path
) -> NumericsPass:
    losses = BothSides(tfbert=_losses(ours), pytorch=_losses(theirs))
    return NumericsPass(precision=precision, stages=comparisons, losses=losses)


def _losses(trace: Path) -> list[float]:
    with safe_open(trace, "np") as file:
        return file.get_tensor("losses").tolist()


def _first_divergence(passes: list[NumericsPass]) -> Comparison | None:
    for each in passes:
        for comparison in each.stages:
            if comparison.verdict == "differs":
                return replace(comparison, precision=each.precision)
    return None
