"""A KerasHub preset, seen as the Hugging Face folder that gives the same numbers."""

import hashlib
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tfbert._base.cache import cached_files
from tfbert._base.errors import TfbertError, listing
from tfbert._checkpoints.folder import ModelFolder
from tfbert._checkpoints.formats.hdf5 import list_datasets
from tfbert._checkpoints.formats.stored import Stored, reading
from tfbert._checkpoints.json_files import read_json
from tfbert._families.family import Family
from tfbert._families.heads import SEQUENCE_CLASSIFICATION

_ROBERTA = {"hidden_act": "gelu", "layer_norm_eps": 1e-5, "type_vocab_size": 1}
# What each backbone fixes in its code.
_BACKBONES: dict[str, dict[str, Any]] = {
    "BertBackbone": {"model_type": "bert", "hidden_act": "gelu_new"},
    "ElectraBackbone": {"model_type": "electra", "hidden_act": "gelu_new"},
    "RobertaBackbone": {"model_type": "roberta", **_ROBERTA},
    "XLMRobertaBackbone": {"model_type": "xlm-roberta", **_ROBERTA},
    "DistilBertBackbone": {"model_type": "distilbert"},
}
# From each of KerasHub's settings to the fields of transformers' config that it gives.
_BERT_FIELDS = {
    "vocabulary_size": ["vocab_size"],
    "vocab_size": ["vocab_size"],
    "num_layers": ["num_hidden_layers"],
    "num_heads": ["num_attention_heads"],
    "hidden_dim": ["hidden_size"],
    "embedding_dim": ["embedding_size"],
    "intermediate_dim": ["intermediate_size"],
    "max_sequence_length": ["max_position_embeddings"],
    "num_segments": ["type_vocab_size"],
    "dropout": ["hidden_dropout_prob", "attention_probs_dropout_prob"],
}
_DISTILBERT_FIELDS = {
    "vocabulary_size": ["vocab_size"],
    "num_layers": ["n_layers"],
    "num_heads": ["n_heads"],
    "hidden_dim": ["dim"],
    "intermediate_dim": ["hidden_dim"],
    "max_sequence_length": ["max_position_embeddings"],
    "dropout": ["dropout", "attention_dropout"],
}
_WORD_PIECES = "assets/tokenizer/vocabulary.txt"
_ASSETS = {
    _WORD_PIECES: "vocab.txt",
    "assets/tokenizer/vocabulary.json": "vocab.json",
    "assets/tokenizer/merges.txt": "merges.txt",
    "assets/tokenizer/vocabulary.spm": "sentencepiece.bpe.model",
}
_SKIPPED_POSITIONS = 2  # transformers' RoBERTa starts after its pad id, and KerasHub's at 0

# Keras names a layer by the attribute or the class through which it first meets it. These are
# the ends of those names, without leading underscores, and our layer and part for each.
_IN_BLOCKS = {
    "self_attention_layer/query_dense": ("attention.qkv", 0),
    "self_attention_layer/key_dense": ("attention.qkv", 1),
    "self_attention_layer/value_dense": ("attention.qkv", 2),
    "self_attention_layer/output_dense": ("attention.out", 0),
    "self_attention_layer_norm": ("attention.norm", 0),
    "feedforward_intermediate_dense": ("ffn.up", 0),
    "feedforward_output_dense": ("ffn.down", 0),
    "feedforward_layer_norm": ("ffn.norm", 0),
}
_IN_BACKBONE = {
    "token_embedding": "embeddings.tokens",
    "reversible_embedding": "embeddings.tokens",
    "position_embedding": "embeddings.positions",
    "segment_embedding": "embeddings.segments",
    "embedding": "embeddings.segments",
    "embeddings_layer_norm": "embeddings.norm",
    "layer_normalization": "embeddings.norm",
}
# Dense layers outside the blocks, last first. ELECTRA's pooler is no part of transformers' head.
_DENSE_LAYERS = {
    "task": ("head.logits", "head.dense"),
    "bert.": ("head.dense",),
    "electra.": ("", "embeddings.project"),
}
_BLOCK = re.compile(r"transformer_encoder(?:_(\d{1,6}))?/(.*)")


def is_preset(folder: Path) -> bool:
    path = folder / "config.json"
    return path.is_file() and "class_name" in read_json(path)


class Preset(ModelFolder):
    def config(self) -> dict[str, Any]:
        saved = read_json(self.folder / "config.json")
        kind = str(saved["class_name"])
        if kind not in _BACKBONES:
            raise TfbertError(
                f"{self.source} is a KerasHub preset of a {kind}, which tfbert does not support. "
                f"Choose one of {listing(_BACKBONES)}."
            )
        config = dict(_BACKBONES[kind])
        if kind == "RobertaBackbone" and (self.folder / _WORD_PIECES).is_file():
            config["model_type"] = "bert"  # as the export writes one
        fields = _DISTILBERT_FIELDS if config["model_type"] == "distilbert" else _BERT_FIELDS
        with reading(self.folder / "config.json"):
            for name, value in saved["config"].items():
                config |= dict.fromkeys(fields.get(name, []), value)
            if "roberta" in config["model_type"]:
                config["max_position_embeddings"] += _SKIPPED_POSITIONS
        return config | self._task()

    def needed(self, names: list[str], weights: bool) -> list[str]:
        needed = [name for name in names if name in (*_ASSETS, "tokenizer.json", "task.json")]
        if weights:
            needed += [name for name in names if name == "task.weights.h5"]
            needed += self._with_shards(self._main_file(names))
        return needed

    def tokenizer_folder(self) -> Path:
        """Return a cached copy of the vocabulary files, under transformers' names for them."""
        with reading(self.folder):
            paths = {name: self.folder / asset for asset, name in _ASSETS.items()}
            files = {name: path.read_bytes() for name, path in paths.items() if path.is_file()}
            settings = {}
            if "vocab.txt" in files:
                saved = read_json(self.folder / "tokenizer.json")["config"]
                settings["do_lower_case"] = bool(saved.get("lowercase"))
                settings["strip_accents"] = bool(saved.get("strip_accents"))
        files["tokenizer_config.json"] = json.dumps(settings).encode()
        files["config.json"] = json.dumps({"model_type": self.config()["model_type"]}).encode()
        key = f"preset-{hashlib.sha256(repr(files).encode()).hexdigest()[:32]}"
        return cached_files(key, files)

    def tensors(self, family: Family) -> list[Stored]:
        main = self._main_file([file.name for file in self.folder.iterdir()])
        names = [name for name in self._with_shards(main) if not name.endswith(".json")]
        tensors = list(_renamed(self._datasets(names), family, is_task=False))
        if self._task():
            tensors += _renamed(self._datasets(["task.weights.h5"]), family, is_task=True)
        is_roberta = "Roberta" in read_json(self.folder / "config.json")["class_name"]
        if is_roberta and tensors:  # which has a segment table in transformers
            shape = (1, self.config().get("hidden_size", 768))
            name = family.body["embeddings.segments"][0] + ".weight"
            zeros = partial(np.zeros, shape, np.float32)
            tensors.append(replace(tensors[0], name=name, shape=shape, dtype="float32", load=zeros))
        return tensors

    def _datasets(self, names: list[str]) -> list[Stored]:
        found = []
        for name in names:
            path = self.folder / name
            with reading(path):
                found += [t for t in list_datasets(path) if not t.name.startswith("optimizer/")]
        return found

    def _main_file(self, names: list[str]) -> str:
        for name in ("model.weights.h5", "model.weights.json"):
            if name in names:
                return name
        raise TfbertError(f"{self.source} has no model.weights.h5. Save it with save_to_preset.")

    def _task(self) -> dict[str, Any]:
        """What a saved text classifier adds to the config."""
        if not all((self.folder / name).is_file() for name in ("task.json", "task.weights.h5")):
            return {}
        with reading(self.folder / "task.json"):
            saved = read_json(self.folder / "task.json")
            if not saved["class_name"].endswith("Classifier"):
                return {}
            rate = saved["config"].get("dropout")
            config = {"classifier_dropout": rate, "seq_classif_dropout": rate}
            if saved["config"].get("activation") == "sigmoid":
                config["problem_type"] = "multi_label_classification"
            return config


def _renamed(tensors: list[Stored], family: Family, is_task: bool) -> Iterator[Stored]:
    paths = [re.sub(r"(^|/)_+", r"\1", tensor.name).rpartition("/vars/") for tensor in tensors]
    dense = sorted({path for path, _, _ in paths if re.search(r"(^|/)dense(_\d)?$", path)})
    heads = _DENSE_LAYERS.get("task" if is_task else family.tensor_prefix, ())
    modules = {**family.body, **family.heads[SEQUENCE_CLASSIFICATION]}
    others = dict(zip(dense[::-1], heads, strict=False))
    for tensor, (path, _, number) in zip(tensors, paths, strict=True):
        layer = others.get(path)
        part = 0
        block = _BLOCK.search(path)
        if block and block[2] in _IN_BLOCKS:
            name, part = _IN_BLOCKS[block[2]]
            layer = f"block_{{i}}.{name}"
        elif not block and not is_task:
            layer = layer or _IN_BACKBONE.get(path.rpartition("/")[2])
        if not layer or layer not in modules or number not in ("0", "1"):
            yield tensor
            continue
        module = modules[layer][part].format(i=block and (block[1] or 0))
        name = f"{module}.{'weight' if number == '0' else 'bias'}"
        yield tensor.changed(name, _arrangement(layer, number == "1", family))


def _arrangement(layer: str, is_bias: bool, family: Family) -> Callable[[np.ndarray], np.ndarray]:
    """Keras keeps a kernel as [in, out], with attention's heads on an axis of their own."""
    kind = layer.rpartition(".")[2]
    if is_bias or kind == "norm":
        return lambda array: array.reshape(-1)
    if kind == "positions" and family.tensor_prefix == "roberta.":
        return lambda array: np.concatenate([np.zeros_like(array[:_SKIPPED_POSITIONS]), array])
    if kind in ("tokens", "positions", "segments"):
        return np.asarray
    if kind == "out":
        return lambda array: array.reshape(-1, array.shape[-1]).T
    return lambda array: array.reshape(len(array), -1).T
