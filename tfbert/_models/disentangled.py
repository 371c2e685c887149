"""DeBERTa's additions to a block: scores against distances, and a convolution.

R rows of L tokens; H heads of width E; T tokens of width D. A text lies in one piece, so two of
its tokens are as far apart in a packed row as they would be alone.
"""

import numpy as np
from keras import ops

from tfbert._data.batching.batch import Batch
from tfbert._families.architecture import Architecture, Attention, DisentangledPositions
from tfbert._models import Tensor
from tfbert._models.attention import RowGroup
from tfbert._models.dropout import drop_features
from tfbert._models.kernels import current_kernels
from tfbert._models.layers import ACTIVATIONS, BuiltLayer, Dtypes, Normalization
from tfbert._models.slots import token_slots


def distance_rows(positions: DisentangledPositions) -> np.ndarray:
    """Return the table's row for each offset of a key from its query, from -N to N.

    Larger offsets share the first row or the last.
    """
    limit = 2 * (positions.max_distance or positions.buckets)
    distances = np.arange(limit, -limit - 1, -1)
    if positions.max_distance:
        exact = positions.buckets // 2
        # In float32, as transformers has it, since some distances lie exactly on a boundary.
        ratios = np.maximum(np.abs(distances), exact).astype(np.float32) / np.float32(exact)
        largest = np.float32((positions.max_distance - 1) / exact)
        logs, whole = (np.log(x, dtype=np.float64).astype(np.float32) for x in (ratios, largest))
        shared = np.ceil(logs / whole * np.float32(exact - 1)) + exact
        distances = np.where(np.abs(distances) <= exact, distances, shared * np.sign(distances))
    return np.clip(distances + positions.buckets, 0, 2 * positions.buckets - 1).astype(np.int32)


class Distances(BuiltLayer):
    """The vectors of distances, which all layers share."""

    def __init__(self, name: str, architecture: Architecture) -> None:
        super().__init__(name)
        positions = architecture.positions.disentangled
        assert positions
        self.rows = distance_rows(positions)
        self.table = self.weight("table", 2 * positions.buckets, architecture.width)
        self.norm = None
        if positions.has_norm:
            self.norm = Normalization(f"{name}.norm", architecture.width, architecture.norm)

    def call(self, batch: Batch) -> Tensor:
        """Return a vector for each offset from -L to L, where L is the widest rows' width."""
        width = ops.shape(batch.sequence_ids[0])[1]
        limit = len(self.rows) // 2
        offsets = ops.arange(-width, width + 1, dtype="int32")
        rows = ops.take(self.rows, ops.minimum(ops.maximum(offsets, -limit), limit) + limit)
        vectors = ops.take(self.table, rows, axis=0)
        return self.norm(vectors) if self.norm else vectors


def distance_scores(
    group: RowGroup, by_offset: Tensor, positions: DisentangledPositions, attention: Attention
) -> Tensor:
    """Return what attention's scores gain, [R, H, L, L].

    `by_offset` is a block's queries, keys and values of the vectors that `Distances` gives.
    """
    queries, keys, _ = group.projections
    length = ops.shape(group.sequence_ids)[1]
    no_offset = ops.shape(by_offset)[0] // 2
    offsets = ops.arange(-length, length, dtype="int32")

    def against(tokens: Tensor, rows: Tensor, part: int) -> Tensor:
        vectors = by_offset[:, part * attention.width : (part + 1) * attention.width]
        vectors = ops.take(vectors, rows, axis=0)
        vectors = ops.reshape(vectors, (-1, attention.num_heads, attention.head_width))
        return _scores_by_column(tokens, ops.transpose(vectors, (1, 0, 2)), length, attention)

    scores = 0.0
    if positions.scores_queries:
        scores += ops.transpose(against(queries, no_offset + offsets, part=1), (1, 0, 2, 3))
    if positions.scores_keys:
        scores += ops.transpose(against(keys, no_offset - offsets, part=0), (1, 0, 3, 2))
    return scores * attention.scale


def _scores_by_column(
    tokens: Tensor, vectors: Tensor, length: Tensor, attention: Attention
) -> Tensor:
    """Return [H, R, L, L]: each token against each column's offset among the [H, 2L, E].

    Reading rows of 2L numbers as rows of 2L - 1 shifts each by one more, so nothing is gathered.
    """
    heads = attention.num_heads
    tokens = ops.reshape(ops.transpose(tokens, (1, 0, 2, 3)), (heads, -1, attention.head_width))
    scores = ops.cast(current_kernels().matmul(tokens, vectors, transposed=True), "float32")
    shifted = ops.reshape(scores, (heads, -1, 2 * length * length))[:, :, length:]
    return ops.reshape(shifted, (heads, -1, length, 2 * length - 1))[:, :, :, :length]


class NeighbourConvolution(BuiltLayer):
    def __init__(self, name: str, architecture: Architecture, dtypes: Dtypes) -> None:
        super().__init__(name)
        assert architecture.convolution
        self.description = architecture.convolution
        self.precision = dtypes.matmul
        self.rate = architecture.feed_forward.output_dropout
        width = architecture.width
        self.filters = self.weight("filters", width, width, self.description.size)
        self.bias = self.weight("bias", width)
        self.norm = Normalization(f"{name}.norm", width, architecture.norm)

    def neighbours(self, embeddings: Tensor, batch: Batch) -> Tensor:
        """Return [T, D * size], with zeros beyond the ends of each token's own text."""
        slots = token_slots(batch)
        count = ops.shape(slots)[0]
        size = self.description.size
        margin = size // 2
        padded = ops.pad(embeddings, [(margin, margin), (0, 0)])
        padded_slots = ops.pad(slots + 1, [(margin, margin)]) - 1
        shifted = []
        for start in range(size):
            is_own = ops.expand_dims(ops.equal(padded_slots[start : start + count], slots), 1)
            shifted.append(ops.where(is_own, padded[start : start + count], 0.0))
        return ops.reshape(ops.stack(shifted, axis=2), (-1, self.filters.shape[1] * size))

    def call(self, neighbours: Tensor, hidden: Tensor, dropout_seeds: Tensor | None) -> Tensor:
        kernel = ops.reshape(self.filters, (self.filters.shape[0], -1))
        sums = current_kernels().linear(
            neighbours, kernel, self.bias, self.precision, transposed=True
        )
        sums = drop_features(sums, dropout_seeds, self.rate, self.name)
        return self.norm(hidden + ACTIVATIONS[self.description.activation](sums))
