"""What sentence-transformers puts on an encoder: pooling, then layers on each text's vector."""

from dataclasses import dataclass, replace
from typing import Literal

# In the order in which sentence-transformers joins them, by their names in its older configs.
POOLINGS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
POOLING_OF_HEAD = {"first": "cls", "mean": "mean", "last": "lasttoken"}
_FIRST_LAYER = 2  # among the modules, after the encoder and the pooling


@dataclass(frozen=True, kw_only=True)
class Projection:
    input_width: int
    width: int
    activation: str = "linear"
    has_bias: bool = True
    has_residual: bool = False


@dataclass(frozen=True)
class UnitLength:
    kind: Literal["unit_length"] = "unit_length"


@dataclass(frozen=True, kw_only=True)
class VectorNorm:
    kind: Literal["layer_norm"] = "layer_norm"
    width: int


@dataclass(frozen=True, kw_only=True)
class VectorDropout:
    kind: Literal["dropout"] = "dropout"
    rate: float


VectorLayer = Projection | UnitLength | VectorNorm | VectorDropout
# For each kind of layer, its class in sentence-transformers and its name in a message.
_NAMES = {
    Projection: ("Dense", "a dense layer"),
    UnitLength: ("Normalize", "unit length"),
    VectorNorm: ("LayerNorm", "a layer norm"),
    VectorDropout: ("Dropout", "dropout"),
}
LAYER_CLASSES = tuple(name for name, _ in _NAMES.values())
VECTOR_NORM_EPSILON = 1e-5


@dataclass(frozen=True, kw_only=True)
class EmbedderLayers:
    poolings: tuple[str, ...]  # their vectors are joined
    pooled_width: int
    layers: tuple[VectorLayer, ...] = ()
    pools_prompt: bool = True
    skipped_tokens: int = 0  # at each text's start: a prompt that is not pooled
    kept_width: int | None = None  # if only the first numbers of a vector are given out
    scorer: Projection | None = None  # a cross-encoder's last module, whatever its width

    @property
    def numbered_layers(self) -> dict[int, VectorLayer]:
        """By their places in modules.json."""
        return dict(enumerate(self.layers, start=_FIRST_LAYER))

    @property
    def classifier_number(self) -> int:
        """The place of a few-shot model's or a cross-encoder's last module, for the logits."""
        return _FIRST_LAYER + len(self.layers)

    def classifier(self, outputs: int) -> Projection:
        plain = Projection(input_width=self.width, width=outputs)
        return replace(self.scorer, width=outputs) if self.scorer else plain

    def with_dropout(self, rate: float | None) -> "EmbedderLayers":
        if rate is None:
            return self
        layers = (
            VectorDropout(rate=rate) if isinstance(layer, VectorDropout) else layer
            for layer in self.layers
        )
        return replace(self, layers=tuple(layers))

    @property
    def width(self) -> int:
        projections = [layer for layer in self.layers if isinstance(layer, Projection)]
        whole = projections[-1].width if projections else self.pooled_width
        return min(whole, self.kept_width or whole)

    def __str__(self) -> str:
        layers = (_NAMES[type(layer)][1] for layer in self.layers)
        return ", then ".join([f"{' and '.join(self.poolings)} pooling", *layers])


def module_class(kind: type[VectorLayer]) -> str:
    return _NAMES[kind][0]


def module_folder(number: int, kind: type[VectorLayer] = Projection) -> str:
    """Return the name of a module's folder, with which its tensors' names start too."""
    return f"{number}_{module_class(kind)}"
