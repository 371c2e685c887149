"""What sets one family of models apart: a few settings, and the names of its weights."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from tfbert._base.errors import TfbertError, listing

Arrays = dict[str, np.ndarray]
Modules = Mapping[str, tuple[str, ...]]  # our layer to their modules; {i} is a block's number

# transformers' names for the activations that the model has.
_ACTIVATIONS = {
    **dict.fromkeys(("gelu", "gelu_python"), "gelu"),
    **dict.fromkeys(("gelu_new", "gelu_fast", "gelu_pytorch_tanh", "gelu_accurate"), "gelu_tanh"),
    **dict.fromkeys(("silu", "swish"), "silu"),
    "relu": "relu",
    "tanh": "tanh",
}
_MOST_LAYERS, _LARGEST_SIZE = 1000, 100_000_000
# These change the model in every family. A family's own such fields are refused in its file.
UNSUPPORTED_FIELDS = ("quantization_config", "auto_map", "is_causal", "per_layer_config")


@dataclass(frozen=True, kw_only=True)
class Decoder:
    """T5's. It also stands for its uncentred norms, unscaled attention and relative positions."""

    num_layers: int
    buckets: int  # of relative positions
    distance: int  # from which on they share one bucket
    start_id: int
    end_id: int
    pad_id: int
    scales_output: bool
    is_tied: bool  # whether the token embeddings also give the logits


@dataclass(frozen=True, kw_only=True)
class Architecture:
    """Everything in a checkpoint that changes the numbers, apart from its weights."""

    vocab_size: int
    width: int
    num_layers: int
    num_heads: int
    ffn_width: int
    num_positions: int
    num_segments: int  # 0: the family has no segment embeddings
    pad_id: int | None
    activation: str
    norm_epsilon: float
    initializer_range: float
    hidden_dropout: float
    attention_dropout: float
    attention_output_dropout: float
    head_activation: str
    head_input_dropout: float
    head_dropout: float
    embedding_width: int | None = None  # where narrower embeddings are projected to `width`
    positions_follow_pad: bool = False  # RoBERTa numbers positions from the pad id on
    reads_segments: bool = True  # false where the tokenizer passes none to the model
    embedding_dropout: float | None = None  # None: hidden_dropout
    token_head_dropout: float | None = None  # None: head_dropout
    inner_dropout: float = 0.0  # within the feed-forward part
    norm_first: bool = False  # before each part of a block, and then once after the last block
    gated: bool = False
    unbiased: tuple[str, ...] = ()  # kinds of layer: the last word of our name for them
    own_head_width: int | None = None  # None: the heads share the width
    rotary_bases: tuple[float, ...] = ()  # for each layer
    reaches: tuple[int | None, ...] = ()  # for each layer, how far to each side a token sees
    pools_mean: bool = False  # or else the head reads the first token
    decoder: Decoder | None = None

    @property
    def head_width(self) -> int:
        return self.own_head_width or self.width // self.num_heads

    @property
    def inputs(self) -> tuple[str, ...]:
        """Of the model on padded batches."""
        if self.decoder:
            return "token_ids", "padding_mask", "decoder_token_ids"
        return ("token_ids", "padding_mask", "segment_ids")[: 2 + (self.num_segments > 1)]

    @property
    def most_tokens(self) -> int:
        skipped = (self.pad_id or 0) + 1 if self.positions_follow_pad else 0
        return self.num_positions - skipped


class Fields:
    """A config.json, read with transformers' defaults and checked field by field."""

    def __init__(self, config: Mapping[str, Any], source: str) -> None:
        self._config, self._source = config, source

    def with_defaults(self, defaults: Mapping[str, Any]) -> "Fields":
        return Fields({**defaults, **self._config}, self._source)

    def spelling(self, name: str, alias: str) -> str:
        """Return the name to read a field by. In transformers, its alias wins if both are set."""
        return alias if alias in self._config else name

    def get(self, name: str, default: Any = None) -> Any:
        return self._config.get(name, default)

    def choice(self, name: str, *known: str) -> str:
        if (value := self.get(name, known[0])) not in known:
            raise self.refuse(name, f"tfbert has {listing(known)}")
        return value

    def token_id(self, name: str, default: int) -> int:
        value = default if self.get(name) is None else self.get(name)
        if type(value) is not int or not 0 <= value < self.get("vocab_size", _LARGEST_SIZE):
            raise self.refuse(name, "it must be one token id")
        return value

    def count(self, name: str, default: int) -> int:
        value = self._config.get(name, default)
        most = _MOST_LAYERS if name.endswith("layers") else _LARGEST_SIZE
        if type(value) is not int or not 1 <= value <= most:
            raise self.refuse(name, f"it must be a whole number from 1 to {most:,}")
        return value

    def heads(self, name: str, width: int) -> int:
        if width % (heads := self.count(name, 12)):
            raise self.refuse(name, f"it must divide the model's width, {width}")
        return heads

    def share(self, name: str, default: float) -> float:
        value = default if self._config.get(name) is None else self._config[name]
        if type(value) not in (int, float) or not 0 <= value < 1:
            raise self.refuse(name, "it must be a number from 0 up to, but not, 1")
        return float(value)

    def pad_id(self, default: int) -> int | None:
        value = self._config.get("pad_token_id", default)
        if value is not None and (type(value) is not int or value < 0):
            raise self.refuse("pad_token_id", "it must be a token id")
        return value

    def activation(self, name: str) -> str:
        value = str(self._config.get(name, "gelu"))
        if value not in _ACTIVATIONS:
            raise self.refuse(name, f"tfbert has {listing(_ACTIVATIONS, most=20)}")
        return _ACTIVATIONS[value]

    def refuse_if_set(self, *names: str) -> None:
        for name in names:
            if self._config.get(name):
                raise self.refuse(name, "tfbert does not support that")

    def refuse(self, name: str, reason: str) -> TfbertError:
        return TfbertError(
            f"the config of {self._source} sets {name} to {listing([self._config.get(name)])}, "
            f"but {reason}. Correct it, or choose another checkpoint."
        )


class Row(NamedTuple):
    """One of our arrays: their tensors, each of `shape`, stacked."""

    ours: str
    theirs: tuple[str, ...]
    shape: tuple[int, ...]
    transpose: bool = False  # PyTorch keeps a linear weight as [out, in]


@dataclass(frozen=True, kw_only=True)
class Family:
    architecture: str  # transformers' classifier class
    prefix: str  # of the encoder's tensors, in a checkpoint that has a head
    settings: Callable[[Fields], Architecture]
    dropout_fields: tuple[str, ...]
    modules: Modules  # with the head for whole texts
    token_head: Modules = field(default_factory=lambda: {"head.logits": ("classifier",)})
    exceptions: Callable[[Architecture], Modules] = lambda settings: {}  # () for an absent layer
    logits_spread: Callable[[Architecture], float] = lambda settings: settings.initializer_range

    def architecture_for(self, head: str) -> str:
        return self.architecture.replace("Sequence", "Token" if head == "token" else "Sequence")

    def modules_for(self, head: str) -> Modules:
        if head != "token":
            return self.modules
        body = {ours: v for ours, v in self.modules.items() if not ours.startswith("head.")}
        return {**body, **self.token_head}

    def with_modules(self, changes: Modules, **others: Any) -> "Family":
        renamed = {
            ours: tuple(name.replace(self.prefix, others["prefix"], 1) for name in theirs)
            for ours, theirs in self.modules.items()
        }
        return replace(self, modules={**renamed, **changes}, **others)

    def rows(self, settings: Architecture, outputs: int, head: str = "text") -> list[Row]:
        exceptions, rows = self.exceptions(settings), []
        for layer, usual in self.modules_for(head).items():
            stack = (
                settings.decoder if layer.startswith("decoder") and settings.decoder else settings
            )
            for i in range(stack.num_layers if "{i}" in layer else 1):
                name = layer.format(i=i)
                modules = [
                    m.format(i=i) for m in exceptions.get(name, exceptions.get(layer, usual))
                ]
                for ours, theirs, shape, flips in _parameters(name, settings, outputs):
                    if modules:
                        shape = (shape[0] // len(modules), *shape[1:])
                        names = tuple(f"{module}.{theirs}" for module in modules)
                        rows.append(Row(f"{name}.{ours}", names, shape, flips))
        return rows


def _parameters(
    layer: str, settings: Architecture, outputs: int
) -> Iterator[tuple[str, str, tuple[int, ...], bool]]:
    """Our name, theirs, the shape of all their tensors stacked, and whether ours is transposed."""
    width, ffn, inner = settings.width, settings.ffn_width, settings.num_heads * settings.head_width
    tables = {
        "tokens": settings.vocab_size,
        "positions": settings.num_positions,
        "segments": settings.num_segments,
    }
    kind = layer.rsplit(".", 1)[1]
    if layer.startswith("embeddings."):
        width = settings.embedding_width or width
    if kind in tables:
        yield "table", "weight", (tables[kind], width), False
    elif kind == "relative" and settings.decoder:
        yield "bias", "weight", (settings.decoder.buckets, settings.num_heads), False
    elif kind == "norm":
        yield "gamma", "weight", (width,), False
        if kind not in settings.unbiased:
            yield "beta", "bias", (width,), False
    elif kind != "project" or settings.embedding_width:
        shape = {
            "project": (settings.width, width),
            "qkv": (3 * inner, width),
            "query": (inner, width),
            "kv": (2 * inner, width),
            "out": (width, inner),
            "up": (ffn * (1 + settings.gated), width),
            "down": (width, ffn),
            "dense": (width, width),
            "logits": (settings.vocab_size if settings.decoder else outputs, width),
        }[kind]
        # The model keeps `down` as [out, in], and a decoder's logits like the table they may be.
        yield (
            "kernel",
            "weight",
            shape,
            kind != "down" and not (settings.decoder and kind == "logits"),
        )
        if kind not in settings.unbiased:
            yield "bias", "bias", shape[:1], False


def to_ours(rows: list[Row], tensors: Arrays) -> Arrays:
    """Empties `tensors` on the way, so that the weights are never held twice."""
    arrays = {}
    for row in rows:
        parts = [tensors.pop(name) for name in row.theirs]
        stacked = np.concatenate(parts) if len(parts) > 1 else parts[0]
        arrays[row.ours] = stacked.T if row.transpose else stacked
    return arrays


def to_theirs(rows: list[Row], arrays: Arrays) -> Arrays:
    tensors: Arrays = {}
    for row in rows:
        array = arrays.pop(row.ours)
        parts = np.split(array.T if row.transpose else array, len(row.theirs))
        # safetensors writes a transposed view scrambled.
        tensors |= dict(zip(row.theirs, map(np.ascontiguousarray, parts), strict=True))
    return tensors
