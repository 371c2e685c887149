"""Helpers for the tests of readers."""

import random

from tfbert import RunConfig
from tfbert._data.readers.sources import read_table
from tfbert._data.readers.table import Reading
from tfbert._training.preview import look_at

AWKWARD = ["NA", "null", 'say "hi"', "a, b; c", "two\nlines", "café", "=1+1", "it's", "a\tb", "007"]
TEXTS = [f"{word} is sentence number {i} of this file" for i, word in enumerate("abcdefghijkl")]
ROWS = [[text, ("pos", "neg")[i % 2]] for i, text in enumerate(TEXTS)]


def rows_of(table):
    return [list(row) for row in zip(*(c.to_pylist() for c in table.columns), strict=True)]


def read(path, **reading):
    return read_table(path, Reading(**reading))


def awkward_rows(rng):
    return [
        [" ".join(rng.choices(AWKWARD, k=rng.randint(3, 6))), rng.choice(["pos", "neg"])]
        for _ in range(rng.randint(12, 40))
    ]


def mutations(content, count, seed=0):
    """`content` with bytes changed, dropped, doubled or cut off, most often near its ends."""
    rng = random.Random(seed)
    for _ in range(count):
        changed = bytearray(content)
        for _ in range(rng.choice([1, 1, 2, 8])):
            at = rng.choice([1, 1, -1]) * int(len(changed) * rng.random() ** rng.choice([1, 3]))
            size = rng.choice([1, 1, 1, 4, 50])
            news = [rng.randbytes(size), b"\xff" * size, bytes(size), b"", changed[at:][:size] * 2]
            changed[at : at + size] = rng.choice(
                [*news, bytes(rng.choices(b"\"',;\t\n[{}]\\", k=size))]
            )
        yield bytes(changed[: rng.randrange(len(changed) + 1)] if rng.random() < 0.1 else changed)


def previewed(path, **settings):
    """What `tfbert preview --json` prints."""
    config = RunConfig(**{"model": "none", "train": path} | settings)
    return look_at(config, "model" in settings, lambda topic, text: None)
