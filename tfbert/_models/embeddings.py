"""From token ids to the first hidden state, on a flat axis of T tokens."""

import numpy as np
from keras import ops

from tfbert._data.batching.batch import Batch
from tfbert._families.architecture import Architecture
from tfbert._models import Tensor
from tfbert._models.disentangled import Distances
from tfbert._models.dropout import drop_features
from tfbert._models.layers import FLOAT32, BuiltLayer, EmbeddingTable, Linear, Normalization
from tfbert._models.network import State
from tfbert._models.positions import RelativeBias, position_rows


class InputEmbeddings(BuiltLayer):
    """With `used_ids`, which are token ids in rising order, the table holds only their rows."""

    def __init__(self, architecture: Architecture, used_ids: np.ndarray | None) -> None:
        super().__init__("embeddings")
        self.architecture = architecture
        embeddings = architecture.embeddings
        learned = architecture.positions.learned
        relative = architecture.positions.relative
        width = embeddings.width

        self.row_of_id = None
        rows = embeddings.vocab_size
        padding_index = embeddings.padding_id
        if used_ids is not None:
            rows = len(used_ids)
            self.row_of_id = np.zeros(embeddings.vocab_size, np.int32)
            self.row_of_id[used_ids] = np.arange(rows)
            is_padding_used = padding_index in used_ids
            padding_index = int(self.row_of_id[padding_index]) if is_padding_used else None
        self.tokens = EmbeddingTable("embeddings.tokens", rows, width, padding_index)

        if learned:
            self.positions = EmbeddingTable(
                "embeddings.positions", learned.rows, width, learned.padding_id
            )
        if embeddings.num_segments:
            self.segments = EmbeddingTable("embeddings.segments", embeddings.num_segments, width)
        if embeddings.has_norm:
            self.norm = Normalization("embeddings.norm", width, architecture.norm)
        if architecture.projects_embeddings:
            self.project = Linear(
                "embeddings.project", width, architecture.width, FLOAT32, has_bias=True
            )
        if relative:
            num_heads = architecture.attention.num_heads
            self.relative = RelativeBias(
                "embeddings.relative", relative, num_heads, is_bidirectional=True
            )
        if architecture.positions.disentangled:
            self.distances = Distances("embeddings.distances", architecture)

    def of_tokens(self, ids: Tensor) -> Tensor:
        return self.tokens(ids if self.row_of_id is None else ops.take(self.row_of_id, ids))

    def call(self, batch: Batch, dropout_seeds: Tensor | None) -> State:
        embeddings = self.architecture.embeddings
        positions = self.architecture.positions
        hidden = self.of_tokens(batch.token_ids)
        if embeddings.num_segments > 1 and embeddings.reads_segments:
            hidden += self.segments(batch.segment_ids)
        elif embeddings.num_segments:  # LiteRT folds a look-up of zeros to an empty tensor
            hidden += self.segments.table[0]
        if positions.learned:
            hidden += self.positions(position_rows(batch, positions.learned))
        if embeddings.has_norm:
            hidden = self.norm(hidden)
        hidden = drop_features(hidden, dropout_seeds, embeddings.dropout, self.name)
        if self.architecture.projects_embeddings:
            hidden = self.project(hidden)
        if positions.relative:
            return State(hidden, self.relative(batch.sequence_ids))
        if positions.disentangled:
            return State(hidden, distances=self.distances(batch))
        return State(hidden)
