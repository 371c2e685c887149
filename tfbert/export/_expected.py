"""What an export must give: the results of the packed model that `predict` runs, in float32."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from tfbert._data.batching.batch import TargetLayout, padded_step
from tfbert._data.batching.tokens import Tokens, tokenize
from tfbert._data.columns.examples import objects
from tfbert._data.readers.table import TEXT
from tfbert._families.family import Architecture
from tfbert._memory.plan import LEAST_SCORING_TOKENS
from tfbert._specs.tokenized_split import TokenizedSplit
from tfbert.export._probes import Example, batches_of
from tfbert.export._source import Source

VOCABULARY_STEP = 16  # a decoder's logits are compared at every so many tokens


def source_logits(
    source: Source, settings: Architecture, examples: list[Example], nudge: int | None = None
) -> np.ndarray:
    """For each example a row, or a row for each of its tokens.

    With a seed for `nudge`, about half of the weights move to the next float32.
    """
    from tfbert._engine.predictor import Predictor

    (model, runtime), tokens = _loaded(source, settings, nudge), _tokens(source, examples)
    if source.task.head == "token":
        tokens = replace(tokens, words=np.ones(len(tokens.ids), bool))
    if source.task.head != "target":
        return Predictor(model, runtime).logits(tokens)
    count, found = len(source.shown_target), [np.empty(0)] * len(examples)
    labels = Tokens.end_to_end(np.roll(source.shown_target, -1), np.array([count]))
    rows = np.zeros(len(tokens), int)
    part = TokenizedSplit(tokens, rows, (), rows, labels.take(rows))
    for batch in batches_of(tokens.lengths.tolist()):
        target = TargetLayout(count * len(batch), (count,))
        step = padded_step(np.array(batch), int(tokens.lengths[batch].max()), target)
        with runtime.scope():
            logits = model(part.batch(step)[0]).logits.numpy()[:, ::VOCABULARY_STEP]
        for number, own in zip(batch, np.split(logits, len(batch)), strict=True):
            found[number] = own
    return objects(found)


def source_texts(source: Source, examples: list[Example], beams: int) -> list[str]:
    from tfbert._engine.generator import Generator

    model, runtime = _loaded(source, source.settings, None)
    generator = Generator(
        model, runtime, LEAST_SCORING_TOKENS, replace(source.preprocessor, beams=beams)
    )
    return [output.text for output in generator.logits(_tokens(source, examples))]


def _loaded(source: Source, settings: Architecture, nudge: int | None) -> tuple[Any, Any]:
    from tfbert._engine.runtime import choose_runtime
    from tfbert._models.build import load_network

    spec = replace(source.spec, checkpoint=replace(source.checkpoint, settings=settings))
    runtime = choose_runtime("cpu", "float32", "off")
    tensors, rng = spec.tensors(seed=0), np.random.default_rng(nudge)
    for name, array in tensors.items() if nudge is not None else ():
        moves = rng.integers(2, size=array.shape, dtype=bool) & (array != 0)
        tensors[name] = (array.view(np.int32) ^ moves).view(np.float32)
    with runtime.scope():
        return load_network(spec, tensors, "float32"), runtime


def _tokens(source: Source, examples: list[Example]) -> Tokens:
    columns = zip(*map(source.prefixed, examples), strict=True)
    texts = tuple(pa.chunked_array([column], TEXT) for column in columns)
    return tokenize(source.checkpoint.tokenizer.cut_at(source.max_length), texts)
