"""The encoder that `train` runs, as a Keras layer."""

import json
import os
from dataclasses import asdict
from typing import Any, Self

import keras
import tensorflow as tf
from keras import ops

from tfbert._base.console import warn
from tfbert._base.errors import TfbertError, listing
from tfbert._base.options import naming_keywords
from tfbert._base.private_names import is_in_xla, layers_within
from tfbert._checkpoints.opening import open_checkpoint
from tfbert._checkpoints.tokenizer import CheckpointTokenizer
from tfbert._config.run_config import checked
from tfbert._contracts.save import new_folder, save_encoder
from tfbert._data.batching.batch import Batch
from tfbert._engine.kernels.native import CompiledNativeKernels
from tfbert._engine.kernels.shared_blocks import SharedBlocks
from tfbert._engine.kernels.xla_cpu import XlaCpuKernels
from tfbert._families.config_fields import ConfigFields
from tfbert._families.family import Family
from tfbert._families.registry import FAMILIES
from tfbert._families.weights import WeightRow, to_ours, to_theirs
from tfbert._keras.features import PACKED, PADDED, batch_from, is_packed
from tfbert._kernels.library import why_unavailable
from tfbert._models import Tensor
from tfbert._models.dropout import token_seeds
from tfbert._models.encoder import EncoderStack
from tfbert._models.kernels import Kernels, using
from tfbert._models.layers import FLOAT32, Dtypes, Linear, starting_from
from tfbert._models.network import State, run_stages
from tfbert._models.pooling import own_tokens, weighted_means
from tfbert._models.slots import token_slots

_POOLINGS = ("pooler", "cls", "mean")
_ANY_BYTES = "surrogateescape"  # a SentencePiece model is no UTF-8
_PRECISIONS = ("float32", "bfloat16", "float16")


@keras.saving.register_keras_serializable("tfbert")
class Encoder(keras.layers.Layer):
    """A BERT-family encoder. Get one from `Encoder.from_pretrained`.

    It maps a dict of padded or packed inputs to a dict of "pooled", [examples, width], and
    "tokens", [examples, length, width], which has zeros after the end of each text.
    """

    def __init__(
        self,
        checkpoint: str,
        pooling: str = "cls",
        precision: str | None = None,
        text_settings: dict[str, Any] | None = None,
        **options: Any,
    ) -> None:
        """`checkpoint` is JSON with the model's config and its tokenizer."""
        super().__init__(**options)
        self._checkpoint = checkpoint
        self.pooling = pooling
        self.precision = precision
        self.text_settings = text_settings  # how its data set read texts, for `export_keras`
        config, tokenizer = self.config_and_tokenizer()
        self._family = FAMILIES[config["model_type"]]
        architecture = self._family.read_config(ConfigFields(config, "the saved encoder"))
        self.architecture = architecture.reading_segments(tokenizer.gives_segments)
        self.width = architecture.width
        if self.compute_dtype not in _PRECISIONS:
            raise TfbertError(f"the encoder computes in {listing(_PRECISIONS)}. Change its dtype.")
        if precision:
            _check_int16(precision, self.compute_dtype)
        dtypes = Dtypes(precision or self.compute_dtype)
        self.body = EncoderStack(self.architecture, dtypes, used_ids=None)
        if pooling == "pooler":
            self.pooler = Linear("pooler", self.width, self.width, FLOAT32, has_bias=True)
        self.seed_generator = keras.random.SeedGenerator()
        self._of_last_graph: Any = None
        for layer in layers_within(self):
            layer.built = True
        # Set again, so that it reaches the layers that were made since.
        self.trainable = options.get("trainable", True)

    @classmethod
    @naming_keywords()
    def from_pretrained(
        cls,
        model: str | os.PathLike[str],
        *,
        pooling: str | None = None,
        dropout: float | None = None,
        revision: str | None = None,
        precision: str | None = None,
        **options: Any,
    ) -> Self:
        """Load the encoder of a Hugging Face id, a checkpoint folder or a run, without its head.

        `pooling` is "pooler" (transformers' `pooler_output`; the default if the checkpoint has
        one), "cls" (the first token; the default otherwise) or "mean". With `precision`
        "int16", a function under `jit_compile` runs it on tfbert's CPU kernels. `options` are a
        layer's.
        """
        rate = None if dropout is None else checked("dropout", dropout)
        checkpoint = open_checkpoint(checked("model", model), revision).with_dropout(rate)
        family = checkpoint.family
        if checkpoint.architecture.decoder:
            raise TfbertError(f"{model} has a decoder too. Use tfbert.load(model).keras_model.")
        pooler = _pooler_rows(family, checkpoint.architecture.width)
        has_pooler = all(row.theirs[0] in checkpoint.stored for row in pooler)
        able = _POOLINGS if has_pooler else _POOLINGS[1:]
        pooling = pooling or able[0]
        if pooling not in able:
            raise TfbertError(f"pooling is {pooling!r}; for {model}, give one of {listing(able)}.")

        rows = family.body_rows(checkpoint.architecture) + (pooler if pooling == "pooler" else [])
        tensors = {name: checkpoint.stored[name].read() for row in rows for name in row.theirs}
        files = {
            name: content.decode(errors=_ANY_BYTES)
            for name, content in checkpoint.tokenizer.files.items()
        }
        tokenizer = asdict(checkpoint.tokenizer) | {"files": files}
        with starting_from(to_ours(rows, tensors)):
            described = json.dumps({"config": checkpoint.config, "tokenizer": tokenizer})
            return cls(described, pooling, precision, **options)

    @property
    def layers(self) -> list[keras.Layer]:
        """The parts that `summary(expand_nested=True)` lists, each of which can be frozen."""
        closing = [self.body.norm] if self.architecture.norm.comes_first else []
        pooler = [self.pooler] if self.pooling == "pooler" else []
        return [self.body.embeddings, *self.body.blocks, *closing, *pooler]

    def inputs_for(self, data: tf.data.Dataset | None = None) -> dict[str, Any]:
        """Return a `keras.Input` for each feature of `data`, or else for padded token ids."""
        if data is None:
            return {name: keras.Input((None,), dtype="int32", name=name) for name in PADDED}
        self.text_settings = getattr(data, "text_settings", None)
        specs = data.element_spec
        inputs = {}
        for name, spec in (specs[0] if isinstance(specs, tuple) else specs).items():
            shape = [None] * spec.shape.rank if name in (*PADDED, *PACKED) else spec.shape
            inputs[name] = keras.Input(shape[1:], dtype=spec.dtype.name, name=name)
        return inputs

    def call(self, inputs: dict[str, Tensor], training: bool = False) -> dict[str, Tensor]:
        batch = batch_from(inputs)
        seeds = None
        if training:
            seed = keras.random.randint((), 0, 2**31 - 1, seed=self.seed_generator)
            seeds = token_seeds(batch, seed, step=0)
        with using(self._kernels_for(batch)):
            states = run_stages(self.body.stages(batch, seeds))
            *_, last = states.values()
            pooled = self._pooled(states, batch, seeds)
        if is_packed(inputs):
            # A short batch has empty slots after its examples.
            rows = ops.shape(batch.examples)[0]
            pooled = pooled[:rows]
            tokens = _unpacked(last.hidden, batch)[:rows]
        else:
            is_real = ops.cast(inputs["padding_mask"], "bool")[..., None]
            tokens = ops.reshape(last.hidden, (*ops.shape(inputs["token_ids"]), self.width))
            tokens = ops.where(is_real, tokens, 0.0)
        outputs = {"pooled": pooled, "tokens": tokens}
        return {name: ops.cast(value, self.compute_dtype) for name, value in outputs.items()}

    def compute_output_spec(self, inputs: dict[str, Any], training: bool = False) -> dict[str, Any]:
        shape = (None, None) if is_packed(inputs) else inputs["token_ids"].shape
        return {
            "pooled": keras.KerasTensor((shape[0], self.width), self.compute_dtype),
            "tokens": keras.KerasTensor((*shape, self.width), self.compute_dtype),
        }

    def get_config(self) -> dict[str, Any]:
        own = {"checkpoint": self._checkpoint, "pooling": self.pooling, "precision": self.precision}
        return super().get_config() | own | {"text_settings": dict(self.text_settings or {})}

    @naming_keywords()
    def save_pretrained(self, folder: str | os.PathLike[str]) -> None:
        """Write a new Hugging Face folder, which tfbert and transformers' AutoModel load."""
        rows = self._family.body_rows(self.architecture)
        if self.pooling == "pooler":
            rows += _pooler_rows(self._family, self.width)
        tensors = to_theirs(rows, {weight.name: weight.numpy() for weight in self.weights})
        config, tokenizer = self.config_and_tokenizer()
        save_encoder(new_folder(folder), self._family, config, tensors, tokenizer)

    def config_and_tokenizer(self) -> tuple[dict[str, Any], CheckpointTokenizer]:
        described = json.loads(self._checkpoint)
        facts = described["tokenizer"]
        # A saved model's file names must not lead out of the folder that they are written to.
        files = {
            os.path.basename(name): text.encode(errors=_ANY_BYTES)  # noqa: PTH119
            for name, text in facts["files"].items()
        }
        return described["config"], CheckpointTokenizer(**facts | {"files": files})

    def _pooled(self, states: dict[str, State], batch: Batch, seeds: Tensor | None) -> Tensor:
        *_, last = states.values()
        if self.pooling == "mean":
            return weighted_means(last.hidden, own_tokens(batch))
        if tf.executing_eagerly() or self.architecture.norm.comes_first:
            first_tokens = ops.take(last.hidden, batch.starts, axis=0)
        else:
            # Run the last block again, for first tokens alone. A graph prunes whichever is unused.
            *_, before, _ = states.values()
            block = self.body.blocks[-1]
            first_tokens = block.run(
                before, batch=batch, dropout_seeds=seeds, is_partial=True
            ).hidden
        return ops.tanh(self.pooler(first_tokens)) if self.pooling == "pooler" else first_tokens

    def _kernels_for(self, batch: Batch) -> Kernels:
        """Return `train`'s kernels if XLA compiles known shapes, and plain ones otherwise."""
        if not is_in_xla():
            return Kernels()
        if any(None in tuple(each.shape) for each in (*batch.sequence_ids, batch.starts)):
            if self.precision:
                warn("the encoder computes in float32 and not in int16, since its shapes vary.")
            return Kernels()
        graph = tf.compat.v1.get_default_graph()
        if self._of_last_graph is None or self._of_last_graph.graph is not graph:
            self._of_last_graph = _GraphKernels(graph, self.precision)
        return self._of_last_graph.kernels


class _GraphKernels:
    """One graph's kernels, which the layer keeps since Keras takes the gradients after `call`."""

    def __init__(self, graph: tf.Graph, precision: str | None) -> None:
        self.graph = graph
        self.kernels: Kernels
        if precision and not _why_no_int16():
            self.kernels = CompiledNativeKernels()
        elif tf.config.get_visible_devices("GPU"):
            self.kernels = SharedBlocks()
        else:
            self.kernels = XlaCpuKernels()


def _why_no_int16() -> str | None:
    if tf.config.get_visible_devices("GPU"):
        return "TensorFlow sees a GPU"
    reason = why_unavailable()
    return reason and f"tfbert's kernels cannot run ({reason})"


def _check_int16(precision: str, compute_dtype: str) -> None:
    if precision != "int16":
        raise TfbertError(
            f"precision is {precision!r}, but can only be 'int16'. Give others as the dtype."
        )
    if compute_dtype != "float32":
        raise TfbertError(f"int16 takes the place of {compute_dtype}. Add dtype='float32'.")
    reason = _why_no_int16()
    if reason:  # a saved model must still open on such a machine
        warn(f"the encoder computes in float32 and not in int16, since {reason}.")


def _pooler_rows(family: Family, width: int) -> list[WeightRow]:
    module = family.tensor_prefix + family.pooler
    return [
        WeightRow("pooler.kernel", (f"{module}.weight",), (width, width), transpose=True),
        WeightRow("pooler.bias", (f"{module}.bias",), (width,)),
    ]


def _unpacked(hidden: Tensor, batch: Batch) -> Tensor:
    """Return [B, L, D], where L is the width of the widest rows, which come first."""
    slots = token_slots(batch)
    places = batch.starts[:, None] + ops.arange(ops.shape(batch.sequence_ids[0])[1], dtype="int32")
    lengths = ops.sum(ops.cast(own_tokens(batch), "int32"), axis=1)
    is_real = places < (batch.starts + lengths)[:, None]
    rows = ops.take(hidden, ops.minimum(places, ops.shape(slots)[0] - 1), axis=0)
    return ops.where(is_real[..., None], rows, 0.0)
