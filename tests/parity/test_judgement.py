import base64
import json
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from tfbert import TfbertError
from tfbert._data.batching.plan_base import Sizes
from tfbert._reports.page import Code, Grid, Plot, Text, _svg, to_html, to_markdown
from tfbert.parity._benchmark import Pace, benchmark, interval
from tfbert.parity._messages import ReferenceOutputs
from tfbert.parity._pages import plots
from tfbert.parity._pages.page import write_report
from tfbert.parity._predictions import compare_predictions
from tfbert.parity._report import About, Hardware, JobFacts, Report
from tfbert.parity._results import (
    Ablation,
    BaselineResult,
    BothSides,
    Failure,
    FineTune,
    NumericsPass,
    OurResult,
    Speed,
    StageResults,
    Turn,
)
from tfbert.parity._sampling import in_batches, into_rounds, real_share, sample_batches
from tfbert.parity._store import Store
from tfbert.parity._summary import Extrapolation, break_even, fastest_baseline
from tfbert.parity._tolerances import judge, relative_error
from tfbert.parity._verdict import judge_scores

ABOUT = About(
    date="2026-01-01",
    command="tfbert parity",
    job=JobFacts(task="classification", train_rows=10, eval_rows=0, steps=10, real_tokens=90),
    settings=dict.fromkeys(("model", "train", "batch_size", "max_length", "device", "precision")),
    hardware=Hardware(processor="", cpu_has_bfloat16=False, threads=1, memory_gib=1, system=""),
    versions={},
)
THEIRS = np.array([0.80, 0.85, 0.90, 0.82, 0.88])
NOISE = np.array([1, -1, 0.5, -0.5, 0])


@pytest.mark.parametrize(
    ("shift", "noise", "sign", "verdict"),
    [
        (0, 0.002, 1, "match"),
        (0.05, 0.02, 1, "match"),
        (-0.03, 0.002, 1, "differs"),
        (0.03, 0.002, -1, "differs"),
        (0, 0.02, 1, "inconclusive"),  # equal means prove nothing
        (-0.011, 0.004, 1, "inconclusive"),
    ],
)
def test_the_verdict_follows_the_paired_interval(shift, noise, sign, verdict):
    ours = THEIRS + shift + noise * NOISE
    result = judge_scores(ours, THEIRS, 0.01, higher_is_better=sign > 0)
    assert result.verdict == verdict
    expected = stats.ttest_rel(sign * ours, sign * THEIRS).confidence_interval()
    assert result.interval == pytest.approx(expected)


def test_the_seeds_it_asks_for_would_settle_it_and_no_fewer():
    needed = judge_scores(THEIRS + 0.02 * NOISE, THEIRS, 0.01, higher_is_better=True).seeds_needed
    for seeds, verdict in ((needed, "match"), (needed - 1, "inconclusive")):
        gains = stats.zscore(np.arange(seeds), ddof=1) * np.std(0.02 * NOISE, ddof=1)
        assert judge_scores(gains, np.zeros(seeds), 0.01, higher_is_better=True).verdict == verdict


@pytest.mark.parametrize("ours", [[0.9], [0.9, np.nan]])
def test_one_seed_or_an_undefined_score_is_no_match(ours):
    assert (
        judge_scores(ours, [0.9] * len(ours), 0.01, higher_is_better=True).verdict == "inconclusive"
    )


def test_a_result_that_is_not_a_number_never_matches():
    error = relative_error(np.array([np.nan]), np.array([1.0]))
    assert judge("loss", ["loss"], [error], [1e-4]).verdict == "differs"
    assert judge("loss", ["loss"], [0.0], [np.inf]).verdict == "inconclusive"


@pytest.mark.parametrize("count", [10, 60])
@pytest.mark.parametrize("seed", range(5))
def test_the_timed_batches_are_a_fair_sample_of_an_epoch(seed, count):
    lengths = np.clip(np.random.default_rng(seed).lognormal(3.9, 0.9, 5000), 3, 256).astype(int)
    epoch = in_batches(np.argsort(lengths), 32)

    sample = sample_batches(epoch, lengths, count)

    assert lengths[sample].mean() == pytest.approx(lengths.mean(), rel=0.03)
    shares = [real_share(batches, Sizes(lengths)) for batches in (sample, epoch)]
    assert shares[0] == pytest.approx(shares[1], abs=0.03)
    assert real_share([[0, 1]], Sizes(np.array([4, 4]), targets=np.array([1, 3]))) == 12 / 14
    assert sorted(batch for turn in into_rounds(sample, 5) for batch in turn) == sorted(sample)


def test_a_benchmark_takes_turns_so_that_drift_cancels():
    order = []

    def runner(name, speed):
        def turn(number):
            order.append(name)
            return Turn(tokens=100, seconds=(1 + len(order) / 4) / speed)

        return turn

    assert benchmark(runner("a", 3), runner("b", 2), Pace(4, 1, 0), "").ratio == pytest.approx(1.5)
    assert "".join(order) == "abbaabba"


def noisy_turns(seed, noise):
    rng = np.random.default_rng(seed)
    return lambda _: Turn(tokens=100, seconds=float(np.exp(rng.normal(0, noise))))


def test_a_benchmark_continues_in_whole_series_until_its_ratio_is_known_within_five_percent():
    steady = benchmark(
        noisy_turns(0, 0.001), noisy_turns(1, 0.001), Pace(5, 1, 1000), "", examples=7
    )
    noisy = benchmark(noisy_turns(0, 0.1), noisy_turns(1, 0.1), Pace(5, 1, 1000), "", examples=7)

    assert len(steady.round_ratios) == 5
    rounds = len(noisy.round_ratios)
    assert rounds > 10
    assert rounds % 5 == 0
    assert noisy.examples == 7 * rounds // 5
    assert interval(noisy.ratio, noisy.round_ratios)[1] <= 1.05 * noisy.ratio


def test_the_time_limit_ends_a_benchmark_that_is_not_settled():
    result = benchmark(noisy_turns(0, 0.3), noisy_turns(1, 0.3), Pace(5, 1, 15), "")

    assert len(result.round_ratios) == 10
    assert interval(result.ratio, result.round_ratios)[1] > 1.05 * result.ratio


def test_the_interval_holds_the_true_ratio_in_95_benchmarks_of_100():
    benchmarks = [
        benchmark(noisy_turns(2 * seed, 0.1), noisy_turns(2 * seed + 1, 0.1), Pace(5, 1, 0), "")
        for seed in range(400)
    ]
    intervals = [interval(each.ratio, each.round_ratios) for each in benchmarks]

    assert 0.92 < np.mean([low < 1 < high for low, high in intervals]) < 0.98


def test_a_benchmark_at_another_precision_stays_out_of_the_headline():
    baselines = {
        "torch-tuned": baseline_at(2),
        "onnxruntime-int8": replace(baseline_at(0.5), train=None, other_precision="int8"),
    }

    assert fastest_baseline(SimpleNamespace(baselines=baselines), "predict") == "torch-tuned"


def baseline_at(ratio):
    """A baseline that takes `ratio` seconds for the nine tokens that tfbert gets through in one."""
    ours = Turn(seconds=1, tokens=9, computed_tokens=9)
    theirs = replace(ours, seconds=ratio)
    timed = benchmark(lambda _: ours, lambda _: theirs, Pace(2, 1), "", examples=1)
    return BaselineResult(train=timed, predict=timed, startup_seconds=1, compile_seconds=0)


def test_the_headline_is_against_the_fastest_baseline_and_a_missing_stage_is_no_match():
    baselines = {
        "slow": baseline_at(8),
        "fast": baseline_at(0.9),
        "broken": BaselineResult(failed="no memory"),
    }
    ours = OurResult(
        startup_seconds=2,
        compile_seconds=20,
        step_seconds=1,
        peak_memory_bytes=1,
        epoch_real_token_share=1,
    )
    speed = Speed(
        verdict="match",
        divergence=None,
        check=judge("predictions", ["logits"], [0.0], [1e-4]),
        rounds=1,
        matmul_rate=54,
        forward_flops_per_token=1,
        mean_length=9,
        timed_mean_length=9,
        tfbert=ours,
        baselines=baselines,
    )

    report = json.loads(Report(ABOUT, StageResults(speed=speed), unfinished=["accuracy"]).to_json())

    assert (report["verdict"], report["headline"]["train"]["rival"]) == ("inconclusive", "fast")
    found = report["contenders"]
    assert (found["slow"]["break_even_step"], found["fast"]["break_even_step"]) == (3, None)
    assert (found["tfbert"]["job_seconds"], found["tfbert"]["train_share_of_limit"]) == (32, 0.5)
    assert (found["broken"]["failed"], found["broken"]["train_ratio"]) == ("no memory", None)
    assert break_even(Extrapolation(22, 1, steps=10), Extrapolation(100, 8, steps=10)) == 0


def test_a_failed_stage_is_no_match_and_its_reason_is_in_the_report(tmp_path):
    report = Report(ABOUT, StageResults(numerics=Failure("torch-tuned failed: no memory")), [])

    write_report(report, tmp_path)

    assert Report.read(tmp_path / "report.json") == report
    reason = "Inconclusive: in the numerics stage torch-tuned failed: no memory."
    assert reason in (tmp_path / "report.md").read_text()


def test_generated_texts_are_compared_up_to_their_first_difference():
    theirs = ["a b c d", "a b c d"]

    found = compare_predictions(["a b c d", "a x c d"], ReferenceOutputs(theirs, reduced=None))

    assert (found.error, found.verdict) == (1 / 7, "differs")
    assert compare_predictions(theirs, ReferenceOutputs(theirs, reduced=None)).verdict == "match"


def test_a_log_axis_has_readable_numbers():
    comparisons = [judge(name, [name], [1e-7], [1e-2]) for name in "abc"]
    only_pass = NumericsPass(precision="float32", stages=comparisons, losses=BothSides([], []))
    plot = Plot("", partial(plots.errors, [only_pass]))
    assert "1e\u221205" in base64.b64decode(_svg(plot)).decode()


def test_users_text_stays_text_in_a_page():
    text = "<script>x</script> | [a](b)"
    blocks = [Text(text), Grid([text], [[text]]), Code(text)]
    assert "<script" not in to_html(text, blocks)
    assert to_markdown(text, blocks).count(r"\<script\>x\</script\> \| \[a\](b)") == 4


def test_stages_stored_before_a_setting_existed_are_kept(tmp_path):
    Store(tmp_path, {"seed": 1}, overwrite=False).get_or_measure(
        "ladder", Ablation, lambda: Ablation([])
    )
    job = {"seed": 1, "ragged": "mend", "class_weights": []}

    assert Store(tmp_path, job, overwrite=False).has("ladder")
    with pytest.raises(TfbertError, match="class_weights changed"):
        Store(tmp_path, job | {"class_weights": ["balanced"]}, overwrite=False)


def test_a_stored_fine_tune_keeps_its_notes_and_its_undefined_scores(tmp_path):
    notes = {"outputs_at_limit": 2, "thresholds": "tuned", "roc_auc_leaves_out": ["rare"]}
    run = FineTune(scores={"roc_auc": np.nan} | notes, losses=[(1, np.inf)])

    kept = Store(tmp_path, {}, overwrite=False).get_or_measure("run", FineTune, lambda: run)

    stored = json.loads((tmp_path / "stages" / "run.json").read_text())["result"]
    assert stored == {"scores": {"roc_auc": None} | notes, "losses": [[1, None]]}
    assert np.isnan(kept.score("roc_auc"))
    assert type(kept.scores["outputs_at_limit"]) is int


def test_a_stored_result_of_the_wrong_shape_is_named(tmp_path):
    store = Store(tmp_path, {}, overwrite=False)
    store.get_or_measure("ladder", list[int], lambda: [1])

    with pytest.raises(TfbertError, match=r"ladder\.json is damaged"):
        store.get_or_measure("ladder", Ablation, lambda: Ablation([]))
