"""Tiny checkpoints and data for the tests."""

import csv
import json
import os
import random
import shutil
import string
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import pytest

from tfbert._base.stored_formats import BEGUN_RUN, upgraded
from tfbert._config.run_config import RunConfig
from tfbert._families.registry import FAMILIES
from tfbert._kernels.library import runnable_instruction_sets
from tfbert._training.prepare import prepare

PRETRAINED = "google/bert_uncased_L-2_H-128_A-2"
LABELS = ("positive", "negative", "neutral")
TAGS = ("O", "B-BAD", "I-BAD", "B-GOOD", "I-GOOD")
ENCODERS = [name for name, family in FAMILIES.items() if not family.pretrained_head]
CLASSIFIERS = [*ENCODERS, "bart"]
GOOD, BAD = ["good", "great", "fine"], ["bad", "awful", "poor"]
PLAIN = ["the", "a", "film", "plot", "was", "is", "and", "very", "story", "cast"]

needs_kernels = pytest.mark.skipif(not runnable_instruction_sets(), reason="needs x86-64 with AVX2")


def in_full(*values):
    """A case that runs only with --full."""
    return pytest.param(*values, marks=pytest.mark.full)


def sampled(cases, *always):
    """All of `cases` with --full, and otherwise those named."""
    cases = list(cases)
    assert all(case in cases for case in always), always
    return [
        case if case in always else in_full(*case if isinstance(case, tuple) else [case])
        for case in cases
    ]


def sentence(rng, words=PLAIN, most=12):
    return " ".join(rng.choices(words, k=rng.randint(2, most)))


def reviews(count, seed=0, labels=("good", "bad")):
    rng = random.Random(seed)
    return [
        (f"{sentence(rng)} {sentence(rng, (GOOD, BAD)[i % 2], 4)}", labels[i % 2])
        for i in range(count)
    ]


def tagged(count, seed=0, most=12):
    """Each run of good or bad words is an entity."""
    rng, rows = random.Random(seed), []
    for _ in range(count):
        words = sentence(rng, [*PLAIN, *GOOD, *BAD, "pieces"], most).split()
        kinds = ["GOOD" if word in GOOD else "BAD" if word in BAD else "" for word in words]
        pairs = zip(["", *kinds], kinds, strict=False)
        tags = [f"{'BI'[kind == last]}-{kind}" if kind else "O" for last, kind in pairs]
        rows.append({"tokens": words, "tags": tags})
    return rows


def rewritten(count, seed=0):
    rng = random.Random(seed)
    return [
        {"source": text, "target": " ".join(text.split()[: -rng.randint(2, 9) : -1]) + " ."}
        for text, _ in reviews(count, seed)
    ]


def searched(count, seed=0, negatives=False):
    """Each query's positive has its words. Some queries and positives repeat."""
    rng = random.Random(seed)
    rows = []
    for i in range(count):
        query = rows[-1]["query"] if i % 5 == 4 else sentence(rng, WORDS, 4)
        positive = rows[-2]["positive"] if i % 7 == 6 else f"{sentence(rng)} {query}"
        rows.append({"query": query, "positive": positive})
        if negatives:
            rows[-1]["negative"] = rows[0]["positive"] if i % 4 == 3 else sentence(rng)
    return rows


def questions(count, seed=0, most=12):
    """The answer is a context's good word. Every fifth context has none."""
    rng = random.Random(seed)
    rows = []
    for i in range(count):
        before = f"{sentence(rng, most=most)} "
        texts = [] if i % 5 == 4 else [rng.choice(GOOD)]
        context = before + " ".join([*texts, sentence(rng, most=most)])
        answers = {"text": texts, "answer_start": [len(before)] * len(texts)}
        rows.append({"question": sentence(rng, most=3), "context": context, "answers": answers})
    return rows


def ranked(queries, seed=0):
    """Each query has four passages, of which the good ones are relevant."""
    rng = random.Random(seed)
    rows = []
    for number in range(queries):
        query = sentence(rng)
        for words, relevance in ((GOOD, 2), (BAD, 0), (GOOD + PLAIN, 1), (BAD, 0)):
            passage = sentence(rng, words, 5)
            rows.append({"qid": number, "query": query, "passage": passage, "label": relevance})
    return rows


def save_embedder(checkpoint, folder, pooling="mean", include_prompt=True, dense=(), **settings):
    """Save sentence-transformers' modules on a checkpoint. `dense` has each layer's options."""
    import torch
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import modules

    torch.manual_seed(0)
    first = modules.Transformer(str(checkpoint), max_seq_length=20, **settings.pop("encoder", {}))
    layers = [first, modules.Pooling(first.get_embedding_dimension(), pooling, include_prompt)]
    for options in dense:
        layers.append(modules.Dense(layers[-1].get_embedding_dimension(), **options))
    whole = SentenceTransformer(modules=[*layers, modules.Normalize()], **settings)
    whole.save(str(folder), create_model_card=False)
    return folder


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def write_csv(path, header, rows, **dialect):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, **dialect).writerows([header, *rows] if header else rows)
    return path


def job_for(model, train, **settings):
    return prepare(RunConfig(**{"model": model, "train": train, "holdout": 0} | settings))


def edited_copy(checkpoint, folder, **fields):
    shutil.copytree(checkpoint, folder)
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | fields))
    return folder


def approximately(value, **tolerance):
    """pytest.approx, for dicts and lists within each other."""
    if isinstance(value, dict):
        return {key: approximately(own, **tolerance) for key, own in value.items()}
    if isinstance(value, list):
        return [approximately(own, **tolerance) for own in value]
    return pytest.approx(value, **tolerance) if isinstance(value, float) else value


def relative_error(ours, theirs):
    return np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)


def _word_pieces(kind, specials):
    import transformers

    pieces = [*specials, *WORDS, *LETTERS, *(f"##{letter}" for letter in LETTERS)]
    vocabulary = {piece: i for i, piece in enumerate(dict.fromkeys(pieces))}
    return getattr(transformers, kind)(vocab=vocabulary)


def _byte_pairs(kind="RobertaTokenizer"):
    import transformers
    from tokenizers.pre_tokenizers import ByteLevel

    merges = [("Ġ", "t"), ("h", "e"), ("Ġ", "a"), ("o", "o")]
    tokens = [*ROBERTA_SPECIALS, *sorted(ByteLevel.alphabet()), *map("".join, merges), "<mask>"]
    vocabulary = {token: i for i, token in enumerate(tokens)}
    return getattr(transformers, kind)(vocab=vocabulary, merges=merges)


def _normalized_byte_pairs():
    import transformers
    from tokenizers.normalizers import NFC

    backend = _byte_pairs().backend_tokenizer
    backend.normalizer = NFC()
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend,
        pad_token="<pad>",
        unk_token="<unk>",
        mask_token="<mask>",
        model_input_names=["input_ids", "attention_mask"],
    )


def _unigrams(kind, pieces, **options):
    import transformers

    return getattr(transformers, kind)(vocab=[(piece, -1.0) for piece in pieces], **options)


@dataclass(frozen=True)
class Tiny:
    """How to make a family's tiny checkpoint."""

    tokenizer: Callable
    fields: dict  # of its config.json
    model_type: str | None = None  # if that is not its key in TINY


WORDS = GOOD + BAD + PLAIN
LETTERS = list(string.ascii_lowercase)
BERT_SPECIALS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
ROBERTA_SPECIALS = ["<s>", "<pad>", "</s>", "<unk>"]
XLM_PIECES = [*ROBERTA_SPECIALS, "▁", *(f"▁{word}" for word in WORDS), *LETTERS, "<mask>"]
T5_PIECES = ["<pad>", "</s>", "<unk>", "▁", ":", *(f"▁{w}" for w in [*WORDS, *".,?!"]), *LETTERS]

# Axes differ in size, and settings from their defaults, so that a mix-up shows.
_ENCODER = {
    "hidden_size": 24,
    "num_hidden_layers": 2,
    "num_attention_heads": 3,
    "intermediate_size": 40,
    "max_position_embeddings": 130,
}
_BERT = _ENCODER | {"layer_norm_eps": 1e-3, "hidden_act": "gelu", "type_vocab_size": 2}
_ROBERTA = _BERT | {"type_vocab_size": 1}
_T5 = {
    "vocab_size": len(T5_PIECES) + 3,
    "d_model": 24,
    "d_kv": 6,
    "d_ff": 40,
    "num_layers": 3,
    "num_decoder_layers": 2,
    "num_heads": 3,
    "relative_attention_num_buckets": 8,
    "relative_attention_max_distance": 12,
    "decoder_start_token_id": 0,
}
_bert_tokenizer = partial(_word_pieces, "BertTokenizer", BERT_SPECIALS)
_t5_tokenizer = partial(
    _unigrams, "T5Tokenizer", T5_PIECES, extra_ids=0, clean_up_tokenization_spaces=True
)

TINY = {
    "bert": Tiny(_bert_tokenizer, _BERT | {"layer_norm_eps": 1e-12}),
    "electra": Tiny(_bert_tokenizer, _BERT | {"embedding_size": 10}),
    "distilbert": Tiny(
        partial(_word_pieces, "DistilBertTokenizer", BERT_SPECIALS),
        {
            "dim": 24,
            "n_layers": 2,
            "n_heads": 3,
            "hidden_dim": 40,
            "activation": "relu",
            "max_position_embeddings": 130,
        },
    ),
    "roberta": Tiny(_byte_pairs, _ROBERTA),
    "xlm-roberta": Tiny(
        partial(_unigrams, "XLMRobertaTokenizer", XLM_PIECES),
        _ROBERTA | {"hidden_act": "gelu_new"},
    ),
    "camembert": Tiny(
        partial(_unigrams, "CamembertTokenizer", XLM_PIECES, additional_special_tokens=[]),
        _ROBERTA,
    ),
    "modernbert": Tiny(
        _normalized_byte_pairs,
        {
            **_ENCODER,
            "num_hidden_layers": 3,
            "max_position_embeddings": 1024,
            "local_attention": 6,
            "global_attn_every_n_layers": 2,
            "classifier_pooling": "mean",
            "pad_token_id": 1,
            **{f"{name}_token_id": 2 for name in ("bos", "eos", "cls", "sep")},
        },
    ),
    "mpnet": Tiny(
        partial(_word_pieces, "MPNetTokenizer", [*ROBERTA_SPECIALS, "[UNK]", "<mask>"]),
        _ENCODER | {"layer_norm_eps": 1e-3, "relative_attention_num_buckets": 32},
    ),
    "deberta-v2": Tiny(
        partial(_unigrams, "DebertaV2Tokenizer", [*BERT_SPECIALS, *XLM_PIECES[4:-1]]),
        {
            **_ENCODER,
            "layer_norm_eps": 1e-3,
            "relative_attention": True,
            "position_buckets": 8,
            "max_relative_positions": 14,
            "share_att_key": True,
            "pos_att_type": ["p2c", "c2p"],
            "norm_rel_ebd": "layer_norm",
            "position_biased_input": False,
            "conv_kernel_size": 3,
            "conv_act": "gelu",
        },
    ),
    "albert": Tiny(
        partial(
            _unigrams, "AlbertTokenizer", ["<pad>", "<unk>", *BERT_SPECIALS[2:], *XLM_PIECES[4:-1]]
        ),
        _BERT | {"embedding_size": 10, "num_hidden_layers": 3, "hidden_act": "gelu_new"},
    ),
    "nomic_bert": Tiny(
        _bert_tokenizer,
        _BERT | {"hidden_act": "silu", "rope_parameters": {"rope_theta": 30.0}},
    ),
    "gte": Tiny(
        partial(_unigrams, "XLMRobertaTokenizer", XLM_PIECES),
        _ROBERTA | {"rope_parameters": {"rope_type": "linear", "rope_theta": 30.0, "factor": 1.5}},
    ),
    "bart": Tiny(
        partial(_byte_pairs, "BartTokenizer"),
        {
            "d_model": 24,
            "encoder_layers": 2,
            "decoder_layers": 1,
            "max_position_embeddings": 130,
            **{f"{stack}_attention_heads": 3 for stack in ("encoder", "decoder")},
            **{f"{stack}_ffn_dim": 40 for stack in ("encoder", "decoder")},
        },
    ),
    "mt5": Tiny(_t5_tokenizer, _T5 | {"tie_word_embeddings": False}),
    "t5": Tiny(_t5_tokenizer, _T5 | {"tie_word_embeddings": True, "feed_forward_proj": "relu"}),
    "flan": Tiny(
        _t5_tokenizer,
        _T5 | {"tie_word_embeddings": False, "feed_forward_proj": "gated-gelu"},
        model_type="t5",
    ),
}


def tiny_tokenizer(family):
    return TINY[family].tokenizer()


def save_tiny_checkpoint(family, folder, head="text", **changes):
    """Save a random model whose biases and norms differ from 0 and 1."""
    import torch
    import transformers

    tiny = TINY[family]
    tokenizer = tiny.tokenizer()
    model_type = tiny.model_type or family
    fields = {"vocab_size": len(tokenizer)} | tiny.fields
    if not FAMILIES[model_type].only_head and head in ("text", "token"):
        fields["id2label"] = dict(enumerate(TAGS if head == "token" else LABELS))
    config = transformers.AutoConfig.for_model(model_type, **fields | changes)
    torch.manual_seed(0)
    model = _auto_class(model_type, head).from_config(config)
    if fields.get("tie_word_embeddings") is False:
        model.lm_head.weight = torch.nn.Parameter(0.3 * torch.randn_like(model.lm_head.weight))
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.15 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


HEADS = {
    "text": "SequenceClassification",
    "token": "TokenClassification",
    "qa": "QuestionAnswering",
    "mlm": "MaskedLM",
    "generation": "ConditionalGeneration",
}


def _auto_class(family, head):
    import transformers

    if FAMILIES[family].only_head or head == "generation":
        return transformers.AutoModelForSeq2SeqLM
    return getattr(transformers, f"AutoModelFor{HEADS[head]}")


def in_torch(folder, **fields):
    import transformers

    config = transformers.AutoConfig.from_pretrained(folder)
    head = next((head for head in HEADS if HEADS[head] in str(config.architectures)), "text")
    kind = _auto_class(config.model_type, head)
    model = kind.from_pretrained(folder, **fields)
    return model.eval(), transformers.AutoTokenizer.from_pretrained(folder)


def torch_inputs(tokenizer, *columns, max_length=128):
    return tokenizer(
        *map(list, columns),
        padding=True,
        truncation=True,
        max_length=max_length,
        return_tensors="pt",
    )


_LAUNCHER = """
import importlib.machinery, runpy, sys

_, without, command, *arguments = sys.argv
find = importlib.machinery.PathFinder.find_spec
importlib.machinery.PathFinder.find_spec = staticmethod(
    lambda name, *rest: None if name in without.split(",") else find(name, *rest)
)
sys.argv[1:] = arguments
runpy.run_module(f"tfbert.{command}", run_name="__main__", alter_sys=True)
"""


def run_command(*arguments, without=(), cwd=None, **environment):
    """`python -m tfbert.COMMAND ...`, as if the packages `without` were not installed."""
    command = [sys.executable, "-c", _LAUNCHER, ",".join(without), *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, cwd=cwd, env=os.environ | environment
    )


def predictor_of(job, network, runtime, **options):
    from tfbert._engine.prediction.predictor import PredictorOptions

    predictor_type = resolve_name(job.spec.task.predictor)
    return predictor_type(network, runtime, job.preprocessor, PredictorOptions(**options))


def as_begun(settings):
    """Return an old run's settings as a resume reads them."""
    return upgraded({"format_version": 1} | settings, Path("config.yaml"), BEGUN_RUN)
