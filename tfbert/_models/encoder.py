"""One encoder for every family, composed as its architecture says."""

from functools import partial

import numpy as np

from tfbert._data.batching.batch import Batch
from tfbert._families.architecture import Architecture
from tfbert._models import Tensor
from tfbert._models.block import EncoderBlock
from tfbert._models.dropout import drop_features
from tfbert._models.embeddings import InputEmbeddings
from tfbert._models.layers import BuiltLayer, Dtypes, Normalization
from tfbert._models.network import Stages, State, run_stages


class EncoderStack(BuiltLayer):
    def __init__(
        self, architecture: Architecture, dtypes: Dtypes, used_ids: np.ndarray | None
    ) -> None:
        super().__init__("encoder")
        self.architecture = architecture
        self.embeddings = InputEmbeddings(architecture, used_ids)
        first = EncoderBlock(0, architecture, dtypes)
        shared = first if architecture.shares_layers else None
        numbers = range(1, architecture.num_layers)
        self.blocks = [first, *(EncoderBlock(i, architecture, dtypes, shared) for i in numbers)]
        if architecture.norm.comes_first:
            self.norm = Normalization("final.norm", architecture.width, architecture.norm)

    def stages(
        self, batch: Batch, dropout_seeds: Tensor | None, is_partial: bool = False
    ) -> Stages:
        """If `is_partial`, the last block computes only `batch.tokens_read`."""
        stages: Stages = {"embeddings": lambda _: self.embeddings(batch, dropout_seeds)}
        for block in self.blocks:
            is_last = block is self.blocks[-1]
            stages[block.name] = partial(
                block.run,
                batch=batch,
                dropout_seeds=dropout_seeds,
                is_partial=is_partial and is_last,
            )
        if self.architecture.norm.comes_first:
            stages["final"] = partial(self._final_norm, dropout_seeds=dropout_seeds)
        return stages

    def call(self, batch: Batch) -> Tensor:
        """Return every token's last hidden state, without dropout."""
        *_, last = run_stages(self.stages(batch, None)).values()
        return last.hidden

    def _final_norm(self, state: State, dropout_seeds: Tensor | None) -> State:
        rate = self.architecture.final_dropout
        return State(drop_features(self.norm(state.hidden), dropout_seeds, rate, "final"))
