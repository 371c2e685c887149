"""Run an export in a fresh process, and compare it with its source."""

import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from tfbert._checkpoints.family import Settings
from tfbert._console import warn
from tfbert._data.table import TEXT
from tfbert._data.tokens import tokenize
from tfbert._errors import CheckFailed, clip
from tfbert.export._formats.base import FIELDS, Format
from tfbert.export._probes import Example, batches_of
from tfbert.export._source import Source

TOLERANCE = 1e-4
_NUDGES, _TIMES_THE_NOISE = 3, 10


@dataclass(frozen=True)
class Answers:
    """What the export gave, with a row for each example."""

    results: dict[str, list[Any]]
    batch_sizes: list[int]
    widths: list[int]

    def logits(self, name: str = "logits") -> np.ndarray:
        return np.array(self.results[name], np.float64)


def ask(target: Format, path: Path, examples: list[Example]) -> Answers:
    source = target.source
    lengths = [sum(source.tokenizer.encode(*example).attention_mask) for example in examples]
    batches = batches_of(lengths)
    request = asdict(target.recipe(path.absolute())) | {"labels": source.task.labels}
    request["batches"] = [_batch(source, [examples[i] for i in batch]) for batch in batches]
    answers = json.loads(_in_a_fresh_process(target, json.dumps(request)))
    results: dict[str, list[Any]] = defaultdict(lambda: [None] * len(examples))
    for batch, answer in zip(batches, answers, strict=True):
        for name, rows in answer.items():
            for number, row in zip(batch, rows, strict=True):
                results[name][number] = row
    widths = sorted({max(lengths[i] for i in batch) for batch in batches})
    return Answers(dict(results), sorted(set(map(len, batches))), widths)


def _in_a_fresh_process(target: Format, request: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        script, answer = Path(__file__).with_name("_ask_export.py"), Path(folder, "answer.json")
        child = subprocess.run(
            # -P: neither the working folder nor the script's may shadow a library.
            [sys.executable, "-P", str(script), str(answer)],
            input=request,
            capture_output=True,
            text=True,
            errors="replace",
            # A GPU may round float32 products.
            env=os.environ | {"CUDA_VISIBLE_DEVICES": "", "HF_HUB_OFFLINE": "1"},
        )
        if child.returncode:
            reason = " ".join(child.stderr.split())[-300:] or f"status {child.returncode}"
            raise failed(target, f"it did not run in a fresh process (... {reason})")
        return answer.read_text()


def _batch(source: Source, examples: list[Example]) -> dict[str, Any]:
    rows = source.tokenizer.encode_batch([e if source.pairs else e[0] for e in examples])
    inputs = {name: [getattr(row, FIELDS[name]) for row in rows] for name in source.inputs}
    return {"examples": examples, "inputs": inputs}


def source_logits(
    source: Source, settings: Settings, examples: list[Example], nudge: int | None = None
) -> np.ndarray:
    """From the packed model that `predict` runs, in float32.

    With a seed for `nudge`, about half of the weights move to the next float32.
    """
    from tfbert._engine.predictor import Predictor
    from tfbert._engine.runtime import choose_runtime
    from tfbert._models.build import load_network

    start = replace(source.start, checkpoint=replace(source.checkpoint, settings=settings))
    runtime = choose_runtime("cpu", "float32", "off")
    tensors, rng = start.tensors(seed=0), np.random.default_rng(nudge)
    for name, array in tensors.items() if nudge is not None else ():
        moves = rng.integers(2, size=array.shape, dtype=bool) & (array != 0)
        tensors[name] = (array.view(np.int32) ^ moves).view(np.float32)
    with runtime.scope():
        model = load_network(start, tensors, "float32")
    texts = tuple(pa.chunked_array([column], TEXT) for column in zip(*examples, strict=True))
    tokens = tokenize(source.checkpoint.tokenizer.cut_at(source.max_length), texts)
    return Predictor(model, runtime).logits(tokens)


def require_close(target: Format, gaps: np.ndarray, examples: list[Example]) -> dict[str, Any]:
    """`gaps` has each example's largest. Only the source's own rounding can excuse one."""
    over = np.flatnonzero(~(gaps <= TOLERANCE))
    if not over.size:
        return {"gap": float(gaps.max())}
    chosen = [examples[number] for number in over]
    plain, *nudged = (
        source_logits(target.source, target.settings, chosen, seed)
        for seed in (None, *range(_NUDGES))
    )
    noise = np.abs(np.array(nudged) - plain).max(axis=(0, 2))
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


def require_decoded(target: Format, answers: Answers) -> None:
    """Where an export names its results, they must be those of its own logits."""
    for number, record in enumerate(target.source.task.records(answers.logits())):
        for field in record.keys() & answers.results.keys():
            found, expected = answers.results[field][number], record[field]
            if field == "scores":
                found = dict(zip(answers.results["label_names"][number], found, strict=True))
                agrees = all(abs(found[name] - p) < TOLERANCE for name, p in expected.items())
            else:
                agrees = expected == (list(filter(None, found)) if field == "labels" else found)
            if not agrees:
                raise failed(target, f"its {field} is {found!r} where it should be {expected!r}")


def tokenized_alike(source: Source, answers: Answers, examples: list[Example]) -> np.ndarray:
    """Whether the export's own tokenizer, if it has one, gave each example the right tokens."""
    tokenizer, alike = source.tokenizer, np.ones(len(examples), bool)

    # As names, since KerasHub numbers CamemBERT's special tokens in its own way.
    def spelled(ids: list[int]) -> list[str]:
        names = (str(tokenizer.id_to_token(i)).removesuffix("NOTUSED") for i in ids)
        return [name for name in names if name != tokenizer.padding["pad_token"]]

    for number, ids in enumerate(answers.results.get("token_ids", ())):
        alike[number] = spelled(ids) == spelled(tokenizer.encode(*examples[number]).ids)
    return alike


def failed(target: Format, reason: str) -> CheckFailed:
    return CheckFailed(
        f"the {target.name} export failed its check: {reason}. Nothing was written. "
        "Try another --format, and report this with the versions of your packages."
    )
