"""A checkpoint's tensors, by the names in its family's weight table, checked against it."""

import re

import numpy as np

from tfbert._base.errors import TfbertError, listing
from tfbert._checkpoints.formats.stored import Stored
from tfbert._families.architecture import Architecture
from tfbert._families.family import Family
from tfbert._families.heads import MASKED_LM

StoredTensors = dict[str, Stored]

# How names start in a checkpoint that has no head, and so no prefix for its encoder.
_BARE_STARTS = (
    "embeddings",
    "encoder.",
    "transformer.",
    "pooler.",
    "layers.",
    "final_norm.",
    "shared.",
    "decoder.",
)
_OUTPUT_TABLE = "lm_head.weight"
_COPIES_OF_TABLE = ("shared.weight", "encoder.embed_tokens.weight", "decoder.embed_tokens.weight")


def by_standard_name(tensors: list[Stored], family: Family) -> StoredTensors:
    """Undo the ways in which published checkpoints name the same tensor."""
    stored = {}
    for tensor in tensors:
        names = standard_names(tensor.name, family)
        for number, name in enumerate(names):
            stored[name] = tensor if len(names) == 1 else _part(tensor, name, number, len(names))
    if MASKED_LM in family.heads:
        # Where a checkpoint has two biases for its words, transformers' logits take the decoder's.
        words = family.heads[MASKED_LM]["head.words"][0]
        if f"{words}.decoder.bias" in stored:
            stored[f"{words}.bias"] = stored[f"{words}.decoder.bias"]
    return stored


def has_own_word_table(stored: StoredTensors, family: Family) -> bool:
    """Return whether a masked-LM head's logits come from other weights than the embeddings."""
    words = family.heads[MASKED_LM]["head.words"][0]
    own = stored.get(f"{words}.decoder.weight") or stored.get(f"{words}.weight")
    table = stored.get(family.body["embeddings.tokens"][0] + ".weight")
    return bool(own and table and not np.array_equal(own.read(), table.read()))


def standard_names(name: str, family: Family) -> list[str]:
    """Return a published tensor's name in the weight table, or the names of those that it joins."""
    name = name.removeprefix("module.").removeprefix("_orig_mod.")  # PyTorch's wrappers
    name = name.replace("LayerNorm.gamma", "LayerNorm.weight")
    names = [name.replace("LayerNorm.beta", "LayerNorm.bias")]
    for pattern, replacements in family.published_names.items():
        if re.search(pattern, names[0]):
            names = [re.sub(pattern, new, old) for old in names for new in replacements]
    # DeBERTa's pooler is part of its head, where BERT's is part of its encoder.
    in_heads = {each for head in family.heads.values() for own in head.values() for each in own}
    is_bare = names[0].startswith(_BARE_STARTS) and names[0].rpartition(".")[0] not in in_heads
    return [family.tensor_prefix + name for name in names] if is_bare else names


def _part(tensor: Stored, name: str, number: int, count: int) -> Stored:
    return tensor.changed(name, lambda array: np.split(array, count)[number])


def with_shared_table(stored: StoredTensors, family: Family) -> StoredTensors:
    """Let any copy of an encoder-decoder's token table stand for it."""
    copies = [family.tensor_prefix + name for name in _COPIES_OF_TABLE]
    for name in (*copies, _OUTPUT_TABLE):
        if name in stored:
            return stored | {copies[0]: stored[name]}
    return stored


def is_output_tied(stored: StoredTensors, family: Family) -> bool:
    """Return whether the token table gives the logits. As in transformers, the tensors decide."""
    if _OUTPUT_TABLE not in stored:
        return True
    table = stored[family.tensor_prefix + _COPIES_OF_TABLE[0]]
    return np.array_equal(stored[_OUTPUT_TABLE].read(), table.read())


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
    for name in family.zero_tensors:
        if name in stored and stored[name].read().any():
            raise TfbertError(
                f"{name} in {source} is not zero, and tfbert lacks that tensor. Choose another "
                "checkpoint."
            )
