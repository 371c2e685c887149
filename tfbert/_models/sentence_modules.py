"""sentence-transformers' modules: from an encoder's hidden states to each slot's vector."""

from keras import ops

from tfbert._data.batching.batch import Batch
from tfbert._families.architecture import Norm
from tfbert._families.embedder import VECTOR_NORM_EPSILON, Projection, VectorDropout, VectorNorm
from tfbert._models import Tensor
from tfbert._models.dropout import drop_features, seeds_at
from tfbert._models.layers import ACTIVATIONS, FLOAT32, BuiltLayer, Linear, Normalization
from tfbert._models.network import Network
from tfbert._models.pooling import pooled, unit_length

_NORM = Norm(epsilon=VECTOR_NORM_EPSILON)


class Dense(BuiltLayer):
    def __init__(self, name: str, projection: Projection) -> None:
        super().__init__(name)
        self.projection = projection
        widths = (projection.input_width, projection.width)
        self.linear = Linear(name, *widths, FLOAT32, projection.has_bias)
        self.residual = None
        if projection.has_residual and projection.input_width != projection.width:
            self.residual = Linear(f"{name}.residual", *widths, FLOAT32, has_bias=False)

    def call(self, vectors: Tensor) -> Tensor:
        outputs = ACTIVATIONS[self.projection.activation](self.linear(vectors))
        if self.residual:
            return outputs + self.residual(vectors)
        return outputs + vectors if self.projection.has_residual else outputs


class SentenceNetwork(Network):
    """A network whose head may be made of those modules."""

    def add_modules(self) -> None:
        assert self.architecture.embedder
        layers = self.architecture.embedder.numbered_layers.items()
        self.dense_layers = {
            str(number): Dense(f"head.dense_{number}", layer)
            for number, layer in layers
            if isinstance(layer, Projection)
        }
        norms = {
            str(number): Normalization(f"head.norm_{number}", layer.width, _NORM)
            for number, layer in layers
            if isinstance(layer, VectorNorm)
        }
        if norms:
            self.norms = norms

    def vectors(self, hidden: Tensor, batch: Batch, dropout_seeds: Tensor | None) -> Tensor:
        embedder = self.architecture.embedder
        assert embedder
        vectors = hidden
        if not self.cls_only:
            parts = [
                pooled(hidden, batch, how, embedder.skipped_tokens) for how in embedder.poolings
            ]
            vectors = ops.concatenate(parts, axis=1)
        for number, layer in embedder.numbered_layers.items():
            if isinstance(layer, Projection):
                vectors = self.dense_layers[str(number)](vectors)
            elif isinstance(layer, VectorNorm):
                vectors = self.norms[str(number)](vectors)
            elif isinstance(layer, VectorDropout):
                seeds = seeds_at(dropout_seeds, batch.starts)
                vectors = drop_features(vectors, seeds, layer.rate, f"head.dropout_{number}")
            else:
                vectors = unit_length(vectors)
        return vectors[:, : embedder.width] if embedder.kept_width else vectors
