"""From token ids back to text."""

import re

from tokenizers import decoders

from tfbert._contracts.preprocessor import Preprocessor
from tfbert._engine import tf
from tfbert._in_graph.steps import byte_signs
from tfbert._in_graph.strings import CUT, WORD_START, valid_utf8


def vocabulary(preprocessor: Preprocessor) -> list[str]:
    """Return the token of each row of the embeddings, or "" for a row that pads it."""
    size = preprocessor.checkpoint.architecture.embeddings.vocab_size
    return [preprocessor.tokenizer.id_to_token(token_id) or "" for token_id in range(size)]


def decoded(preprocessor: Preprocessor, ids: tf.Tensor) -> tf.Tensor:
    """Return a text for each row of ids, without special tokens."""
    tokenizer = preprocessor.tokenizer
    added = tokenizer.get_added_tokens_decoder()
    reads_bytes = isinstance(tokenizer.decoder, decoders.ByteLevel)
    of_sign = {sign: bytes([byte]) for byte, sign in byte_signs().items()}

    def spelled(token_id: int, token: str) -> bytes:
        if token_id in added:
            return b"" if added[token_id].special else token.encode()
        if reads_bytes:
            return b"".join(of_sign.get(sign, CUT) for sign in token)
        return token.encode()

    pieces = [spelled(*entry) for entry in enumerate(vocabulary(preprocessor))]
    texts = valid_utf8(tf.strings.reduce_join(tf.gather(pieces, ids), 1))
    if not reads_bytes:
        texts = tf.strings.regex_replace(texts, f"^{WORD_START}", "")
        texts = tf.strings.regex_replace(texts, WORD_START, " ")
    for spaced in preprocessor.checkpoint.tokenizer.closed_up:
        texts = tf.strings.regex_replace(texts, re.escape(spaced), spaced.strip())
    return texts
