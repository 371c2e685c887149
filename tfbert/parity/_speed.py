"""The speed stage: tfbert against one baseline at a time, in training and in prediction."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from tfbert._base.console import say, stage, warn
from tfbert._base.files import remove
from tfbert.parity._baselines import TORCH_TUNED, Baseline
from tfbert.parity._benchmark import benchmark, computed_tokens, interval, total_seconds
from tfbert.parity._cost import Estimate, forward_flops, shuffled_real_share
from tfbert.parity._matmul import numpy_rate
from tfbert.parity._messages import ReferenceOutputs
from tfbert.parity._predictions import compare_predictions
from tfbert.parity._process import SideError, SideProcess
from tfbert.parity._results import (
    BaselineResult,
    BenchmarkResult,
    OurResult,
    Speed,
    Turn,
    TurnWithOutputs,
    WarmUp,
)
from tfbert.parity._sampling import real_share, sample_rows
from tfbert.parity._spec import RowBatches
from tfbert.parity._verdict import CONFIDENCE
from tfbert.parity._workload import Workload
from tfbert.parity._workspace import Workspace

_TEXTS_CHECKED = 32
_MOST_SECONDS_OF_A_FULL_WARM_UP = 30
# PyTorch gets what tfbert's allocator gives it: freed memory is kept for the next step.
_POOLED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 40)}


def run_speed(workspace: Workspace, baselines: list[Baseline], estimate: Estimate) -> Speed:
    job = workspace.job
    lengths = job.train.tokens.lengths
    head = workspace.write_head(job.config.seed)
    model = workspace.work / "model"
    checked_rows = sample_rows(lengths, _TEXTS_CHECKED)
    # The rate drifts, so it is taken several times, in every framework, and the best counts.
    matmul_rates = [estimate.matmul_rate]

    with stage("Speed", "choosing the batches"), workspace.start(TORCH_TUNED.name) as pytorch:
        workload = Workload(estimate, pytorch.ask("grouped_batches", RowBatches))
        reference = pytorch.ask("reference_outputs", ReferenceOutputs, head=head, rows=checked_rows)
        matmul_rates.append(pytorch.ask("matmul_rate", float))
        workspace.save_model(model, job.config.seed)

    results = {}
    # Both sides start with empty caches, so that start-up and compilation are a first run's.
    with workspace.start("tfbert", TFBERT_CACHE=str(workspace.work / "cold")) as ours:
        with stage("Speed", "starting and compiling tfbert"):
            settings = {"max_steps": job.steps}
            warm_up = ours.ask("start_training", WarmUp, settings=settings, rows=workload.rows)
            precision = job.config.precision
            ours.tell("start_predicting", model=str(model), precision=precision)
            rows = workload.predicted_rows + checked_rows
            first_turn = ours.ask("predict", TurnWithOutputs, rows=rows, with_outputs=True)
        for baseline in baselines:
            wanted = baseline.precision or job.config.precision
            if wanted != precision:
                precision = wanted
                ours.tell("start_predicting", model=str(model), precision=precision)
            benchmarks = _BaselineBenchmarks(workspace, workload, head, ours, baseline)
            results[baseline.name] = benchmarks.run()
            matmul_rates += benchmarks.matmul_rates
    remove(model)

    assert first_turn.logits is not None
    check = compare_predictions(first_turn.logits[-len(checked_rows) :], reference)
    return Speed(
        verdict=check.verdict,
        divergence=replace(check, precision=job.config.precision) if check.failed else None,
        check=check,
        rounds=estimate.pace.rounds,
        matmul_rate=max(matmul_rates),
        forward_flops_per_token=forward_flops(job),
        mean_length=float(lengths.mean()),
        timed_mean_length=float(lengths[workload.rows].mean()),
        tfbert=OurResult(**vars(warm_up), epoch_real_token_share=job.plan.real_token_share),
        baselines=results,
    )


class _BaselineBenchmarks:
    """The two benchmarks between tfbert and one baseline: in training, then in prediction."""

    def __init__(
        self,
        workspace: Workspace,
        workload: Workload,
        head: str,
        ours: SideProcess,
        baseline: Baseline,
    ) -> None:
        self._workspace = workspace
        self._job = workspace.job
        self._workload = workload
        self._head = head
        self._ours = ours
        self._baseline = baseline
        self._pace = workload.estimate.pace
        is_as_job = baseline.precision in (None, self._job.config.precision)
        # It grows, so that a failure keeps what was measured before it.
        self._result = BaselineResult(other_precision=None if is_as_job else baseline.precision)
        self.matmul_rates: list[float] = []

    def run(self) -> BaselineResult:
        """Return what was measured. Only a failure of tfbert's own process is raised."""
        name = self._baseline.name
        try:
            with self._start_baseline() as theirs:
                if self._baseline.trains:
                    _announce("trains", self._time_training(theirs), name)
                _announce("predicts", self._time_prediction(theirs), name)
                self.matmul_rates.append(self._ours.ask("matmul_rate", float))
                if self._baseline.is_tuned:
                    self.matmul_rates.append(theirs.ask("matmul_rate", float))
        except SideError as error:
            if error.name != name:
                raise
            warn(str(error))
            return replace(self._result, failed=error.reason)
        if self._job.config.device == "cpu":
            self.matmul_rates.append(numpy_rate())
        return self._result

    def _start_baseline(self) -> SideProcess:
        environment = {"TORCHINDUCTOR_CACHE_DIR": str(self._workspace.work / "inductor")}
        if self._baseline.is_tuned:
            environment |= _POOLED_MEMORY
        return self._workspace.start(self._baseline.name, **environment)

    def _record(self, **measured: Any) -> None:
        self._result = replace(self._result, **measured)

    def _time_training(self, theirs: SideProcess) -> BenchmarkResult:
        name = self._baseline.name
        rounds = self._workload.training_rounds(self._baseline)
        timed_batches = [batch for batches in rounds for batch in batches]
        warm_up_batches = self._warm_up_batches(timed_batches)
        self._record(epoch_real_token_share=self._epoch_real_token_share())
        with stage("Speed", f"starting and warming up {name}"):
            self._record(startup_seconds=theirs.ask("start_training", float, head=self._head))
            discarded = [theirs.ask("train", Turn, batches=warm_up_batches)]
        self._ours.tell("rewind")

        def our_turn(number: int) -> Turn:
            return self._ours.ask("train", Turn, steps=len(rounds[number]))

        def their_turn(number: int) -> Turn:
            batches = rounds[number]
            turn = _steady_turn(lambda: theirs.ask("train", Turn, batches=batches), discarded)
            tokens = self._job.plan.sizes.totals[np.concatenate(batches)].sum()
            return replace(turn, tokens=int(tokens))

        examples = sum(len(batch) for batch in timed_batches)
        result = benchmark(our_turn, their_turn, self._pace, f"training against {name}", examples)
        _, their_turns = result.turns
        compile_seconds = _extra_seconds(discarded, their_turns) if self._baseline.compiles else 0.0
        self._record(
            train=result,
            compile_seconds=compile_seconds,
            peak_memory_bytes=their_turns[-1].peak_memory_bytes,
        )
        return result

    def _epoch_real_token_share(self) -> float:
        if self._baseline.is_tuned:
            return real_share(self._workload.grouped_epoch, self._job.plan.sizes)
        return shuffled_real_share(self._job, self._baseline)

    def _warm_up_batches(self, timed_batches: RowBatches) -> RowBatches:
        batches = [timed_batches[0]]
        if self._baseline.is_tuned:
            # Trainer runs the largest batch first, which sets the peak of memory.
            batches.insert(0, self._workload.largest_batch())
        seconds = len(timed_batches) * self._workload.estimate.step(self._baseline)
        if seconds < _MOST_SECONDS_OF_A_FULL_WARM_UP:
            batches += timed_batches  # kernels may be tuned for each new shape
        return batches

    def _time_prediction(self, theirs: SideProcess) -> BenchmarkResult:
        name = self._baseline.name
        rows = self._workload.prediction_rows(self._baseline)
        tokens = int(self._job.train.tokens.lengths[rows].sum())
        with stage("Speed", f"warming up {name} for prediction"):
            theirs.tell("start_predicting", head=self._head)
            theirs.ask("predict", Turn, rows=rows)
            self._ours.ask("predict", Turn, rows=rows)

        def take_turn(process: SideProcess, kind: type[Turn]) -> Turn:
            turn = _steady_turn(lambda: process.ask("predict", kind, rows=rows), discarded=[])
            return replace(turn, tokens=tokens)

        result = benchmark(
            lambda _: take_turn(self._ours, TurnWithOutputs),
            lambda _: take_turn(theirs, Turn),
            self._pace,
            f"prediction against {name}",
            examples=len(rows) * self._pace.rounds,
        )
        self._record(predict=result)
        return result


def _announce(verb: str, result: BenchmarkResult, baseline: str) -> None:
    low, high = interval(result.ratio, result.round_ratios)
    say(
        "Speed",
        f"tfbert {verb} at {result.ratio:.2f}x the rate of {baseline} ({CONFIDENCE:.0%} interval "
        f"{low:.2f} to {high:.2f}, {len(result.round_ratios)} rounds)",
    )


def _steady_turn(take_turn: Callable[[], Turn], discarded: list[Turn]) -> Turn:
    """Take a turn. If it compiled something, add it to `discarded` and take it again."""
    turn = take_turn()
    if turn.compiled:
        discarded.append(turn)
        turn = take_turn()
    return turn


def _extra_seconds(discarded: list[Turn], steady: list[Turn]) -> float:
    """Return how much longer the discarded turns took than they would have at the steady rate."""
    seconds_per_token = total_seconds(steady) / computed_tokens(steady)
    expected = seconds_per_token * computed_tokens(discarded)
    return max(0.0, total_seconds(discarded) - expected)
