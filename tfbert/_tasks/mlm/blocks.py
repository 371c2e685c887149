"""Long texts cut into blocks that each fit the model, so that all of a text is learned from."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tokenizers import Tokenizer

from tfbert._data.columns.examples import Examples
from tfbert._data.readers.table import TEXT

# A tokenizer takes 200 bytes a character, so it gets a huge text in pieces that end before a space.
_PIECE = re.compile(r"(?s).{1,65536}(?:\Z|(?=\s))|.{65536}")
_MARGIN_TOKENS = 2  # a cut can change the tokens beside it


def in_blocks(examples: Examples, tokenizer: Tokenizer, max_length: int) -> Examples:
    """Return an example for each block. `tokenizer` must not truncate."""
    (column,) = examples.texts
    room = max_length - tokenizer.num_special_tokens_to_add(False)
    # No token is shorter than a byte.
    may_be_long = np.flatnonzero(pc.binary_length(column).to_numpy() >= room)
    by_example = {}
    for example, text in zip(may_be_long.tolist(), column.take(may_be_long), strict=True):
        pieces = _PIECE.findall(text.as_py())
        blocks = [block for piece in pieces for block in _blocks(piece, tokenizer, room)]
        if len(blocks) > 1:
            by_example[example] = blocks
    if not by_example:
        return examples
    all_blocks = [
        by_example.get(example, [text]) for example, text in enumerate(column.to_pylist())
    ]
    return replace(
        examples,
        rows=np.repeat(examples.rows, list(map(len, all_blocks))),
        texts=(pa.chunked_array([[block for blocks in all_blocks for block in blocks]], TEXT),),
    )


def _blocks(text: str, tokenizer: Tokenizer, room: int) -> Iterator[str]:
    """Yield blocks of about equal length, which end with a word where they can."""
    encoding = tokenizer.encode(text, add_special_tokens=False)
    words = encoding.word_ids
    offsets = encoding.offsets
    most = max(1, room - _MARGIN_TOKENS)
    first_token = 0
    first_character = 0
    while len(words) - first_token > (most if first_token else room):
        left = len(words) - first_token
        end = first_token + math.ceil(left / math.ceil(left / most))
        starts_a_word = (at for at in range(end, first_token, -1) if words[at] != words[at - 1])
        end = next(starts_a_word, end)
        cut = offsets[end - 1][1]
        yield text[first_character:cut]
        first_token = end
        first_character = cut
    if text[first_character:].strip():
        yield text[first_character:]
