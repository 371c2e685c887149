"""A preview as lines for the terminal, each a topic and a text."""

from collections.abc import Iterator
from typing import Any

from tfbert._base.errors import clip, listing

_MOST_LABELS = 50
_BAR = 24
_TEXT = 64


def preview_lines(found: dict[str, Any]) -> Iterator[tuple[str, str]]:
    yield "Columns", listing((name or "(no name)" for name in found["columns"]), most=20)
    skipped = [f"{s['count']:,} with {s['reason']}: {s['where']}" for s in found["skipped_rows"]]
    yield from _under("Skipped", skipped or ["none"])
    yield from _under("First rows", [_example(example) for example in found["examples"]])
    if found["labels"]:
        yield from _under("Labels", _label_bars(found["labels"], found["labelled"]))
    if "values" in found:
        summary = "from {min:g} to {max:g}, with a mean of {mean:.4g}".format(**found["values"])
        yield "Values", summary
    if "tokens" in found:
        tokens = found["tokens"]
        bins = {f"up to {part['up_to']}": part["rows"] for part in tokens["histogram"]}
        mean = f"{tokens['mean_length']:.0f} tokens on average"
        yield from _under("Lengths", [mean, *_bars(bins, sum(bins.values()))])
        cut = f"{tokens['truncated']:,} of {sum(bins.values()):,} texts"
        yield "Truncated", f"{cut}, at {tokens['max_length']} tokens"
        shares = ", ".join(f"{share:.0%} with {name}" for name, share in tokens["padding"].items())
        yield "Padding", f"{shares} (--batching, at batch {tokens['batch_size']})"


def _label_bars(counts: dict[str, int], total: int) -> list[str]:
    commonest = dict(sorted(counts.items(), key=lambda item: -item[1])[:_MOST_LABELS])
    lines = _bars(commonest, total)
    if len(counts) > len(commonest):
        lines.append(f"and {len(counts) - len(commonest):,} rarer ones")
    return lines


def _under(topic: str, lines: list[str]) -> Iterator[tuple[str, str]]:
    return (("" if number else topic, line) for number, line in enumerate(lines))


def _example(example: dict[str, Any]) -> str:
    texts = [example[name] for name in ("text", "text_pair", "negative") if name in example]
    shown = " + ".join(clip(repr(text), _TEXT // len(texts)) for text in texts)
    label = example["label"]
    if label is None:
        return shown
    return f"{shown}  ->  {listing(label if isinstance(label, list) else [label]) or '(none)'}"


def _bars(counts: dict[str, int], rows: int) -> list[str]:
    names = [clip(" ".join(name.split()), 30) for name in counts]
    name_width = max(map(len, names))
    most = max(1, *counts.values())
    count_width = len(f"{most:,}")
    lines = []
    for name, count in zip(names, counts.values(), strict=True):
        bar = "█" * round(_BAR * count / most)
        lines.append(f"{name:<{name_width}}  {count:>{count_width},}  {count / rows:6.1%}  {bar}")
    return lines
