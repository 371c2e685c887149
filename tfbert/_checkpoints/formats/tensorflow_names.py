"""The tensors of transformers 4's TensorFlow models, as its PyTorch models have them."""

import re

import numpy as np

from tfbert._checkpoints.formats.stored import Stored

_LEAVES = {"kernel": "weight", "embeddings": "weight", "gamma": "weight", "beta": "bias"}


def from_tensorflow(tensor: Stored) -> Stored:
    """Convert a tensor like `bert/tf_bert_model/bert/encoder/layer_._0/output/dense/kernel:0`."""
    *path, leaf = re.sub(r":\d+$", "", tensor.name).split("/")
    # Before the variable's own scope come its layer's name, and then the model's.
    path = path[1:] if path[0].startswith("tf_") else path
    path = path[max((i for i, part in enumerate(path) if part == path[0]), default=0) :]
    name = ".".join([*path, _LEAVES.get(leaf, leaf)]).replace("_._", ".")
    return tensor.changed(name, np.transpose if leaf == "kernel" else np.asarray)
