"""KerasHub's own classifier under `fit`, with the checkpoint's sizes.

Its weights are random: KerasHub cannot load many checkpoints, and speed does not depend on them.
"""

import os
import sys
from collections.abc import Callable
from time import perf_counter
from typing import Any

import numpy as np

from tfbert._base.hardware import peak_memory, process_age
from tfbert.parity._spec import Spec

_CLASSES = {
    "bert": "Bert",
    "roberta": "Roberta",
    "xlm-roberta": "XLMRoberta",
    "distilbert": "DistilBert",
    "camembert": "Roberta",
    "electra": "Bert",  # KerasHub has no ELECTRA classifier, and the blocks are BERT's
}
_POLICIES = {"float32": "float32", "bfloat16": "mixed_bfloat16", "float16": "mixed_float16"}


class Contender:
    def __init__(self, name: str, spec: Spec, progress: Callable[[int], None]) -> None:
        sys.modules["torch"] = None  # type: ignore[assignment]  # transformers would load it
        os.environ |= {"KERAS_BACKEND": "tensorflow", "TF_FORCE_GPU_ALLOW_GROWTH": "true"}
        if spec.config["device"] == "cpu":
            os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
        import transformers

        self._spec, self._targets = spec, np.array(spec.targets())
        self._config = transformers.AutoConfig.from_pretrained(
            spec.checkpoint, trust_remote_code=False
        )
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(
            spec.checkpoint, trust_remote_code=False
        )
        self._size = spec.config["batch_size"]
        del sys.modules["torch"]

    def start_training(self, head: str) -> dict[str, Any]:
        import keras
        import keras_hub

        spec, config, kind = self._spec, self._config, _CLASSES[self._config.model_type]
        keras.config.set_dtype_policy(_POLICIES[spec.config["precision"]])
        backbone = getattr(keras_hub.models, f"{kind}Backbone")(
            vocabulary_size=config.vocab_size,
            num_layers=config.num_hidden_layers,
            num_heads=config.num_attention_heads,
            hidden_dim=config.hidden_size,
            intermediate_dim=config.hidden_dim
            if kind == "DistilBert"
            else config.intermediate_size,
            max_sequence_length=config.max_position_embeddings,
            dropout=0.1 if spec.config["dropout"] is None else spec.config["dropout"],
        )
        self._model = getattr(keras_hub.models, f"{kind}TextClassifier")(backbone, spec.outputs)
        losses = {
            "single_label_classification": keras.losses.SparseCategoricalCrossentropy(True),
            "multi_label_classification": keras.losses.BinaryCrossentropy(True),
            "regression": keras.losses.MeanSquaredError(),
        }
        optimizer = keras.optimizers.AdamW(
            spec.config["learning_rate"],
            spec.config["weight_decay"],
            global_clipnorm=spec.config["clip_norm"] or None,
        )
        self._model.compile(optimizer, losses[spec.problem_type], metrics=[])
        return {"startup_seconds": process_age()}

    def train(self, batches: list[list[int]]) -> dict[str, Any]:
        rows = [row for batch in batches for row in batch]
        inputs = self._inputs(self._spec.texts("train", rows))
        start = perf_counter()
        self._model.fit(
            inputs, self._targets[rows].astype("float32"), self._size, shuffle=False, verbose=0
        )
        return self._timed(start, inputs) | {"peak_memory_bytes": peak_memory()}

    def start_predicting(self, head: str) -> None:
        pass

    def predict(self, rows: list[int]) -> dict[str, Any]:
        texts, start = self._spec.texts("train", rows), perf_counter()
        inputs = self._inputs(texts)
        self._model.predict(inputs, self._size, verbose=0)
        return self._timed(start, inputs)

    def _inputs(self, texts: list[list[str]]) -> dict[str, np.ndarray]:
        """Padded to the limit, as KerasHub's preprocessors do."""
        limit = self._spec.config["max_length"]
        fields = self._tokenizer(
            *texts,
            padding="max_length",
            truncation=True,
            max_length=limit,
            return_token_type_ids=True,
        )
        names = {
            "token_ids": "input_ids",
            "padding_mask": "attention_mask",
            "segment_ids": "token_type_ids",
        }
        return {name: np.array(fields[names[name]], np.int32) for name in self._model.input}

    def _timed(self, start: float, inputs: dict[str, np.ndarray]) -> dict[str, Any]:
        return {"seconds": perf_counter() - start, "computed_tokens": inputs["token_ids"].size}
