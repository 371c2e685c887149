"""Run an export in a fresh process, and compare it with its source."""

import json
import tempfile
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tfbert._base.console import warn
from tfbert._base.errors import CheckFailed, clip
from tfbert._base.options import option
from tfbert._base.processes import run_script
from tfbert._data.columns.examples import objects
from tfbert._families.heads import Axis
from tfbert.export._expected import source_logits, source_records, source_texts
from tfbert.export._formats.base import FIELDS, Format
from tfbert.export._probes import GENERATION_SOURCES, Example, Probes, batches_of
from tfbert.export._source import Source

TOLERANCE = 1e-4
_NUDGES = 3
_TIMES_THE_NOISE = 10


@dataclass(frozen=True)
class ExportResults:
    """What the export gave, with a row for each example."""

    results: dict[str, list[Any]]
    batch_sizes: list[int]
    widths: list[int]
    generated: list[str]  # by a decoder, from GENERATION_SOURCES

    def logits(self, name: str = "logits") -> np.ndarray:
        rows = [np.array(row, np.float64) for row in self.results[name]]
        return objects(rows) if rows[0].ndim > 1 else np.array(rows)


def gaps_between(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """Return each example's largest absolute difference."""
    return np.array([np.abs(a - b).max() for a, b in zip(ours, theirs, strict=True)])


def run_export(target: Format, path: Path, examples: list[Example]) -> ExportResults:
    """Run the export at `path` on `examples`, by the lines that the user is shown."""
    source = target.source
    recipe = target.recipe(path.absolute())
    lengths = [len(source.encode(example)) for example in examples]
    batches = batches_of(lengths)
    # Generating a whole output for every text would take minutes, and the logits say more.
    code = {"run": "" if source.generates else recipe.run, "collect": recipe.collect}
    calls = [_batch(source, [examples[i] for i in batch]) | code for batch in batches]
    if source.generates:
        code = {"run": recipe.run, "collect": 'results["generated"] = outputs'}
        calls.append(_batch(source, GENERATION_SOURCES) | code)
    request = {"load": recipe.load, "labels": source.task.labels.names, "batches": calls}
    answers = json.loads(_in_a_fresh_process(target, json.dumps(request)))
    generated = answers.pop()["generated"] if source.generates else []
    results: dict[str, list[Any]] = defaultdict(lambda: [None] * len(examples))
    for batch, answer in zip(batches, answers, strict=True):
        for name, rows in answer.items():
            for number, row in zip(batch, rows, strict=True):
                is_padded = source.axis is Axis.TOKEN and name != "served"
                results[name][number] = row[: lengths[number]] if is_padded else row
    widths = sorted({max(lengths[i] for i in batch) for batch in batches})
    return ExportResults(dict(results), sorted(set(map(len, batches))), widths, generated)


def _in_a_fresh_process(target: Format, request: str) -> str:
    return fresh_answer(request, target.python, partial(failed, target))


def fresh_answer(request: str, python: str, failure: Callable[[str], CheckFailed]) -> str:
    """Return what `_check_worker.py` answers, in a process of that interpreter."""
    with tempfile.TemporaryDirectory() as folder:
        script = Path(__file__).with_name("_check_worker.py")
        answer = Path(folder, "answer.json")
        # A GPU may round float32 matrix multiplications.
        environment = {"CUDA_VISIBLE_DEVICES": "", "HF_HUB_OFFLINE": "1"}
        child = run_script(script, answer, stdin=request, environment=environment, python=python)
        if child.returncode:
            reason = " ".join(child.stderr.split())[-300:] or f"status {child.returncode}"
            raise failure(f"it did not run in a fresh process (... {reason})")
        return answer.read_text()


def _batch(source: Source, examples: list[Example]) -> dict[str, Any]:
    texts = [row if source.pairs else row[0] for row in map(source.prefixed, examples)]
    rows = source.tokenizer.encode_batch(texts)
    names = FIELDS.keys() & source.inputs
    inputs = {name: [getattr(row, FIELDS[name]) for row in rows] for name in names}
    if source.shown_target:
        inputs["decoder_token_ids"] = [source.shown_target] * len(rows)
    return {"examples": examples, "inputs": inputs}


def require_close(target: Format, gaps: np.ndarray, examples: list[Example]) -> dict[str, Any]:
    """Raise if an example's gap is over the tolerance, and rounding noise cannot explain it."""
    over = np.flatnonzero(~(gaps <= TOLERANCE))
    if not over.size:
        return {"gap": float(gaps.max())}
    chosen = [examples[number] for number in over]
    plain, *nudged = (
        source_logits(target.source, target.architecture, chosen, seed)
        for seed in (None, *range(_NUDGES))
    )
    noise = np.max([gaps_between(plain, other) for other in nudged], axis=0)
    if not (gaps[over] <= _TIMES_THE_NOISE * noise).all():
        reason = f"its logits are up to {gaps.max():.1e} from the source's, over {TOLERANCE:.0e}"
        raise failed(target, reason)
    warn(
        f"on {len(over):,} of {len(gaps):,} texts, float32 cannot hold this model to "
        f"{TOLERANCE:.0e}: the last bit of its weights moves its own logits by up to "
        f"{noise.max():.1e}. The export is within {np.delete(gaps, over).max(initial=0):.1e} on "
        f"the others. The first is {clip(' | '.join(chosen[0]))!r}."
    )
    return {"gap": float(gaps.max()), "texts_beyond_float32": len(over)}


def require_decoded(target: Format, exported: ExportResults, probes: Probes) -> None:
    """Raise unless an export's labels, tags or texts are the ones that its logits give."""
    if target.source.generates:
        _require_texts(target, exported)
    elif "served" in exported.results:
        _require_served(target, exported.results["served"], probes)
    elif target.source.axis is Axis.TOKEN:
        _require_tags(target, exported)
    else:
        _require_records(target, exported)


def _require_texts(target: Format, exported: ExportResults) -> None:
    texts = source_texts(target.source, GENERATION_SOURCES, target.searches)
    if exported.generated != texts:
        raise failed(target, f"it writes {exported.generated!r} where it should write {texts!r}")


def _require_served(target: Format, served: list[dict[str, Any]], probes: Probes) -> None:
    """A graph finds offsets in its own way, which may be a character off in unusual text."""
    source = target.source
    examples = probes.examples
    rows = zip(examples, served, source_records(source, examples), strict=True)
    other = [example for example, row, record in rows if not source.recipes.is_served(row, record)]
    shown = [repr(clip(" | ".join(example))) for example in other]
    for example, text in zip(other, shown, strict=True):
        if example in probes.plain:
            raise failed(target, f"its results for {text} are not those of predict")
    if other:
        warn(
            f"on {len(other):,} of {len(examples):,} texts, the export's results are not quite "
            f"those of predict. The first is {shown[0]}."
        )


def _require_tags(target: Format, exported: ExportResults) -> None:
    for tags, logits in zip(exported.results.get("tags", ()), exported.logits(), strict=False):
        best = target.source.task.labels.spelled(logits.argmax(axis=1))
        if tags != best:
            raise failed(target, f"its tags are {tags!r} where they should be {best!r}")


def _require_records(target: Format, exported: ExportResults) -> None:
    for number, record in enumerate(target.source.task.labels.records(exported.logits())):
        for field in record.keys() & exported.results.keys():
            found = exported.results[field][number]
            expected = record[field]
            if isinstance(expected, dict):  # a number for each label
                found = dict(zip(exported.results["label_names"][number], found, strict=True))
                agrees = all(abs(found[name] - expected[name]) < TOLERANCE for name in expected)
            elif isinstance(expected, list) and field != "embedding":  # padded with empty names
                agrees = [name for name in found if name] == expected
            elif isinstance(expected, float):
                agrees = abs(found - expected) < TOLERANCE
            else:
                agrees = (found or None) == expected  # a SavedModel abstains with ""
            if not agrees:
                raise failed(target, f"its {field} is {found!r} where it should be {expected!r}")


def tokenized_alike(source: Source, exported: ExportResults, examples: list[Example]) -> np.ndarray:
    """Whether the export's own tokenizer, if it has one, gave each example the right tokens."""
    tokenizer = source.tokenizer
    alike = np.ones(len(examples), bool)

    # As names, since KerasHub numbers CamemBERT's special tokens in its own way.
    def spelled(ids: list[int]) -> list[str]:
        names = (str(tokenizer.id_to_token(i)).removesuffix("NOTUSED") for i in ids)
        return [name for name in names if name != tokenizer.padding["pad_token"]]

    for number, ids in enumerate(exported.results.get("token_ids", ())):
        alike[number] = spelled(ids) == spelled(source.encode(examples[number]).ids)
    return alike


def failed(target: Format, reason: str) -> CheckFailed:
    return CheckFailed(
        f"the {target.name} export failed its check: {reason}. Nothing was written. Try another "
        f"{option('format')}, and report this with the versions of your packages."
    )
