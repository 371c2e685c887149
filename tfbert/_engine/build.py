"""The Keras network for a checkpoint and a task."""

from pkgutil import resolve_name

import numpy as np

from tfbert._families.weights import Arrays, to_ours
from tfbert._models.layers import Dtypes
from tfbert._models.network import Network
from tfbert._specs.model_spec import ModelSpec


def build_network(spec: ModelSpec, dtypes: Dtypes, used_ids: np.ndarray | None = None) -> Network:
    """With `used_ids`, in rising order, an encoder holds only those tokens' embeddings."""
    network_type = resolve_name(spec.task.network)
    return network_type(spec.architecture, len(spec.task.labels), dtypes, used_ids)


def load_network(spec: ModelSpec, tensors: Arrays, precision: str) -> Network:
    """Return a network that only predicts, whose kernels are cast once, here."""
    network = build_network(spec, Dtypes(precision, kernel=precision))
    network.load(to_ours(spec.rows, tensors))
    return network
