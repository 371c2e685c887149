"""The report in words, tables and plots, made from report.json alone."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from tfbert._base.console import duration
from tfbert._reports.page import Block, Code, Grid, Heading, Plot, Text
from tfbert.parity import _plots
from tfbert.parity._tolerances import STRAY_FACTOR
from tfbert.parity._verdict import CONFIDENCE

Report = dict[str, Any]

_SET_UPS = {
    "torch-posted": "float32, padded to max_length",
    "torch-default": "float32, padded to each batch's longest, fused AdamW",
    "torch-tuned": "our precision, SDPA, fused AdamW, batches grouped or sorted by length",
    "torch-compiled": "torch-tuned under torch.compile",
    "keras-stock": "KerasHub's classifier under fit, at our precision, padded to max_length",
}


def headline(report: Report) -> str:
    stages = report["stages"]
    if found := report["divergence"]:
        why = (
            f"the first stage to diverge is {found['stage']}, in {found['precision']}, and the "
            f"worst in it is {found['worst']} (error {_small(found['error'])}, tolerance "
            f"{_small(found['tolerance'])})"
        )
    elif report["verdict"] == "match":
        kinds = {"numerics": "numbers", "speed": "predictions", "accuracy": "accuracy"}
        *others, last = (words for name, words in kinds.items() if name in stages)
        why = f"tfbert has PyTorch's {', '.join(others)}{' and ' * bool(others)}{last}"
    else:
        reasons = [f"the {name} stage has not finished" for name in report["unfinished"]]
        reasons += [
            f"in the {name} stage {s['failed']}" for name, s in stages.items() if "failed" in s
        ]
        if stages.get("accuracy", {}).get("verdict", "match") != "match":
            reasons.append(_accuracy_words(stages["accuracy"]))
        passes = stages.get("numerics", {}).get("passes", ())
        if any("pytorch_noise" in stage for each in passes for stage in each["stages"]):
            reasons.append("some gaps are over their tolerances, but within PyTorch's own rounding")
        why = (
            "; ".join(reasons)
            or "PyTorch's own reduced precision overflowed, so there is no yardstick"
        )
    speeds = [
        f"{verb} at {_ratio(best['ratio'], best['range'])} the rate of {best['rival']}"
        for verb, best in zip(("trains", "predicts"), report["headline"].values(), strict=True)
        if best
    ]
    pace = f" Against the fastest of the others, it {' and '.join(speeds)}." if speeds else ""
    return f"{report['verdict'].capitalize()}: {why}.{pace}"


def page(report: Report) -> list[Block]:
    job, settings = report["job"], report["settings"]
    blocks: list[Block] = [
        Text(headline(report), lead=True),
        Text(
            f"{settings['model']} on {settings['train']}: {job['task']}, {job['train_rows']:,} "
            f"rows, {job['steps']:,} steps of {settings['batch_size']}, up to "
            f"{settings['max_length']} tokens. {settings['device'].upper()} "
            f"({report['hardware']['processor']}), {settings['precision']}."
        ),
    ]
    sections = {"numerics": _numerics, "speed": _speed, "ladder": _ladder, "accuracy": _accuracy}
    for name, result in report["stages"].items():
        blocks.append(Heading(name.capitalize()))
        blocks += (
            [Text(f"Not measured: {result['failed']}.")]
            if "failed" in result
            else sections[name](report, result)
        )
    facts = {"Hardware": report["hardware"], "Versions": report["versions"], "Settings": settings}
    return [
        *blocks,
        Heading("To repeat this"),
        Text(
            f"Measured on {report['date']}. Give another --out, or add --overwrite, to measure "
            "afresh."
        ),
        Code(report["command"]),
        *(Text(f"{title}: {_pairs(values)}.") for title, values in facts.items()),
    ]


def _numerics(report: Report, result: Report) -> Iterator[Block]:
    yield Text(
        "Both sides start from equal weights and see equal batches; PyTorch's are padded. An "
        "error is the norm of the difference over the norm of PyTorch's float32 value. Float32 "
        f"has fixed tolerances. Reduced precision may add {STRAY_FACTOR:g} times the error of "
        "PyTorch's own. The last layer is compared at the first tokens, which are all that the "
        "head reads. Key biases are left out: their true gradient is zero. This stage sets "
        f"{_pairs(result['settings'])}."
    )
    yield Plot("Error by stage", partial(_plots.errors, result["passes"]))
    for each in result["passes"]:
        rows = [
            [
                s["stage"],
                s["verdict"],
                f"{s['compared']:,}",
                s["worst"],
                _small(s["error"]),
                _small(s["tolerance"]),
            ]
            for s in each["stages"]
        ]
        yield Grid(
            [f"Stage, {each['precision']}", "Result", "Compared", "Worst", "Error", "Tolerance"],
            rows,
        )
        if noisy := [stage for stage in each["stages"] if "pytorch_noise" in stage]:
            moves = ", ".join(f"{s['stage']} {_small(s['pytorch_noise'])}" for s in noisy)
            yield Text(
                "Float32 cannot settle the inconclusive stages on this model. With the last bit "
                f"of its weights changed, PyTorch differs from itself by: {moves}."
            )
    last = result["passes"][-1]
    yield Plot(
        f"Loss without dropout, {last['precision']}", partial(_plots.losses, last["losses"]), 2.6
    )


def _speed(report: Report, result: Report) -> Iterator[Block]:
    contenders, check = report["contenders"], result["check"]
    raced = {
        name: entry
        for name, entry in contenders.items()
        if name == "tfbert" or name in result["rivals"]
    }
    yield Text(
        f"tfbert raced each rival for {result['rounds']} rounds, taking turns, after a warm-up, "
        "with the same examples, batch size and threads. A ratio is tfbert's rate over the "
        "rival's within their race, with the lowest and highest round in brackets; trust it over "
        "the rates, which drift. tfbert's rates are from its race with the fastest rival. Only "
        f"real tokens count. The timed texts have {result['timed_mean_length']:.1f} tokens on "
        f"average, and all texts {result['mean_length']:.1f}. The timed prediction code's logits "
        f"have an error of {_small(check['error'])} against PyTorch's (tolerance "
        f"{_small(check['tolerance'])})."
    )
    yield Grid(["Rival", "Set-up"], [[name, _SET_UPS[name]] for name in result["rivals"]])
    for work, title in (("train", "Training"), ("predict", "Prediction")):
        yield Grid(
            [title, "Tokens/s", "Examples/s", "tfbert's ratio"],
            [_rate_row(*item, work) for item in raced.items()],
        )
        if share := contenders["tfbert"].get(f"{work}_share_of_limit"):
            yield Plot(title, partial(_plots.throughput, contenders, work), 1.0 + 0.3 * len(raced))
            yield Text(
                f"tfbert reaches {share:.0%} of the limit that this machine's best matrix product "
                f"({result['product_rate'] / 1e9:,.0f} GFLOP/s) sets for a plain encoder with no "
                "padding."
            )
    if not report["headline"]["train"]:
        return
    yield Text(
        "Start-up and compilation are a first run's, with empty caches. The whole job is "
        "projected: those two, plus every training step at the raced ratio, without evaluation. "
        "From the break-even step on, tfbert is ahead. Memory is the process's peak in training."
    )
    header = [
        "Contender",
        "Start-up",
        "Compiling",
        "Whole job",
        "Break-even step",
        "Peak memory",
        "Real tokens: timed, epoch",
    ]
    yield Grid(
        header, [_cost_row(name, entry) for name, entry in raced.items() if "job_seconds" in entry]
    )
    yield Plot("Time against steps", partial(_plots.time_against_steps, report))


def _rate_row(name: str, entry: Report, work: str) -> list[str]:
    if not entry[f"{work}_tokens_per_second"]:
        return [
            name,
            "",
            "",
            f"failed: {entry['failed']}" if "failed" in entry else "no race finished",
        ]
    ratio = _ratio(entry[f"{work}_ratio"], entry[f"{work}_ratio_range"]) if name != "tfbert" else ""
    return [
        name,
        f"{entry[f'{work}_tokens_per_second']:,.0f}",
        f"{entry[f'{work}_examples_per_second']:,.1f}",
        ratio,
    ]


def _cost_row(name: str, entry: Report) -> list[str]:
    even = entry.get("break_even_step", "")
    return [
        name,
        *(duration(entry[key]) for key in ("startup_seconds", "compile_seconds", "job_seconds")),
        "never" if even is None else str(even),
        f"{entry['peak_memory_bytes'] / 2**30:.1f} GiB",
        f"{entry['timed_real_token_share']:.0%}, {entry['epoch_real_token_share']:.0%}",
    ]


def _ladder(report: Report, result: Report) -> Iterator[Block]:
    yield Text(
        "tfbert's own training step, with one change at a time. Each rung raced the one before it. "
        "A rate is the computed tokens per second, times the share of real tokens in that "
        "batching's epoch."
    )
    rows = []
    for rung in result["rungs"]:
        gain = _ratio(rung["gain"], rung["round_gains"]) if "gain" in rung else ""
        note = next((f"{key}: {rung[key]}" for key in ("failed", "skipped") if key in rung), "")
        rows.append(
            [
                rung["name"],
                f"{rung['tokens_per_second']:,.0f}" if "tokens_per_second" in rung else "",
                gain or note,
            ]
        )
    yield Grid(["Rung", "Tokens/s", "Gain"], rows)
    if any("gain" in rung for rung in result["rungs"]):
        yield Plot("The ladder", partial(_plots.ladder, result["rungs"]), 2.8)


def _accuracy(report: Report, result: Report) -> Iterator[Block]:
    words = _accuracy_words(result)
    yield Text(
        f"{result['verdict'].capitalize()}: {words}. For each seed both sides have the same new "
        "head and batches, and their own dropout. They are scored on "
        f"{report['job']['eval_rows']:,} rows."
    )
    rows = [
        [seed, *("undefined" if score is None else f"{score:.4f}" for score in pair)]
        for seed, *pair in zip(
            result["seeds"], result["scores"]["tfbert"], result["scores"]["pytorch"], strict=True
        )
    ]
    yield Grid(["Seed", "tfbert", "PyTorch"], rows)
    yield Plot("Scores by seed", partial(_plots.scores, result), 2.6)
    yield Plot(
        f"Training loss, seed {result['seeds'][0]}", partial(_plots.losses, result["losses"]), 2.6
    )


def _accuracy_words(result: Report) -> str:
    metric, seeds = result["metric"], len(result["seeds"])
    if result["difference"] is None:
        return f"{metric} is undefined for some seeds"
    direction = "worse" if result["difference"] < 0 else "better"
    gap = f"tfbert's {metric} is {abs(result['difference']):.4f} {direction}"
    if result["interval"] is None:
        return f"{gap}, but one seed gives no interval; use --seeds 2 at the least, and better 5"
    low, high = result["interval"]
    words = (
        f"{gap} over {seeds} seeds ({CONFIDENCE:.0%} interval {low:+.4f} to {high:+.4f}), which "
    )
    margin = f"being worse by more than {result['margin']:.3g}"
    if result["verdict"] != "inconclusive":
        return words + ("rules out " if result["verdict"] == "match" else "shows it ") + margin
    needed = (
        f"about {result['seeds_needed']} seeds would"
        if result["seeds_needed"]
        else "not even 1,000 seeds would"
    )
    return f"{words}neither shows nor rules out {margin}; {needed} settle it"


def _ratio(ratio: float, rounds: list[float]) -> str:
    return f"{ratio:.2f}x ({min(rounds):.2f} to {max(rounds):.2f})"


def _small(value: float | None) -> str:
    return "not finite" if value is None else f"{value:.1e}" if value else "0"


def _pairs(values: dict[str, Any]) -> str:
    shown = {k: " + ".join(v) if isinstance(v, list | tuple) else v for k, v in values.items()}
    return ", ".join(f"{name} {value}" for name, value in shown.items() if value not in (None, ""))
