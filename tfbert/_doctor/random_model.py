"""A BERT checkpoint with random weights, for checks that must need no download."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save_file

from tfbert._families.bert import BERT
from tfbert._families.config_fields import ConfigFields

SPECIAL_TOKENS = ("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]")


def write_random_bert(folder: Path, vocabulary: Sequence[str], **fields: Any) -> None:
    """`fields` are those of config.json."""
    config = {"model_type": "bert", "architectures": ["BertModel"], "vocab_size": len(vocabulary)}
    config |= fields
    rng = np.random.default_rng(0)
    tensors = {}
    for row in BERT.body_rows(BERT.read_config(ConfigFields(config, str(folder)))):
        mean = 1.0 if row.ours.endswith("gamma") else 0.0
        for name in row.theirs:
            tensors[name] = rng.normal(mean, 0.05, row.shape).astype(np.float32)
    folder.mkdir(parents=True, exist_ok=True)
    save_file(tensors, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "vocab.txt").write_text("\n".join(vocabulary) + "\n", encoding="utf-8")
