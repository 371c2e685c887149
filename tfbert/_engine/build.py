"""The Keras network for a checkpoint and a task."""

from pkgutil import resolve_name

import numpy as np

from tfbert._contracts.model_spec import ModelSpec
from tfbert._families.int8 import quantize_kernels
from tfbert._families.weights import Arrays, to_ours
from tfbert._kernels.library import instruction_set
from tfbert._models.layers import Dtypes, starting_from
from tfbert._models.network import Network


def build_network(
    spec: ModelSpec, arrays: Arrays, dtypes: Dtypes, used_ids: np.ndarray | None = None
) -> Network:
    """`arrays` are the weights by our names, and are emptied on the way.

    With `used_ids`, in rising order, an encoder holds only those tokens' embeddings.
    """
    network_type = resolve_name(spec.task.network)
    network_type.add_tied_arrays(arrays)
    with starting_from(arrays):
        network = network_type(spec.architecture, len(spec.task.labels), dtypes, used_ids)
    arrays.clear()
    return network


def load_network(spec: ModelSpec, tensors: Arrays, precision: str) -> Network:
    """Return a network that only predicts, whose kernels are cast or packed once, here."""
    arrays = to_ours(spec.rows, tensors)
    if precision != "int8":
        return build_network(spec, arrays, Dtypes(precision, kernel=precision))
    if instruction_set():
        return build_network(spec, arrays, Dtypes("int16", kernel="int8"))
    quantize_kernels(spec.rows, arrays)
    return build_network(spec, arrays, Dtypes("float32", kernel="int8"))
