"""A SentenceTransformer with a last dense module for the logits."""

from typing import Any

import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from torch.nn import functional

from tfbert._tasks.embedding.reference import EmbedderReference


class ClassesReference(EmbedderReference):
    @classmethod
    def layers(cls, whole: SentenceTransformer, labels: int) -> list[Any]:
        whole.truncate_dim = None
        layers = super().layers(whole, labels)
        if not isinstance(layers[-1], modules.Normalize):
            layers.append(modules.Normalize())
        width = whole.get_embedding_dimension()
        return [*layers, modules.Dense(width, labels, activation_function=torch.nn.Identity())]

    def loss(self, vectors: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return functional.cross_entropy(vectors[:, 0], labels)


class MultiHotReference(ClassesReference):
    def loss(self, vectors: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return functional.binary_cross_entropy_with_logits(vectors[:, 0], labels.float())
