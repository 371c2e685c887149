"""KerasHub's own classifier under `fit`, with the checkpoint's sizes.

Its weights are random: KerasHub cannot load many checkpoints, and speed does not depend on them.
"""

import os
import sys
from time import perf_counter
from typing import Any

import numpy as np

from tfbert._base.hardware import peak_memory, process_age
from tfbert.parity._process import OnProgress
from tfbert.parity._results import Turn
from tfbert.parity._spec import RowBatches, Spec

# How KerasHub's class names begin, by transformers' model type.
_CLASS_PREFIXES = {
    "bert": "Bert",
    "roberta": "Roberta",
    "xlm-roberta": "XLMRoberta",
    "distilbert": "DistilBert",
    "camembert": "Roberta",
    "electra": "Bert",  # KerasHub has no ELECTRA classifier, and the blocks are BERT's
}
_POLICIES = {"float32": "float32", "bfloat16": "mixed_bfloat16", "float16": "mixed_float16"}
# The tokenizer's name for each of the model's inputs.
_TOKENIZER_FIELDS = {
    "token_ids": "input_ids",
    "padding_mask": "attention_mask",
    "segment_ids": "token_type_ids",
}


class KerasSide:
    def __init__(self, name: str, spec: Spec, on_progress: OnProgress) -> None:
        sys.modules["torch"] = None  # type: ignore[assignment]  # transformers would load it
        os.environ["KERAS_BACKEND"] = "tensorflow"
        os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] = "true"
        if spec.config["device"] == "cpu":
            os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
        import transformers

        self._spec = spec
        self._targets = np.array(spec.targets())
        self._batch_size = spec.config["batch_size"]
        self._model_config = transformers.AutoConfig.from_pretrained(
            spec.checkpoint, trust_remote_code=False
        )
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(
            spec.checkpoint, trust_remote_code=False
        )
        del sys.modules["torch"]

    def start_training(self, head: str) -> float:
        """Build the model, and return the seconds since the process started."""
        import keras

        settings = self._spec.config
        keras.config.set_dtype_policy(_POLICIES[self._spec.baseline_precision])
        self._model = self._build_classifier()
        losses = {
            "single_label_classification": keras.losses.SparseCategoricalCrossentropy(
                from_logits=True
            ),
            "multi_label_classification": keras.losses.BinaryCrossentropy(from_logits=True),
            "regression": keras.losses.MeanSquaredError(),
        }
        optimizer = keras.optimizers.AdamW(
            settings["learning_rate"],
            settings["weight_decay"],
            global_clipnorm=settings["clip_norm"] or None,
        )
        self._model.compile(optimizer, losses[str(self._spec.problem_type)], metrics=[])
        return process_age()

    def train(self, batches: RowBatches) -> Turn:
        rows = [row for batch in batches for row in batch]
        inputs = self._tokenize(self._spec.texts("train", rows))
        targets = self._targets[rows].astype("float32")
        start = perf_counter()
        self._model.fit(inputs, targets, self._batch_size, shuffle=False, verbose=0)
        return Turn(
            seconds=perf_counter() - start,
            computed_tokens=inputs["token_ids"].size,
            peak_memory_bytes=peak_memory(),
        )

    def start_predicting(self, head: str) -> None:
        """Do nothing, since the model that was trained predicts too."""

    def predict(self, rows: list[int]) -> Turn:
        texts = self._spec.texts("train", rows)
        start = perf_counter()
        inputs = self._tokenize(texts)
        self._model.predict(inputs, self._batch_size, verbose=0)
        return Turn(seconds=perf_counter() - start, computed_tokens=inputs["token_ids"].size)

    def _build_classifier(self) -> Any:
        import keras_hub

        config = self._model_config
        prefix = _CLASS_PREFIXES[config.model_type]
        ffn_width = config.hidden_dim if prefix == "DistilBert" else config.intermediate_size
        dropout = self._spec.config["dropout"]
        backbone = getattr(keras_hub.models, f"{prefix}Backbone")(
            vocabulary_size=config.vocab_size,
            num_layers=config.num_hidden_layers,
            num_heads=config.num_attention_heads,
            hidden_dim=config.hidden_size,
            intermediate_dim=ffn_width,
            max_sequence_length=config.max_position_embeddings,
            dropout=0.1 if dropout is None else dropout,
        )
        return getattr(keras_hub.models, f"{prefix}TextClassifier")(backbone, self._spec.outputs)

    def _tokenize(self, texts: list[list[str]]) -> dict[str, np.ndarray]:
        """Return the model's inputs, padded to the limit as KerasHub's preprocessors do."""
        fields = self._tokenizer(
            *texts,
            padding="max_length",
            truncation=True,
            max_length=self._spec.config["max_length"],
            return_token_type_ids=True,
        )
        return {
            name: np.array(fields[_TOKENIZER_FIELDS[name]], np.int32) for name in self._model.input
        }
