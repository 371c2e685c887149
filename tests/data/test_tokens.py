import itertools
import os
import random
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
import support
from support import in_torch, reviews

from tfbert._base import cache
from tfbert._base.cache import cached
from tfbert._checkpoints.opening import open_checkpoint
from tfbert._data.batching import huge_texts
from tfbert._data.batching import tokens as module
from tfbert._data.batching.distinct_words import can_tokenize_by_word
from tfbert._data.batching.long_texts import head_and_tail
from tfbert._data.batching.tokens import tokenize
from tfbert._families.registry import FAMILIES


def columns(*texts):
    return tuple(pa.chunked_array([column], pa.large_string()) for column in texts)


@pytest.mark.parametrize("pairs", [False, True])
@pytest.mark.parametrize("family", FAMILIES)
def test_ids_and_the_truncated_count_are_transformers(family, pairs, checkpoint_of):
    first = [text for text, _ in reviews(30)] + ["Straße 😭\u200b [MASK] <s>", "a"]
    texts = [first, first[::-1]][: 1 + pairs]
    _, reference = in_torch(checkpoint_of(family))
    limit = int(np.median([len(ids) for ids in reference(*texts)["input_ids"]]))
    expected = reference(*texts, truncation=True, max_length=limit)["input_ids"]
    tokenizer = open_checkpoint(str(checkpoint_of(family))).tokenizer.cut_at(limit)

    tokens = module.tokenize_cached(tokenizer, columns(*texts))

    assert [tokens.of(i).tolist() for i in range(len(tokens))] == expected
    assert tokens.truncated.tolist() == [len(ids) > limit for ids in reference(*texts)["input_ids"]]


def test_the_cache_is_keyed_by_content_and_settings_and_repairs_itself(bert, tmp_path, monkeypatch):
    tokenizer, calls, pieces = open_checkpoint(str(bert)).tokenizer, [], module._pieces
    monkeypatch.setenv("TFBERT_CACHE", str(tmp_path))
    monkeypatch.setattr(module, "_pieces", lambda *given: calls.append(1) or pieces(*given))

    def tokenized(texts, limit=9):
        before = len(calls)
        ids = module.tokenize_cached(tokenizer.cut_at(limit), columns(texts)).ids.tolist()
        return len(calls) > before, ids

    _, ids = tokenized(["good", "film"])
    assert tokenized(["good", "film"]) == (False, ids)
    assert tokenized(["goodf", "ilm"])[0]
    assert tokenized(["good", "film"], limit=8)[0]
    for file in tmp_path.glob("*/tokens-*/ids"):
        file.write_bytes(bytes(file.stat().st_size))
    assert tokenized(["good", "film"]) == (True, ids)


WRITER = """
import os, sys, time
from tfbert._base.cache import cached
def make(folder):
    print("making", flush=True)
    (folder / "a").write_text("half")
    os.kill(os.getpid(), 9) if sys.argv[1] == "dies" else time.sleep(0.5)
    (folder / "a").write_text("whole")
print((cached("key", make) / "a").read_text())
"""


def test_the_cache_survives_a_kill_and_two_runs_at_once(tmp_path, monkeypatch):
    monkeypatch.setenv("TFBERT_CACHE", str(tmp_path))

    def start(fate):
        return subprocess.Popen(
            [sys.executable, "-c", WRITER, fate], stdout=subprocess.PIPE, text=True
        )

    assert start("dies").communicate()[0] == "making\n"
    outputs = [run.communicate()[0] for run in [start("lives"), start("lives")]]
    assert sorted(outputs) == ["making\nwhole\n", "whole\n"]


def test_the_cache_is_private_and_what_a_kill_left_goes(tmp_path, monkeypatch):
    root, temporary = tmp_path / "cache", tmp_path / "temporary"
    temporary.mkdir()
    monkeypatch.setenv("TFBERT_CACHE", str(root))
    monkeypatch.setenv("TMPDIR", str(temporary))
    cached("other", lambda folder: None)
    using = "from tfbert._base import cache; cache.temporary_root(); cache.cached('other', None)\n"
    subprocess.run([sys.executable, "-c", using + WRITER, "dies"], capture_output=True)
    assert list(root.glob("*/*.partial"))
    assert list(temporary.iterdir())
    for folder in (root, *root.iterdir()):
        folder.chmod(0o755)

    subprocess.run([sys.executable, "-c", using], check=True)

    assert not list(root.glob("*/*.partial"))
    assert not list(temporary.iterdir())
    assert {folder.stat().st_mode & 0o777 for folder in (root, *root.iterdir())} == {0o700}


def test_the_cache_drops_its_oldest_entries_past_the_limit(tmp_path, monkeypatch):
    monkeypatch.setenv("TFBERT_CACHE", str(tmp_path))
    monkeypatch.setenv("TFBERT_CACHE_GIB", str(2500 / 2**30))
    entries = []
    for age in (3000, 2000, 1000):
        entries.append(cached(str(age), lambda folder: (folder / "a").write_bytes(bytes(1000))))
        os.utime(entries[-1], (time.time() - age,) * 2)
    assert [entry.exists() for entry in entries] == [False, True, True]


@pytest.mark.parametrize("side", ["right", "left"])
@pytest.mark.parametrize("family", ["bert", "roberta", "xlm-roberta"])
def test_huge_texts_are_cut_first_and_give_the_same_ids(family, side, checkpoint_of, monkeypatch):
    monkeypatch.setattr(huge_texts, "HUGE_CHARACTERS", 400)
    monkeypatch.setattr(huge_texts, "_MARGIN_TOKENS", 8)
    long, longer = (" ".join(text for text, _ in reviews(n, seed=n)) for n in (12, 24))
    texts = [long, longer, " " * 300 + long[:200], "plot" * 110, "a film", long[:390]]
    pairs = list(zip(*itertools.product(texts, texts), strict=True))
    stored = replace(open_checkpoint(str(checkpoint_of(family))).tokenizer, truncation_side=side)
    tokenizer = stored.cut_at(23)

    for given in ([texts], pairs):
        tokens = module.tokenize(tokenizer, columns(*given))
        expected = [tokenizer.encode(*row) for row in zip(*given, strict=True)]
        assert [tokens.of(i).tolist() for i in range(len(tokens))] == [e.ids for e in expected]
        assert tokens.truncated.tolist() == [bool(e.overflowing) for e in expected]
    assert len(huge_texts.Shortener(tokenizer, None).shortened([[longer]])[0][0]) < len(longer) / 3

    whole = module.tokenize(stored.cut_at(1 << 30), columns(texts))
    ends = module.tokenize(stored.cut_at(1 << 30), columns(texts), end_tokens=23)
    assert ends.lengths[1] < whole.lengths[1]
    assert head_and_tail(ends, 23).ids.tolist() == head_and_tail(whole, 23).ids.tolist()


def test_without_a_cache_or_any_disk_the_ids_are_the_same(bert, tmp_path, monkeypatch, capsys):
    tokenizer, texts = open_checkpoint(str(bert)).tokenizer.cut_at(9), columns(["good", "a film"])
    expected = module.tokenize(tokenizer, texts).ids.tolist()
    (tmp_path / "file").touch()
    monkeypatch.setenv("TFBERT_CACHE", str(tmp_path / "file"))

    assert module.tokenize_cached(tokenizer, texts).ids.tolist() == expected
    monkeypatch.setattr(cache, "temporary_root", lambda: tmp_path / "file")
    assert module.tokenize_cached(tokenizer, texts).ids.tolist() == expected
    assert capsys.readouterr().err.count("is full or read-only") == 1


@pytest.mark.parametrize("seed", range(8))
def test_distinct_words_give_the_tokenizers_own_ids(seed, monkeypatch):
    monkeypatch.setattr("tfbert._data.batching.tokens._CHUNK_ROWS", 7)
    rng = random.Random(seed)
    reference = support.tiny_tokenizer("bert")
    reference.add_tokens(["plot.a", *(["the film"] if seed == 0 else [])])
    tokenizer = reference.backend_tokenizer
    tokenizer.enable_truncation(rng.choice([3, 12, 500]))
    pieces = [
        *support.WORDS,
        "[SEP]",
        "plot.a",
        "É",
        "中",
        "x" * 101,
        *"   \t\n\u00a0\u0301\u200b\0.Σ",
    ]
    texts = ["".join(rng.choices(pieces, k=rng.randrange(30))) for _ in range(200)] + ["the film"]

    found = tokenize(tokenizer, (pa.chunked_array([texts[:50], texts[50:]], pa.large_string()),))

    expected = tokenizer.encode_batch(texts)
    assert can_tokenize_by_word(tokenizer) == (seed != 0)
    assert [found.of(row).tolist() for row in range(len(texts))] == [own.ids for own in expected]
    assert found.truncated.tolist() == [bool(own.overflowing) for own in expected]
