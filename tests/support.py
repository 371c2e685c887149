"""Tiny checkpoints and data for the tests."""

import csv
import json
import os
import random
import shutil
import string
import subprocess
import sys

import numpy as np

from tfbert._checkpoints.checkpoint import FAMILIES
from tfbert._config.run_config import RunConfig
from tfbert._specs.job import prepare

PRETRAINED = "google/bert_uncased_L-2_H-128_A-2"
LABELS = ("positive", "negative", "neutral")
TAGS = ("O", "B-BAD", "I-BAD", "B-GOOD", "I-GOOD")
ENCODERS = [family for family in FAMILIES if family != "t5"]
GOOD, BAD = ["good", "great", "fine"], ["bad", "awful", "poor"]
PLAIN = ["the", "a", "film", "plot", "was", "is", "and", "very", "story", "cast"]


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


def relative_error(ours, theirs):
    return np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)


def tiny_tokenizer(family):
    import transformers

    words, letters = GOOD + BAD + PLAIN, list(string.ascii_lowercase)
    if family in ("bert", "distilbert", "electra"):
        tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words, *letters]
        tokens = dict.fromkeys(tokens + [f"##{letter}" for letter in letters])
        kind = (
            transformers.DistilBertTokenizer
            if family == "distilbert"
            else transformers.BertTokenizer
        )
        return kind(vocab={token: i for i, token in enumerate(tokens)})
    specials = ["<s>", "<pad>", "</s>", "<unk>"]
    if family in ("t5", "flan"):
        pieces = [
            "<pad>",
            "</s>",
            "<unk>",
            "▁",
            ":",
            *(f"▁{w}" for w in [*words, *".,?!"]),
            *letters,
        ]
        return transformers.T5Tokenizer(
            vocab=[(piece, -1.0) for piece in pieces],
            extra_ids=0,
            clean_up_tokenization_spaces=True,
        )
    if family == "modernbert":
        from tokenizers.normalizers import NFC

        fast = tiny_tokenizer("roberta").backend_tokenizer
        fast.normalizer, names = NFC(), ["input_ids", "attention_mask"]
        return transformers.PreTrainedTokenizerFast(
            tokenizer_object=fast, pad_token="<pad>", unk_token="<unk>", model_input_names=names
        )
    if family == "roberta":
        from tokenizers.pre_tokenizers import ByteLevel

        merges = [("Ġ", "t"), ("h", "e"), ("Ġ", "a"), ("o", "o")]
        tokens = [*specials, *sorted(ByteLevel.alphabet()), *map("".join, merges), "<mask>"]
        vocabulary = {token: i for i, token in enumerate(tokens)}
        return transformers.RobertaTokenizer(vocab=vocabulary, merges=merges)
    pieces = [*specials, "▁", *(f"▁{word}" for word in words), *letters, "<mask>"]
    vocabulary = [(piece, -1.0) for piece in pieces]
    if family == "camembert":
        return transformers.CamembertTokenizer(vocab=vocabulary, additional_special_tokens=[])
    return transformers.XLMRobertaTokenizer(vocab=vocabulary)


def save_tiny_checkpoint(family, folder, head="text", **changes):
    """Axes differ in size, settings from their defaults, and biases and norms from 0 and 1."""
    import torch
    import transformers

    tokenizer = tiny_tokenizer(family)
    fields = {"vocab_size": len(tokenizer), "max_position_embeddings": 130}
    if family == "distilbert":
        fields |= {"dim": 24, "n_layers": 2, "n_heads": 3, "hidden_dim": 40, "activation": "relu"}
    elif family in ("t5", "flan"):
        fields = {"vocab_size": len(tokenizer) + 3, "d_model": 24, "d_kv": 6, "d_ff": 40}
        fields |= {"num_layers": 3, "num_decoder_layers": 2, "num_heads": 3}
        fields |= {"relative_attention_num_buckets": 8, "relative_attention_max_distance": 12}
        fields |= {"decoder_start_token_id": 0, "tie_word_embeddings": family == "t5"}
        fields["feed_forward_proj"] = "relu" if family == "t5" else "gated-gelu"
    elif family == "modernbert":
        fields |= {"hidden_size": 24, "num_hidden_layers": 3, "num_attention_heads": 3}
        fields |= {"intermediate_size": 40, "local_attention": 6, "global_attn_every_n_layers": 2}
        fields |= {"pad_token_id": 1, "classifier_pooling": "mean", "max_position_embeddings": 1024}
        fields |= {f"{name}_token_id": 2 for name in ("bos", "eos", "cls", "sep")}
    else:
        fields |= {
            "hidden_size": 24,
            "num_hidden_layers": 2,
            "num_attention_heads": 3,
            "intermediate_size": 40,
            "layer_norm_eps": 1e-12 if family == "bert" else 1e-3,
            "hidden_act": "gelu_new" if family == "xlm-roberta" else "gelu",
            "type_vocab_size": 2 if family in ("bert", "electra") else 1,
        }
    if family == "electra":
        fields["embedding_size"] = 10
    if (kind := "t5" if family == "flan" else family) != "t5":
        fields["id2label"] = dict(enumerate(TAGS if head == "token" else LABELS))
    config = transformers.AutoConfig.for_model(kind, **fields | changes)
    torch.manual_seed(0)
    model = _auto_class(kind, head == "token").from_config(config)
    if family == "flan":
        model.lm_head.weight = torch.nn.Parameter(0.3 * torch.randn_like(model.lm_head.weight))
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.15 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def _auto_class(family, tags):
    import transformers

    kind = "Seq2SeqLM" if family == "t5" else f"{'Token' if tags else 'Sequence'}Classification"
    return getattr(transformers, f"AutoModelFor{kind}")


def in_torch(folder, **fields):
    import transformers

    config = transformers.AutoConfig.from_pretrained(folder)
    kind = _auto_class(config.model_type, "Token" in str(config.architectures))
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
