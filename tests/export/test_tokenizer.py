"""The graph's tokenizer against the checkpoint's, id by id."""

import csv
import json
import random
import re
from dataclasses import replace
from pathlib import Path

import pytest
import tensorflow as tf
from support import sampled
from tokenizers import AddedToken, Tokenizer, models, normalizers, pre_tokenizers

import tfbert
from tfbert._checkpoints.opening import open_checkpoint
from tfbert._data.batching.words import without_outer_spaces
from tfbert._in_graph.characters import every_character
from tfbert._in_graph.steps import TokenizerSteps
from tfbert._in_graph.tokenizer import GraphTokenizer
from tfbert.export._probes import AWKWARD

PUBLISHED = (
    "google/bert_uncased_L-2_H-128_A-2",
    "google-bert/bert-base-cased",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
    "answerdotai/ModernBERT-base",
    "google-t5/t5-small",
    "albert/albert-base-v2",
)
ROOT = Path(tfbert.__file__).parent
JIGSAW = ROOT.parent / "data/jigsaw_toxic/dev.csv"  # not shipped; used where it is there
PIECES = [*"".join(AWKWARD), *"\u0301\u0323\u0302ª\u0600\u200d\u0e33ｶﾞ\x85\x1c\u180e▁#" * 3]
PIECES += ["<pad>", "<mask>", "[MASK]", "[mask]", "\uff1cs\uff1e", "'s", "  ", "\r\n", "aaaaa"] * 3
LOADED = {}


def mixed(pieces, count, most=30):
    rng = random.Random(0)
    return ["".join(rng.choices(pieces, k=rng.randint(0, most))) for _ in range(count)]


def real_texts():
    lines = (ROOT / "_samples/goemotions/dev.tsv").read_text(encoding="utf-8").splitlines()
    if not JIGSAW.exists():
        return lines
    with JIGSAW.open(encoding="utf-8", newline="") as file:
        return lines + [row["comment_text"] for row in csv.DictReader(file)]


def whole(original):
    """XLM-R's takes seconds to load."""
    if LOADED.get("from") is not original:
        LOADED.update({"from": original, "tokenizer": original.cut_at(None)})
    return LOADED["tokenizer"]


def assert_same(graph, original, *columns):
    found = {name: value.numpy() for name, value in graph(*map(tf.constant, columns)).items()}
    examples = list(zip(*columns, strict=True)) if len(columns) == 2 else columns[0]
    (tokenizer := whole(original)).enable_truncation(
        graph.max_length, direction=original.truncation_side
    )
    for row, encoding in enumerate(tokenizer.encode_batch(examples)):
        real = found["padding_mask"][row] == 1
        assert found["token_ids"][row][real].tolist() == encoding.ids, examples[row]
        assert found["segment_ids"][row][real].tolist() == encoding.type_ids, examples[row]


def assert_same_offsets(graph, original, texts):
    found = graph.with_offsets(tf.constant(texts))
    parts = (found.offsets.starts, found.offsets.ends, found.offsets.is_visible)
    rows = found.ids.with_values(tf.stack([tf.cast(part, tf.int64) for part in parts], 1))
    (tokenizer := whole(original)).no_truncation()
    encodings = tokenizer.encode_batch(texts, add_special_tokens=False)
    unlike = [
        text
        for text, row, encoding in zip(texts, rows.to_list(), encodings, strict=True)
        for (start, end, is_visible), span in zip(row, encoding.offsets, strict=True)
        if is_visible and (start, end) != without_outer_spaces(text, *span)
    ]
    # Where the normalizer drops or joins characters, they may count with either token.
    joined = re.compile("\ufe0f|''|``")
    assert [text for text in unlike if text.isprintable() and not joined.search(text)] == []


def edited(original, change):
    tokenizer = Tokenizer.from_buffer(original.files["tokenizer.json"])
    change(tokenizer)
    return replace(original, files={"tokenizer.json": tokenizer.to_str().encode()})


@pytest.mark.parametrize("name", sampled(PUBLISHED, PUBLISHED[0]))
def test_a_published_tokenizer(name):
    original = open_checkpoint(name, weights=False).tokenizer
    graph, characters = GraphTokenizer(original, 2000), every_character()
    everything = [
        " ".join(f"a{c}b" for c in characters[start : start + 50])
        for start in range(0, len(characters), 50)
        if start < 0x20000 or start % 5000 == 0
    ]
    for texts in (real_texts(), list(AWKWARD), mixed(PIECES, 2000), everything, [""]):
        assert_same(graph, original, texts)
    texts = real_texts()[:300] + mixed(PIECES, 300)
    for graph.max_length in (16, 17):  # with an odd token of room, and without
        assert_same(graph, original, texts)
        assert_same(graph, original, texts, texts[::-1])
    assert_same_offsets(graph, original, real_texts()[:2000])
    assert graph(tf.constant([], tf.string))["token_ids"].shape[0] == 0
    mended = graph(tf.constant([b"a \xff b", "a \ufffd b"]))["token_ids"].numpy()
    assert mended[0].tolist() == mended[1].tolist()


@pytest.mark.parametrize("family", ["bert", "roberta", "camembert"])
def test_added_tokens_and_cuts_from_the_left(family, checkpoint_of):
    def add(tokenizer):
        tokenizer.add_tokens(["Go od", "Go", AddedToken("@u", lstrip=True, rstrip=True)])

    original = edited(open_checkpoint(str(checkpoint_of(family))).tokenizer, add)
    texts = mixed(["Go od", "go", "GO OD", "@u", " ", " ", "the", "oo", "[SEP]", "</s>", "é"], 300)
    for facts in ({}, {"truncation_side": "left", "splits_special_tokens": True}):
        variant = replace(original, **facts)
        graph = GraphTokenizer(variant, 25)
        assert_same(graph, variant, texts)
        assert_same(graph, variant, texts, texts[::-1])


def test_merges_that_open_earlier_ones(checkpoint_of):
    def change(tokenizer):
        tokens = [*sorted(pre_tokenizers.ByteLevel.alphabet()), "ab", "aba", "aa"]
        merges = [("ab", "a"), ("a", "b"), ("a", "a")]
        tokenizer.model = models.BPE({token: i + 4 for i, token in enumerate(tokens)}, merges)
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=True)

    original = edited(open_checkpoint(str(checkpoint_of("roberta"))).tokenizer, change)
    assert_same(GraphTokenizer(original, 40), original, mixed("aab ", 300))


def test_a_step_that_the_graph_lacks_is_named(bert):
    def change(tokenizer):
        tokenizer.normalizer = normalizers.Sequence([normalizers.NFKC(), normalizers.Lowercase()])
        tokenizer.add_tokens([AddedToken("whole", single_word=True)])

    original = edited(open_checkpoint(str(bert)).tokenizer, change)
    assert json.loads(original.files["tokenizer.json"])["normalizer"]["type"] == "Sequence"
    assert TokenizerSteps.of(original).unsupported() == [
        "the single-word token whole",
        "a NFKC step",
    ]
