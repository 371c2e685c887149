"""What sentence-transformers puts on an encoder: pooling, then layers on each text's vector."""

from dataclasses import dataclass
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
class EmbedderLayers:
    poolings: tuple[str, ...]  # their vectors are joined
    pooled_width: int
    layers: tuple[Projection | UnitLength, ...] = ()
    pools_prompt: bool = True
    skipped_tokens: int = 0  # at each text's start: a prompt that is not pooled
    kept_width: int | None = None  # if only the first numbers of a vector are given out

    @property
    def numbered_layers(self) -> dict[int, Projection | UnitLength]:
        """By their places in modules.json."""
        return dict(enumerate(self.layers, start=_FIRST_LAYER))

    @property
    def classifier_number(self) -> int:
        """The place of a few-shot model's last module, which gives its logits."""
        return _FIRST_LAYER + len(self.layers)

    @property
    def width(self) -> int:
        projections = [layer for layer in self.layers if isinstance(layer, Projection)]
        whole = projections[-1].width if projections else self.pooled_width
        return min(whole, self.kept_width or whole)

    def __str__(self) -> str:
        parts = [f"{' and '.join(self.poolings)} pooling"]
        for layer in self.layers:
            parts.append("a dense layer" if isinstance(layer, Projection) else "unit length")
        return ", then ".join(parts)


def dense_folder(number: int) -> str:
    """Return the name of a dense module's folder, with which its tensors' names start too."""
    return f"{number}_Dense"
