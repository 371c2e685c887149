"""Signs that a tokenizer does not belong to its weights."""

from typing import Any

from tokenizers import Tokenizer

from tfbert._base.console import warn
from tfbert._base.errors import TfbertError
from tfbert._checkpoints.tokenizer import CheckpointTokenizer
from tfbert._families.architecture import Architecture

_MOST_PADDING_ROWS = 128  # tables are often rounded up for speed
_CASED_SHARE = 0.02
_WORDS_TO_JUDGE = 100


def check_fit(
    tokenizer: CheckpointTokenizer,
    architecture: Architecture,
    config: dict[str, Any],
    source: str,
    is_trusted: bool,
) -> None:
    rows = architecture.embeddings.vocab_size
    fast = tokenizer.cut_at(None)
    vocabulary = fast.get_vocab()
    size = max(vocabulary.values()) + 1
    misfit = f"the tokenizer of {source} does not fit its weights"
    fix = "Copy in the tokenizer files that the weights were trained with"
    sizes = f"its vocabulary has {size:,} tokens, and the embeddings {rows:,} rows"
    if size > rows:
        raise TfbertError(f"{misfit}: {sizes}. {fix}.")
    if not fast.num_special_tokens_to_add(False):
        raise TfbertError(f"{misfit}: it adds no start token, which the head reads. {fix}.")
    doubt = sizes if rows - size > _MOST_PADDING_ROWS else _wrong_case(fast, vocabulary)
    # The pad id matters only where positions are counted from it, as in RoBERTa.
    learned = architecture.positions.learned
    if learned and learned.padding_id not in (None, tokenizer.pad_id):
        doubt = f"it pads with id {tokenizer.pad_id}, and the config with {learned.padding_id}"
    if doubt and not is_trusted:
        raise TfbertError(
            f"{misfit}: {doubt}. {fix}, or, if these are, "
            'add "trust_tokenizer": true to config.json.'
        )
    if doubt and "tfbert" not in config:
        warn(f"the tokenizer of {source} may not fit its weights: {doubt}.")


def lower_cases(tokenizer: Tokenizer) -> bool:
    return bool(tokenizer.normalizer) and tokenizer.normalizer.normalize_str("A") == "a"


def has_capitals(vocabulary: dict[str, int]) -> bool | None:
    """Return whether the vocabulary is cased, or None if it has too few words to tell."""
    words = [token for token in vocabulary if token.isascii() and token.isalpha()]
    if len(words) < _WORDS_TO_JUDGE:
        return None
    return sum(not word.islower() for word in words) > _CASED_SHARE * len(words)


def _wrong_case(tokenizer: Tokenizer, vocabulary: dict[str, int]) -> str | None:
    is_cased = has_capitals(vocabulary)
    if is_cased is None:
        return None
    lowers = lower_cases(tokenizer)
    if is_cased and lowers:
        return "it lower-cases text, but the vocabulary is cased (see do_lower_case)"
    if not is_cased and not lowers:
        return "it keeps capitals, but the vocabulary is uncased (see do_lower_case)"
    return None
