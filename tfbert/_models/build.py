"""The model for a checkpoint and a task."""

import numpy as np

from tfbert._families.family import Arrays, to_ours
from tfbert._models.classifier import Classifier
from tfbert._models.encoder_decoder import EncoderDecoder
from tfbert._models.layers import Types
from tfbert._models.network import Network
from tfbert._specs.model_spec import ModelSpec


def build(spec: ModelSpec, types: Types, vocabulary: np.ndarray | None = None) -> Network:
    """With a `vocabulary` of rising token ids, an encoder holds only their embeddings."""
    settings, task = spec.checkpoint.settings, spec.task
    if settings.decoder:
        return EncoderDecoder(settings, types)
    return Classifier(settings, task.head, len(task.labels), types, vocabulary)


def load_network(spec: ModelSpec, tensors: Arrays, precision: str) -> Network:
    """A model that only predicts, whose kernels are cast once, here."""
    model = build(spec, Types(precision, kernel=precision))
    model.load(to_ours(spec.rows, tensors))
    return model
