"""What the check concludes: an exact export, a stated difference, or the cost of int8."""

from typing import Any

import numpy as np

from tfbert._base.console import say, warn
from tfbert._base.errors import TfbertError, clip
from tfbert._data.columns.examples import objects
from tfbert.export import _check
from tfbert.export._expected import source_logits
from tfbert.export._formats.base import Format
from tfbert.export._probes import Probes
from tfbert.export._rows import Rows

_RUINED = 0.5  # int8's error, as a share of how the logits vary between texts
_WORDS = {"gelu": "exact GELU", "gelu_tanh": "tanh GELU"}


def compare(
    target: Format, answers: _check.Answers, probes: Probes, rows: Rows | None, accepted: bool
) -> dict[str, Any]:
    source, examples = target.source, probes.examples
    expected = source_logits(source, source.settings, examples)
    found = answers.logits()
    report: dict[str, Any] = {
        "texts": len(examples),
        "batch_sizes": answers.batch_sizes,
        "lengths": [answers.widths[0], answers.widths[-1]],
    }
    if target.chosen.int8:
        ours, theirs = np.vstack(list(expected)), np.vstack(list(found))
        if not np.linalg.norm(theirs - ours) <= _RUINED * np.linalg.norm(ours - ours.mean(axis=0)):
            raise TfbertError(
                "int8 weights change this model's outputs nearly as much as the text does. "
                "Leave out --int8."
            )
        return report | _change(target, found, expected, rows)

    alike = _check.tokenized_alike(source, answers, examples)
    if not (alike.all() or target.has_own_tokenizer):
        raise _check.failed(target, f"it gives other ids for {_first(examples, ~alike)}")
    differences = [
        f"{name} {_WORDS.get(its, its)} in place of {_WORDS.get(ours, ours)}"
        for name, ours in vars(source.settings).items()
        if (its := getattr(target.settings, name)) != ours
    ]
    promised = source_logits(source, target.settings, examples) if differences else expected
    from_ids = answers.logits("logits_from_ids") if "logits_from_ids" in answers.results else found
    gaps = _check.gaps_between(from_ids, promised)
    gaps[alike] = np.maximum(gaps[alike], _check.gaps_between(found[alike], promised[alike]))
    report |= _check.require_close(target, gaps, examples)
    _check.require_decoded(target, answers)

    is_awkward = np.arange(len(examples)) < len(probes.awkward)
    if (odd := ~alike & is_awkward).any():
        report["awkward_texts_split_otherwise"] = int(odd.sum())
        report["awkward_gap"] = float(np.abs(found - expected)[odd].max())
        warn(
            f"KerasHub's tokenizer splits {odd.sum()} of {is_awkward.sum()} awkward examples in "
            f"its own way, which moves logits by up to {report['awkward_gap']:.1e}. "
            "Check your own texts with --data, or take ids from assets.extra/tokenizer.json."
        )
    if (odd := ~alike & ~is_awkward).any():
        differences.append(
            f"a tokenizer that splits {odd.sum():,} of {(~is_awkward).sum():,} ordinary examples "
            f"otherwise, such as {_first(examples, odd)}"
        )
    if not differences:
        return report
    report |= _change(target, found[~is_awkward], expected[~is_awkward], rows)
    report["differences"] = differences
    words = (
        f"{target.name} cannot express this model exactly: it has {', and '.join(differences)}. "
        f"On ordinary texts, logits move by up to {report['gap']:.1e}"
    )
    words += f", and {report['agreement']:.1%} of results agree." if "agreement" in report else "."
    if not accepted:
        raise TfbertError(f"{words} Add --accept-differences, or use --format keras or savedmodel.")
    warn(words)
    return report


def _change(
    target: Format, found: np.ndarray, expected: np.ndarray, rows: Rows | None
) -> dict[str, Any]:
    """How far results move. The labelled rows are the last ones."""
    task = target.source.task
    change: dict[str, Any] = {"gap": float(_check.gaps_between(found, expected).max())}
    if rows:
        found, expected = found[-len(rows.examples) :], expected[-len(rows.examples) :]
        change["rows"] = len(rows.examples)
    if task.head == "token":
        ours, theirs = (np.vstack(list(logits)).argmax(axis=1) for logits in (expected, found))
        change["agreement"] = float(np.mean(ours == theirs))
        if rows and rows.words:
            found, expected = (_by_word(target, rows, logits) for logits in (found, expected))
    if rows and rows.targets is not None:
        before, after = (task.scores(logits, rows.targets) for logits in (expected, found))
        change["scores"] = {m: {"source": before[m], "export": after[m]} for m in task.metrics}
    else:
        say("Scores", "there are no labelled rows; give some with --data to see how scores change")
    if "agreement" in change:
        return change
    pairs = list(zip(task.records(found), task.records(expected), strict=True))
    if field := next((name for name in ("label", "labels") if name in pairs[0][0]), None):
        change["agreement"] = float(np.mean([a[field] == b[field] for a, b in pairs]))
    else:
        change["correlation"] = task.scores(found, expected)["pearson"]
    return change


def _by_word(target: Format, rows: Rows, logits: np.ndarray) -> np.ndarray:
    """From each token's logits. A word that the export cuts off gets the first tag."""
    found = []
    for example, spans, own in zip(rows.examples, rows.words, logits, strict=True):
        encoding, own = target.source.encode(example), np.vstack([own, 0 * own[0]])
        firsts = (encoding.char_to_token(start) for start, _ in spans)
        found.append(own[[-1 if first is None else first for first in firsts]])
    return objects(found)


def _first(examples: list[tuple[str, ...]], chosen: np.ndarray) -> str:
    return repr(clip(" | ".join(examples[int(chosen.argmax())])))
