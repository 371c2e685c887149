"""What the check concludes: an exact export, a stated difference, or the cost of int8."""

from typing import Any

import numpy as np

from tfbert._base.console import say, warn
from tfbert._base.errors import TfbertError, clip
from tfbert._base.options import option
from tfbert._data.columns.examples import objects
from tfbert._families.architecture import Architecture
from tfbert.export import _check
from tfbert.export._expected import source_logits
from tfbert.export._formats.base import Format
from tfbert.export._probes import Probes
from tfbert.export._rows import Rows

_RUINED = 0.5  # int8's error, as a share of how the logits vary between texts
_WORDS = {"gelu": "exact GELU", "gelu_tanh": "tanh GELU"}


def compare(
    target: Format, outputs: _check.ExportResults, probes: Probes, rows: Rows | None, accepted: bool
) -> dict[str, Any]:
    """Return the check's report. `accepted` says whether the export may differ from its source."""
    source = target.source
    examples = probes.examples
    expected = source_logits(source, source.architecture, examples)
    found = outputs.logits()
    report: dict[str, Any] = {
        "texts": len(examples),
        "batch_sizes": outputs.batch_sizes,
        "lengths": [outputs.widths[0], outputs.widths[-1]],
    }
    if target.chosen.int8:
        _require_not_ruined(np.vstack(list(found)), np.vstack(list(expected)))
        return report | _change(target, found, expected, rows)

    alike = _check.tokenized_alike(source, outputs, examples)
    if not (alike.all() or target.has_own_tokenizer):
        raise _check.failed(target, f"it gives other ids for {_first(examples, ~alike)}")
    differences = _differences(target.architecture, source.architecture)
    promised = source_logits(source, target.architecture, examples) if differences else expected
    from_ids = outputs.logits("logits_from_ids") if "logits_from_ids" in outputs.results else found
    gaps = _check.gaps_between(from_ids, promised)
    gaps[alike] = np.maximum(gaps[alike], _check.gaps_between(found[alike], promised[alike]))
    report |= _check.require_close(target, gaps, examples)
    _check.require_decoded(target, outputs, probes)

    is_awkward = np.arange(len(examples)) < len(probes.awkward)
    odd = ~alike & is_awkward
    if odd.any():
        report["awkward_texts_split_otherwise"] = int(odd.sum())
        report["awkward_gap"] = float(np.abs(found - expected)[odd].max())
        warn(
            f"KerasHub's tokenizer splits {odd.sum()} of {is_awkward.sum()} awkward examples in "
            f"its own way, which moves logits by up to {report['awkward_gap']:.1e}. Check your own "
            f"texts with {option('data')}, or take ids from assets.extra/tokenizer.json."
        )
    odd = ~alike & ~is_awkward
    if odd.any():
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
        raise TfbertError(
            f"{words} Add {option('accept_differences', True)}, or use {option('format', 'keras')} "
            "or savedmodel."
        )
    warn(words)
    return report


def _require_not_ruined(found: np.ndarray, expected: np.ndarray) -> None:
    error = np.linalg.norm(found - expected)
    variation = np.linalg.norm(expected - expected.mean(axis=0))
    if not error <= _RUINED * variation:  # which a NaN fails too
        raise TfbertError(
            "int8 weights change this model's outputs nearly as much as the text does. Leave out "
            f"{option('int8', True)}."
        )


def _differences(exported: Architecture, source: Architecture) -> list[str]:
    """Describe the two values that a format may be unable to express."""
    differences = []
    its = exported.feed_forward.activation
    ours = source.feed_forward.activation
    if its != ours:
        differences.append(
            f"activation {_WORDS.get(its, its)} in place of {_WORDS.get(ours, ours)}"
        )
    if exported.norm != source.norm:
        differences.append(
            f"norm_epsilon {exported.norm.epsilon} in place of {source.norm.epsilon}"
        )
    return differences


def _change(
    target: Format, found: np.ndarray, expected: np.ndarray, rows: Rows | None
) -> dict[str, Any]:
    """Return how far results move. The user's rows are the last examples."""
    scores = target.source.task.scores
    change: dict[str, Any] = {"gap": float(_check.gaps_between(found, expected).max())}
    if rows:
        found = found[-len(rows.examples) :]
        expected = expected[-len(rows.examples) :]
        change["rows"] = len(rows.examples)
    change |= scores.logit_agreement(found, expected)
    if not rows or rows.targets is None:
        say(
            "Scores",
            f"there are no labelled rows; give some with {option('data')} to see how scores change",
        )
        return change
    if rows.words:
        found = _by_word(target, rows, found)
        expected = _by_word(target, rows, expected)
    before = scores.compute(expected, rows.targets)
    after = scores.compute(found, rows.targets)
    change["scores"] = {
        name: {"source": before[name], "export": after[name]} for name in scores.names()
    }
    return change


def _by_word(target: Format, rows: Rows, logits: np.ndarray) -> np.ndarray:
    """Return the logits of each word's first token. A word that is cut off gets the first tag."""
    fix = f"Give {option('data')} texts without tags"
    target.source.checkpoint.tokenizer.require_fast("words are found by their offsets", fix)
    found = []
    for example, spans, by_token in zip(rows.examples, rows.words, logits, strict=True):
        encoding = target.source.encode(example)
        firsts = [encoding.char_to_token(start) for start, _ in spans]
        cut_off = np.zeros_like(by_token[0])
        found.append(np.array([cut_off if first is None else by_token[first] for first in firsts]))
    return objects(found)


def _first(examples: list[tuple[str, ...]], chosen: np.ndarray) -> str:
    return repr(clip(" | ".join(examples[int(chosen.argmax())])))
