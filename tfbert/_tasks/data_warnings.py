"""Signs that data will train a poor model, or give a score that flatters it."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tokenizers import Tokenizer

from tfbert._base.errors import listing
from tfbert._data.batching.tokens import Tokens
from tfbert._data.columns.examples import Examples, Texts
from tfbert._data.readers.table import LISTS, TEXT, is_list
from tfbert._tasks.base import Task

_RARE = 0.1  # of an even share of the rows
_MANY_UNKNOWN = 0.02


def data_warnings(
    task: Task,
    train: Examples,
    targets: np.ndarray,
    scored: Examples | None,
    held_out: np.ndarray | None = None,
) -> Iterator[str]:
    """`held_out` are the examples of `train` that are scored, where there is no `scored`."""
    if scored and is_list(scored.texts[0]) != is_list(train.texts[0]):
        scored = None
    codes = _text_codes([part.texts for part in (train, scored) if part])
    own = codes[: len(train)]

    first = np.zeros(codes.max() + 1, np.int64)
    first[own[::-1]] = np.arange(len(own))[::-1]
    again = np.flatnonzero(first[own] != np.arange(len(own)))
    differs = targets[again] != targets[first[own[again]]]
    clashes = again[differs.any(axis=1) if differs.ndim > 1 else differs]
    if clashes.size and task.head != "target":  # a text has many good summaries
        pair = train.rows[[first[own[clashes[0]]], clashes[0]]]
        yield (
            f"{_texts(len(np.unique(own[clashes])))} in {train.table.source} more than once, with "
            f"different labels, as in {train.table.where(pair)}."
        )

    is_learned = np.zeros(len(first), bool)
    is_learned[own if held_out is None else np.delete(own, held_out)] = True
    if scored or held_out is not None:
        part, rows = (scored, np.arange(len(scored))) if scored else (train, np.array(held_out))
        if (shared := rows[is_learned[(codes[len(train) :] if scored else own)[rows]]]).size:
            yield (
                f"{_texts(len(shared))} among both the {len(rows):,} scored rows and the training "
                f"rows, which flatters the scores: {part.table.where(part.rows[shared])} of "
                f"{part.table.source}."
            )
    yield from _rare_labels(task.counts(targets), len(targets))
    if targets.dtype == bool and targets.shape[1] > 1 and (targets.sum(axis=1) == 1).all():
        yield (
            "every row has exactly one label. If a text can never have two, or none, set --task "
            "classification."
        )


def token_warnings(tokenizer: Tokenizer, tokens: Tokens, source: str) -> Iterator[str]:
    unknown = _unknown_id(tokenizer)
    blocks = range(0, len(tokens.ids), 1 << 22)
    count = sum(np.count_nonzero(tokens.ids[at : at + (1 << 22)] == unknown) for at in blocks)
    if (share := count / max(1, len(tokens.ids) - 2 * len(tokens))) > _MANY_UNKNOWN:
        yield (
            f"{share:.0%} of the tokens in {source} are unknown to the model. Check the file's "
            "encoding, or choose a model for its language."
        )


def target_warnings(tokenizer: Tokenizer, targets: np.ndarray, source: str) -> Iterator[str]:
    """A model can write only what its tokenizer can spell."""
    texts = [target for target in targets if isinstance(target, str)]
    characters: set[str] = set()
    for text in texts:
        characters.update(text)
    unknown = _unknown_id(tokenizer)
    lost = {c for c in characters if unknown in tokenizer.encode(c, add_special_tokens=False).ids}
    if "\n" in characters and "\n" not in tokenizer.decode(tokenizer.encode("a\nb").ids):
        lost.add("\n")
    affected = [text for text in texts if not lost.isdisjoint(text)]
    if affected:
        yield (
            f"{len(affected):,} of {len(texts):,} targets in {source} have characters that this "
            f"model's tokenizer cannot write: {listing(map(repr, sorted(lost)))}. Its outputs will "
            "lack them. Replace them in the targets, or choose a model with another vocabulary."
        )


def _unknown_id(tokenizer: Tokenizer) -> int:
    """-1 if every text can be spelled."""
    for name in filter(None, (getattr(tokenizer.model, "unk_token", None), "<unk>")):
        if tokenizer.token_to_id(name) is not None:
            return tokenizer.token_to_id(name)
    return -1


def _rare_labels(counts: dict[str, int], rows: int) -> Iterator[str]:
    if absent := [label for label, count in counts.items() if not count]:
        yield f"no training row has these labels, so they cannot be learned: {listing(absent)}."
    if rare := [(n, label) for label, n in counts.items() if 0 < n < _RARE * rows / len(counts)]:
        yield (
            f"these labels are rare in the {rows:,} rows: "
            f"{listing(f'{label} ({count:,})' for count, label in sorted(rare))}. "
            "--class-weights balanced gives them more weight."
        )


def _texts(count: int) -> str:
    return "1 text is" if count == 1 else f"{count:,} texts are"


def _text_codes(parts: list[Texts]) -> np.ndarray:
    """A number for each example of the parts, which equal texts or pairs share."""
    codes = None
    for columns in zip(*parts, strict=True):
        cells = pa.chunked_array([chunk for column in columns for chunk in column.chunks])
        if is_list(cells):
            cells = pc.binary_join(cells.cast(LISTS), pa.scalar(" ", TEXT))
        own = _codes(cells)
        codes = own if codes is None else _codes(pa.chunked_array([codes * len(own) + own]))
    assert codes is not None
    return codes


def _codes(cells: pa.ChunkedArray) -> np.ndarray:
    chunks = cells.dictionary_encode().chunks
    return np.concatenate([chunk.indices.to_numpy() for chunk in chunks]).astype(np.int64)
