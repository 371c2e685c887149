"""A checkpoint's tensors, by the names in its family's weight table, checked against it."""

import numpy as np

from tfbert._base.errors import TfbertError, listing
from tfbert._checkpoints.formats.stored import Stored
from tfbert._families.architecture import Architecture
from tfbert._families.family import Family

StoredTensors = dict[str, Stored]

# How names start in a checkpoint that has no head, and so no prefix for its encoder.
_BARE_STARTS = ("embeddings", "encoder.", "transformer.", "pooler.", "layers.", "final_norm.")
_SHARED_TABLE = "shared.weight"
_OUTPUT_TABLE = "lm_head.weight"
_COPIES_OF_SHARED = ("encoder.embed_tokens.weight", "decoder.embed_tokens.weight", _OUTPUT_TABLE)


def by_standard_name(tensors: list[Stored], family: Family) -> StoredTensors:
    """Undo the ways in which published checkpoints name the same tensor."""
    # DeBERTa's pooler is part of its head, where BERT's is part of its encoder.
    in_heads = {name for head in family.heads.values() for names in head.values() for name in names}
    stored = {}
    for tensor in tensors:
        name = tensor.name.removeprefix("module.").removeprefix("_orig_mod.")  # PyTorch's wrappers
        name = name.replace("LayerNorm.gamma", "LayerNorm.weight")
        name = name.replace("LayerNorm.beta", "LayerNorm.bias")
        if name.startswith(_BARE_STARTS) and name.rpartition(".")[0] not in in_heads:
            name = family.tensor_prefix + name
        stored[name] = tensor
    return stored


def with_shared_table(stored: StoredTensors) -> StoredTensors:
    """Let any copy of an encoder-decoder's token table stand for it."""
    for name in (_SHARED_TABLE, *_COPIES_OF_SHARED):
        if name in stored:
            return stored | {_SHARED_TABLE: stored[name]}
    return stored


def is_output_tied(stored: StoredTensors) -> bool:
    """Return whether the token table gives the logits. As in transformers, the tensors decide."""
    if _OUTPUT_TABLE not in stored:
        return True
    return np.array_equal(stored[_OUTPUT_TABLE].read(), stored[_SHARED_TABLE].read())


def require_body(
    stored: StoredTensors,
    family: Family,
    architecture: Architecture,
    source: str,
    other_head: str | None,
) -> None:
    """Refuse a checkpoint that lacks a tensor of the pre-trained model, or has it misshapen."""
    shapes = {name: row.shape for row in family.body_rows(architecture) for name in row.theirs}
    missing = [name for name in shapes if name not in stored]
    if missing and other_head and family.pretrained_head:
        raise TfbertError(
            f"{source} has {other_head}, which tfbert cannot run. Choose a {family.class_prefix} "
            f"that {family.pretrained_head.purpose}, or an encoder such as BERT."
        )
    if missing:
        raise TfbertError(
            f"{source} lacks {len(missing)} of the {len(shapes)} tensors that its config needs: "
            f"{listing(missing, most=3)}. Give a whole checkpoint, with its own config.json."
        )
    wrong = [name for name, shape in shapes.items() if stored[name].shape != shape]
    if wrong:
        raise TfbertError(
            f"{source} has {len(wrong)} tensors whose shapes do not fit its config: {wrong[0]} is "
            f"{list(stored[wrong[0]].shape)}, not {list(shapes[wrong[0]])}. Give the weights their "
            "own config.json."
        )
