"""What an export must give: the results of the packed model that `predict` runs, in float32."""

from dataclasses import replace
from pkgutil import resolve_name
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from tfbert._contracts.labels import Record
from tfbert._data.batching.batch import TargetLayout, assemble, padded_step
from tfbert._data.batching.targets import assemble_targets
from tfbert._data.batching.tokens import Tokens, tokenize
from tfbert._data.columns.examples import objects
from tfbert._data.readers.table import TEXT
from tfbert._families.architecture import Architecture
from tfbert._families.heads import Axis
from tfbert._memory.plan import LEAST_SCORING_TOKENS
from tfbert.export._probes import Example, batches_of
from tfbert.export._source import Source

if TYPE_CHECKING:
    from tfbert._engine.runtime import Runtime
    from tfbert._models.network import Network


_TEXTS_AT_ONCE = 32  # whose logits over a whole vocabulary are held


def source_logits(
    source: Source, architecture: Architecture, examples: list[Example], nudge: int | None = None
) -> np.ndarray:
    """Return for each example a row, or a row for each of its tokens.

    With a seed for `nudge`, about half of the weights move to the next float32.
    """
    from tfbert._engine.prediction.predictor import Predictor, PredictorOptions
    from tfbert._engine.prediction.token_predictor import TokenPredictor

    model, runtime = _loaded(source, architecture, nudge)
    tokens = _tokens(source, examples)
    step = source.recipes.vocabulary_step
    if source.generates:
        with runtime.scope():
            return _logits_of_shown_target(model, tokens, source.shown_target, step)
    if source.axis is Axis.EXAMPLE:
        return Predictor(model, runtime, source.preprocessor, PredictorOptions()).outputs(tokens)
    predictor = TokenPredictor(model, runtime, source.preprocessor, PredictorOptions())
    found = []
    for start in range(0, len(tokens), _TEXTS_AT_ONCE):
        rows = np.arange(len(tokens))[start : start + _TEXTS_AT_ONCE]
        found += [logits[:, ::step].copy() for logits in predictor.outputs(tokens.take(rows))]
    return objects(found)


def source_texts(source: Source, examples: list[Example], searches: bool) -> list[str]:
    """Return what `predict` writes. Unless it `searches`, it takes each likeliest token."""
    from tfbert._engine.prediction.predictor import PredictorOptions

    model, runtime = _loaded(source, source.architecture, nudge=None)
    preprocessor = source.preprocessor
    if not searches:
        settings = preprocessor.settings | {"beams": 1}
        preprocessor = source.task.preprocessor(source.checkpoint.with_plain_search(), settings)
    options = PredictorOptions(most_tokens=LEAST_SCORING_TOKENS)
    generator = resolve_name(source.task.predictor)(model, runtime, preprocessor, options)
    return source.task.labels.comparable(generator.outputs(_tokens(source, examples)))


def source_records(source: Source, examples: list[Example]) -> list[Record]:
    from tfbert._engine.prediction.predictor import PredictorOptions

    model, runtime = _loaded(source, source.architecture, nudge=None)
    preprocessor = source.preprocessor
    predictor = resolve_name(source.task.predictor)(
        model, runtime, preprocessor, PredictorOptions()
    )
    texts = tuple(pa.chunked_array([column], TEXT) for column in zip(*examples, strict=True))
    outputs = predictor.outputs(preprocessor.tokens(texts))
    return source.task.labels.records(outputs, preprocessor.for_records(texts))


def _logits_of_shown_target(
    model: "Network", tokens: Tokens, shown: list[int], vocabulary_step: int
) -> np.ndarray:
    # The decoder is shown its targets one place late, after the start token.
    target = Tokens.end_to_end(np.roll(shown, -1), np.array([len(shown)]))
    targets = target.take(np.zeros(len(tokens), int))
    found = [np.empty(0)] * len(tokens)
    for examples in batches_of(tokens.lengths.tolist()):
        layout = TargetLayout(len(shown) * len(examples), (len(shown),))
        step = padded_step(np.array(examples), int(tokens.lengths[examples].max()), layout)
        side, _ = assemble_targets(targets, step)
        batch = assemble(tokens, step)._replace(target=side)
        logits = model(batch).logits.numpy()[:, ::vocabulary_step]
        for example, own in zip(examples, np.split(logits, len(examples)), strict=True):
            found[example] = own
    return objects(found)


def _loaded(
    source: Source, architecture: Architecture, nudge: int | None
) -> tuple["Network", "Runtime"]:
    from tfbert._engine.build import load_network
    from tfbert._engine.runtime import choose_runtime

    spec = replace(source.spec, checkpoint=replace(source.checkpoint, architecture=architecture))
    runtime = choose_runtime("cpu", "float32", "off")
    tensors = spec.tensors(seed=0)
    if nudge is not None:
        rng = np.random.default_rng(nudge)
        for name, array in tensors.items():
            moves = rng.integers(2, size=array.shape, dtype=bool) & (array != 0)
            tensors[name] = (array.view(np.int32) ^ moves).view(np.float32)
    with runtime.scope():
        return load_network(spec, tensors, "float32"), runtime


def _tokens(source: Source, examples: list[Example]) -> Tokens:
    columns = zip(*map(source.prefixed, examples), strict=True)
    texts = tuple(pa.chunked_array([column], TEXT) for column in columns)
    return tokenize(source.checkpoint.tokenizer.cut_at(source.max_length), texts)
