"""The layers between an encoder's hidden states and the logits."""

from tfbert._families.architecture import Architecture, HeadLayers
from tfbert._models import Tensor
from tfbert._models.dropout import drop_features
from tfbert._models.layers import ACTIVATIONS, FLOAT32, BuiltLayer, Linear, Normalization


class Head(BuiltLayer):
    """[rows, D] to [rows, outputs], in float32.

    It is too small to gain from a lower precision, which would round its results.
    """

    def __init__(self, architecture: Architecture, layers: HeadLayers, outputs: int) -> None:
        super().__init__("head")
        self.description = layers
        width = architecture.width
        if layers.dense:
            self.dense = Linear("head.dense", width, width, FLOAT32, layers.dense.has_bias)
        if layers.dense and layers.dense.has_norm:
            self.norm = Normalization("head.norm", width, architecture.norm)
        self.logits = Linear("head.logits", width, outputs, FLOAT32, has_bias=True)

    def call(self, hidden: Tensor, dropout_seeds: Tensor | None) -> Tensor:
        dense = self.description.dense
        if dense:
            hidden = drop_features(hidden, dropout_seeds, dense.input_dropout, self.dense.name)
            hidden = ACTIVATIONS[dense.activation](self.dense(hidden))
        if dense and dense.has_norm:
            hidden = self.norm(hidden)
        hidden = drop_features(hidden, dropout_seeds, self.description.dropout, self.logits.name)
        return self.logits(hidden)
