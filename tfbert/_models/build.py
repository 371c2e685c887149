"""The model for a checkpoint and a task."""

import numpy as np

from tfbert._checkpoints.family import Arrays, to_ours
from tfbert._checkpoints.head import Start
from tfbert._models.classifier import Classifier
from tfbert._models.encoder_decoder import EncoderDecoder
from tfbert._models.layers import Types
from tfbert._models.network import Network


def build(start: Start, types: Types, vocabulary: np.ndarray | None = None) -> Network:
    """With a `vocabulary` of rising token ids, an encoder holds only their embeddings."""
    settings, task = start.checkpoint.settings, start.task
    if settings.decoder:
        return EncoderDecoder(settings, types)
    return Classifier(settings, task.head, len(task.labels), types, vocabulary)


def load_network(start: Start, tensors: Arrays, precision: str) -> Network:
    """A model that only predicts, whose kernels are cast once, here."""
    model = build(start, Types(precision, kernel=precision))
    model.load(to_ours(start.rows, tensors))
    return model
