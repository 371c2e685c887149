import base64
from functools import partial

import numpy as np
import pytest
from scipy import stats

from tfbert import TfbertError
from tfbert._data.batching.plan import Sizes
from tfbert._reports.page import Code, Grid, Plot, Text, _svg, to_html, to_markdown
from tfbert.parity import _plots
from tfbert.parity._race import race
from tfbert.parity._sampling import in_batches, into_rounds, real_share, spread
from tfbert.parity._store import Store
from tfbert.parity._summary import break_even, summarize
from tfbert.parity._tolerances import judged, relative_error
from tfbert.parity._verdict import judge_scores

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
    result = judge_scores(ours, THEIRS, 0.01, sign)
    assert result["verdict"] == verdict
    expected = stats.ttest_rel(sign * ours, sign * THEIRS).confidence_interval()
    assert result["interval"] == pytest.approx(expected)


def test_the_seeds_it_asks_for_would_settle_it_and_no_fewer():
    needed = judge_scores(THEIRS + 0.02 * NOISE, THEIRS, 0.01, 1)["seeds_needed"]
    for seeds, verdict in ((needed, "match"), (needed - 1, "inconclusive")):
        gains = stats.zscore(np.arange(seeds), ddof=1) * np.std(0.02 * NOISE, ddof=1)
        assert judge_scores(gains, np.zeros(seeds), 0.01, 1)["verdict"] == verdict


@pytest.mark.parametrize("ours", [[0.9], [0.9, np.nan]])
def test_one_seed_or_an_undefined_score_is_no_match(ours):
    assert judge_scores(ours, [0.9] * len(ours), 0.01, 1)["verdict"] == "inconclusive"


def test_a_result_that_is_not_a_number_never_matches():
    error = relative_error(np.array([np.nan]), np.array([1.0]))
    assert judged("loss", ["loss"], [error], [1e-4])["verdict"] == "differs"
    assert judged("loss", ["loss"], [0.0], [np.inf])["verdict"] == "inconclusive"


@pytest.mark.parametrize("count", [10, 60])
@pytest.mark.parametrize("seed", range(5))
def test_the_timed_batches_are_a_fair_sample_of_an_epoch(seed, count):
    lengths = np.clip(np.random.default_rng(seed).lognormal(3.9, 0.9, 5000), 3, 256).astype(int)
    epoch = in_batches(np.argsort(lengths), 32)

    sample = spread(epoch, lengths, count)

    assert lengths[sample].mean() == pytest.approx(lengths.mean(), rel=0.03)
    shares = [real_share(batches, Sizes(lengths)) for batches in (sample, epoch)]
    assert shares[0] == pytest.approx(shares[1], abs=0.03)
    assert real_share([[0, 1]], Sizes(np.array([4, 4]), targets=np.array([1, 3]))) == 12 / 14
    assert sorted(batch for turn in into_rounds(sample, 5) for batch in turn) == sorted(sample)


def test_a_race_takes_turns_so_that_drift_cancels():
    order = []

    def runner(name, speed):
        def turn(number):
            order.append(name)
            return {"tokens": 100, "seconds": (1 + len(order) / 4) / speed}

        return turn

    assert race(runner("a", 3), runner("b", 2), 4, "")["ratio"] == pytest.approx(1.5)
    assert "".join(order) == "abbaabba"


def test_the_headline_is_against_the_fastest_rival_and_a_missing_stage_is_no_match():
    def rival(ratio):
        turns = [[{"tokens": 9, "computed_tokens": 9, "seconds": s}] for s in (1, ratio)]
        raced = {"ratio": ratio, "round_ratios": [ratio], "turns": turns, "examples": 1}
        return {"train": raced, "predict": raced, "startup_seconds": 1, "compile_seconds": 0}

    speed = {
        "verdict": "match",
        "rivals": {"slow": rival(8), "fast": rival(0.9), "broken": {"failed": "no memory"}},
        "tfbert": {"startup_seconds": 2, "compile_seconds": 20},
        "forward_flops_per_token": 1,
        "product_rate": 54,
    }
    about = {"job": {"real_tokens": 90, "steps": 10}}

    report = summarize(["speed", "accuracy"], {"speed": speed}, about)

    assert (report["verdict"], report["headline"]["train"]["rival"]) == ("inconclusive", "fast")
    found = report["contenders"]
    assert (found["slow"]["break_even_step"], found["fast"]["break_even_step"]) == (3, None)
    assert (found["tfbert"]["job_seconds"], found["tfbert"]["train_share_of_limit"]) == (32, 0.5)
    assert (found["broken"]["failed"], found["broken"]["train_ratio"]) == ("no memory", None)
    assert break_even(found["tfbert"], found["slow"] | {"compile_seconds": 99}) == 0


def test_a_log_axis_has_readable_numbers():
    stages = [{"stage": name, "error": 1e-7, "tolerance": 1e-2} for name in "abc"]
    plot = Plot("", partial(_plots.errors, [{"precision": "float32", "stages": stages}]))
    assert "1e\u221205" in base64.b64decode(_svg(plot)).decode()


def test_users_text_stays_text_in_a_page():
    text = "<script>x</script> | [a](b)"
    blocks = [Text(text), Grid([text], [[text]]), Code(text)]
    assert "<script" not in to_html(text, blocks)
    assert to_markdown(text, blocks).count(r"\<script\>x\</script\> \| \[a\](b)") == 4


def test_stages_stored_before_a_setting_existed_are_kept(tmp_path):
    Store(tmp_path, {"seed": 1}, overwrite=False).keep("numerics", lambda: {"verdict": "match"})
    job = {"seed": 1, "ragged": "mend", "class_weights": []}

    assert Store(tmp_path, job, overwrite=False).has("numerics")
    with pytest.raises(TfbertError, match="class_weights changed"):
        Store(tmp_path, job | {"class_weights": ["balanced"]}, overwrite=False)
