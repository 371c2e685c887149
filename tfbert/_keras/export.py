"""A user's model on `tfbert.Encoder`, as a SavedModel that takes strings."""

import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfbert._base.console import say
from tfbert._base.errors import CheckFailed, TfbertError, listing
from tfbert._base.files import atomic
from tfbert._base.options import naming_keywords
from tfbert._base.private_names import layers_within
from tfbert._checkpoints.tokenizer import CheckpointTokenizer
from tfbert._config.run_config import checked
from tfbert._contracts.save import new_folder
from tfbert._in_graph.steps import TokenizerSteps, require_graph_form
from tfbert._in_graph.tokenizer import GraphTokenizer
from tfbert._keras.encoder import Encoder
from tfbert._keras.features import PACKED, PADDED, as_packed
from tfbert.export._check import TOLERANCE, fresh_answer
from tfbert.export._probes import AWKWARD

_USUAL_LENGTH = 512
_HALF_PRECISION_TOLERANCE = 0.05
_PLAIN_TEXTS = ("A fine film.", "The parcel came late, and nobody answered my calls. " * 80)
_LOAD = """
import tensorflow as tf
serve = tf.saved_model.load(path).signatures["serving_default"]
specs = serve.structured_input_signature[1]
"""
_RUN = "outputs = serve(**{n: tf.constant(own, specs[n].dtype) for n, own in features.items()})"
_COLLECT = """
for name, own in outputs.items():
    results[name] = tf.cast(own, tf.float64) if own.dtype.is_floating else own
"""


@dataclass(frozen=True)
class _Served:
    net: keras.Model
    tokenizer: CheckpointTokenizer
    max_length: int
    prefix: str
    text_names: tuple[str, ...]

    @property
    def others(self) -> dict[str, tf.TensorSpec]:
        """The inputs beside the texts."""
        inputs = {
            name: own for name, own in self.net.input.items() if name not in (*PADDED, *PACKED)
        }
        return {
            name: tf.TensorSpec((None, *own.shape[1:]), own.dtype, name)
            for name, own in inputs.items()
        }

    def outputs(self, padded: dict[str, Any], features: dict[str, Any]) -> dict[str, Any]:
        own = as_packed(padded) if "starts" in self.net.input else padded
        inputs = {name: (own | features)[name] for name in self.net.input}
        outputs = self.net(inputs, training=False)
        if isinstance(outputs, dict):
            return outputs
        if isinstance(outputs, list | tuple):
            return {f"output_{number}": each for number, each in enumerate(outputs)}
        return {"outputs": outputs}


@naming_keywords()
def export_keras(
    net: keras.Model,
    out: str | os.PathLike[str],
    *,
    max_length: int | None = None,
    pair: bool | None = None,
) -> dict[str, Any]:
    """Write a new SavedModel that takes `text`, any `text_pair`, and the model's other features.

    Texts are read as by the data set that `encoder.inputs_for` was given, or else by the arguments.
    It is checked in a process without tfbert. Returns its `inputs`, its `outputs` and that `gap`.
    """
    served = _served(net, max_length, pair)
    folder = new_folder(out)
    with atomic(folder) as temporary:
        _write(served, temporary)
        gaps = _checked_gaps(served, temporary)
    inputs = [*served.text_names, *served.others]
    say("Texts", f"are cut at {served.max_length} tokens")
    say("Saved", f"{folder}, from {listing(inputs)} to {listing(gaps)}")
    return {"inputs": inputs, "outputs": list(gaps), "gap": max(gaps.values())}


def _served(net: keras.Model, max_length: int | None, pair: bool | None) -> _Served:
    encoders = [layer for layer in layers_within(net) if isinstance(layer, Encoder)]
    inputs = getattr(net, "input", None)
    if len(encoders) != 1 or not isinstance(inputs, dict) or "token_ids" not in inputs:
        raise TfbertError(
            "export_keras takes keras.Model(encoder.inputs_for(data), outputs), with one "
            "tfbert.Encoder in it. Build the model in that way."
        )
    [encoder] = encoders
    settings = dict(encoder.text_settings or {})
    if settings.get("long_texts", "head") != "head":
        raise TfbertError(
            "an export reads only the start of a long text. Train without long_texts."
        )
    _, tokenizer = encoder.config_and_tokenizer()
    require_graph_form(tokenizer)
    most = encoder.architecture.positions.most_tokens
    length = max_length or settings.get("max_length") or min(most, _USUAL_LENGTH)
    if checked("max_length", length) > most:
        raise TfbertError(f"the encoder has positions for {most} tokens. Lower max_length.")
    is_pair = settings.get("pair") if pair is None else pair
    names = ("text", "text_pair") if is_pair else ("text",)
    if inputs.keys() & set(names):
        raise TfbertError(f"the export's own inputs are {listing(names)}. Rename that feature.")
    return _Served(net, tokenizer, length, settings.get("prefix", ""), names)


def _write(served: _Served, folder: Path) -> None:
    with tf.device("/CPU:0"):
        tokenizer = GraphTokenizer(served.tokenizer, served.max_length)

    def serve(inputs: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        first, *rest = (inputs[name] for name in served.text_names)
        return served.outputs(tokenizer(served.prefix + first, *rest), inputs)

    specs = {name: tf.TensorSpec([None], tf.string, name) for name in served.text_names}
    function = tf.function(serve, input_signature=[specs | served.others], autograph=False)
    archive = keras.export.ExportArchive()
    archive.track(served.net)
    archive.track(tokenizer)
    archive.add_endpoint("serve", function, [specs | served.others])
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    archive.write_out(str(folder), options, verbose=False)


def _checked_gaps(served: _Served, folder: Path) -> dict[str, float]:
    """Compare with the model itself, on the ids that the checkpoint's own tokenizer gives."""
    texts = [*_PLAIN_TEXTS, *AWKWARD]
    batches = [_features(served, some) for some in (texts[:1], texts[1:3], texts[3:])]
    calls = [
        {"examples": [], "inputs": {}, "features": features, "run": _RUN, "collect": _COLLECT}
        for features in batches
    ]
    needs_text_ops = TokenizerSteps.of(served.tokenizer).needs_text_ops
    load = f"path = {str(folder)!r}" + _LOAD
    if needs_text_ops:
        load = f"import tensorflow_text\n{load}"
    request = json.dumps({"load": load, "labels": [], "batches": calls})
    answers = json.loads(fresh_answer(request, sys.executable, _failed))
    is_exact = all(
        layer.compute_dtype not in ("float16", "bfloat16") for layer in layers_within(served.net)
    )
    tolerance = TOLERANCE if is_exact else _HALF_PRECISION_TOLERANCE
    gaps: dict[str, float] = {}
    for features, answer in zip(batches, answers, strict=True):
        for name, expected in _own_outputs(served, features).items():
            gap = _gap(np.array(answer[name]), expected)
            if not gap <= tolerance:
                raise _failed(f"its {name} are up to {gap:.1e} from the model's")
            gaps[name] = max(gap, gaps.get(name, 0.0))
    return gaps


def _features(served: _Served, texts: list[str]) -> dict[str, Any]:
    rng = np.random.default_rng(0)
    features: dict[str, Any] = dict(zip(served.text_names, (texts, texts[::-1]), strict=False))
    for name, spec in served.others.items():
        shape = (len(texts), *(size or 1 for size in spec.shape[1:]))
        # A whole number may be an index, and 0 is the one that is sure to be valid.
        filler = (
            np.full(shape, "a")
            if spec.dtype == tf.string
            else np.zeros(shape, spec.dtype.as_numpy_dtype)
        )
        features[name] = (rng.random(shape) if spec.dtype.is_floating else filler).tolist()
    return features


def _own_outputs(served: _Served, features: dict[str, Any]) -> dict[str, tf.Tensor]:
    tokenizer = served.tokenizer.cut_at(served.max_length)
    tokenizer.enable_padding(pad_id=served.tokenizer.pad_id or 0)
    first, *rest = (features[name] for name in served.text_names)
    first = [served.prefix + text for text in first]
    rows = tokenizer.encode_batch(list(zip(first, *rest, strict=True)) if rest else first)
    columns = zip(*((row.ids, row.attention_mask, row.type_ids) for row in rows), strict=True)
    padded = dict(zip(PADDED, map(tf.constant, columns), strict=True))
    others = {name: tf.constant(features[name], own.dtype) for name, own in served.others.items()}
    return served.outputs(padded, others)


def _gap(found: np.ndarray, expected: tf.Tensor) -> float:
    """Values above 1 are compared by their ratio."""
    if expected.dtype == tf.string:
        return 0.0 if (np.char.encode(found) == expected.numpy()).all() else np.inf
    values = tf.cast(expected, tf.float64).numpy()
    return float(np.max(np.abs(found - values) / np.maximum(1, np.abs(values))))


def _failed(reason: str) -> CheckFailed:
    return CheckFailed(
        f"the export failed its check: {reason}. Nothing was written. Check that the model's own "
        "layers use only TensorFlow's operations."
    )
