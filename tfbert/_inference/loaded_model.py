"""A trained model, opened. TensorFlow loads only when it first predicts."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from functools import cached_property, lru_cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

import numpy as np

from tfbert._base.console import counter, say, warn
from tfbert._base.errors import TfbertError
from tfbert._base.files import settled_name
from tfbert._base.imports import while_importing
from tfbert._base.options import option
from tfbert._checkpoints.inference_config import InferenceConfig
from tfbert._checkpoints.opening import open_checkpoint
from tfbert._config.run_config import LOADING, PREPROCESSING, checked, checked_among, refuse_unknown
from tfbert._contracts.model_spec import ModelSpec
from tfbert._contracts.preprocessor import Where
from tfbert._contracts.task import Task
from tfbert._data.batching.tokens import Tokens, chunks
from tfbert._data.columns.examples import Texts
from tfbert._data.columns.token_ids import are_ids
from tfbert._data.readers.header import TOKEN_IDS_NAME
from tfbert._families.heads import EMBEDDING
from tfbert._families.weights import Arrays, lay_out_as_ours
from tfbert._inference.agreement import report_agreement
from tfbert._memory.budget import find_budget, require_room_to_load
from tfbert._memory.plan import COMPILE_THRESHOLD, prediction_tokens
from tfbert._settings.shared import PREDICTION_PRECISION, RUNTIME
from tfbert._tasks.trained import trained

if TYPE_CHECKING:
    from tfbert._engine.prediction.predictor import Predictor, PredictorOptions
    from tfbert._engine.runtime import Runtime

_TOKENS_IN_A_FLOAT32_BATCH = 1024  # in the check of int8
_PROMPTS_KEPT = 4  # each has a tokenizer, and may have compiled programs

Predict = Callable[[Tokens], np.ndarray]


class LoadedModel:
    def __init__(
        self, model: Any, settings: Mapping[str, Any], compile_threshold: int = COMPILE_THRESHOLD
    ) -> None:
        """`settings` are those of `tfbert.load`. None leaves one as it was in training."""
        refuse_unknown(settings, (*LOADING, "precision"))
        given = checked_among(LOADING, settings)
        self.settings = given
        self._precision = PREDICTION_PRECISION.check(
            "precision", settings.get("precision") or "auto"
        )
        self._compile_threshold = compile_threshold
        checkpoint = open_checkpoint(checked("model", model), given.get("revision"))
        # Where it is found again, from any working folder.
        self.location = checkpoint.source if checkpoint.commit else settled_name(checkpoint.source)
        spec = trained(checkpoint, given.get("pooling"))
        self.task = spec.task
        self._is_saved_as_cross_encoder = checkpoint.is_cross_encoder
        self.trained_as = checkpoint.inference_config
        if "pooling" in given and self.trained_as.task != self.task.name:
            self.trained_as = InferenceConfig()  # its head's settings do not apply
        _require_precision(spec, self._precision)
        self._owes_agreement = self._precision == "int8"
        stored = checked_among(PREPROCESSING, self.trained_as.preprocessing)
        if given.keys() & {"max_length", "long_texts"}:
            stored.pop("overlap", None)
        asked = stored | checked_among(PREPROCESSING, given)
        self.preprocessor = self.task.preprocessor(spec.checkpoint, asked)
        self.spec = replace(spec, checkpoint=self.preprocessor.checkpoint)
        self.max_length = self.preprocessor.max_length
        self.with_prompt = lru_cache(_PROMPTS_KEPT)(self._with_prompt)

    @cached_property
    def predictor(self) -> "Predictor":
        require_room_to_load(self.spec.bytes)
        tensors = while_importing("tfbert._engine", self._read_weights)

        from tfbert._engine.prediction.predictor import PredictorOptions
        from tfbert._engine.runtime import choose_runtime

        device, xla = (self.settings.get(name, "auto") for name in ("device", "xla"))
        runtime = choose_runtime(device, self._precision, xla, self.spec.takes_float16)
        runtime.announce("pack")
        self.spec.describe()
        limit = self.settings.get("memory_limit")
        budget = find_budget(runtime.device, limit, self.spec.bytes, runtime.pool())
        options = PredictorOptions(
            most_tokens=prediction_tokens(self.spec, self.preprocessor, budget),
            compile_threshold=self._compile_threshold,
            has_small_calls=True,
        )
        return self._new_predictor(tensors, runtime, options)

    def variant(self, task: Task, **preprocessing: Any) -> "LoadedModel":
        """Return the same model for another of its tasks, or with other PREPROCESSING settings."""
        other = copy(self)
        other.task = task
        settings = self.preprocessor.settings | preprocessing
        if preprocessing or task.preprocessor_type is not self.task.preprocessor_type:
            other.preprocessor = task.preprocessor(self.spec.checkpoint, settings)
        other.spec = replace(self.spec, task=task, checkpoint=other.preprocessor.checkpoint)
        other.predictor = self.predictor
        if other.spec.architecture != self.spec.architecture:
            other.predictor = self.predictor.variant(other.preprocessor)
        self._owes_agreement = False  # the variant now reports it
        return other

    def cutting(self, side: str) -> "LoadedModel":
        """Return the same model, which drops the "left" or the "right" end of a long text."""
        checkpoint = self.preprocessor.checkpoint
        tokenizer = replace(checkpoint.tokenizer, truncation_side=side)
        other = self.variant(self.task)
        other.preprocessor = replace(
            self.preprocessor, checkpoint=replace(checkpoint, tokenizer=tokenizer)
        )
        other.spec = replace(self.spec, checkpoint=other.preprocessor.checkpoint)
        return other

    def decide_as(self, task: Task, temperature: float) -> None:
        """Follow these from now on, in predictions, exports and saved copies."""
        if temperature != self.spec.temperature:
            vars(self).pop("predictor", None)
        self.with_prompt.cache_clear()
        self.task = task
        trained_as = replace(
            self.spec.checkpoint.inference_config,
            thresholds=list(task.labels.thresholds),
            temperature=temperature,
            min_confidence=task.labels.min_confidence,
            activation=task.labels.activation,
        )
        checkpoint = replace(self.spec.checkpoint, inference_config=trained_as)
        self.spec = replace(self.spec, task=task, checkpoint=checkpoint, temperature=temperature)

    @property
    def runtime_settings(self) -> dict[str, Any]:
        """Those that say where it runs, for another model that works with it."""
        given = {name: self.settings[name] for name in RUNTIME if name in self.settings}
        return given | {"precision": self._precision}

    @property
    def reads_pairs(self) -> bool:
        return len(self._text_columns) == 2 or self.task.columns.needs_pairs

    @property
    def reads_single_texts(self) -> bool:
        return len(self._text_columns) == 1 or self.task.head == EMBEDDING

    @property
    def reads_windows(self) -> bool:
        """Whether it reads all of a text, however long."""
        return self.preprocessor.long_texts == "windows"

    @property
    def is_cross_encoder(self) -> bool:
        """Whether a published classifier shows that it was trained on pairs."""
        if not self.task.labels_whole_texts or self.trained_as.text:
            return False
        is_nli = any(name.lower().startswith("entail") for name in self.task.labels.names)
        return is_nli or self._is_saved_as_cross_encoder

    def check(self, texts: Texts, where: Where) -> int:
        """Refuse texts that the model cannot read. Return how many rows of ids lack their start."""
        if len(texts) > 2 and not self.task.gives_vectors:
            raise TfbertError(f"each row has {len(texts)} texts. Give one, or two for a pair.")
        if len(texts) == 2 and len(self._text_columns) == 1:
            raise TfbertError(
                "this model was trained on single texts. Give one in each row, or name its column "
                f"with {option('text')}."
            )
        wants_pairs = self.reads_pairs or self.is_cross_encoder
        if len(texts) == 1 and wants_pairs and not are_ids(texts[0]):
            kind = "was trained on" if self.reads_pairs else "is a cross-encoder, which reads"
            raise TfbertError(
                f"this model {kind} pairs of texts. Give two texts in each row, or name two "
                f"columns with {option('text')}."
            )
        return self.preprocessor.check(texts, where)

    def outputs(self, texts: Texts) -> Iterator[np.ndarray]:
        """Yield the model's outputs, a chunk of texts at a time."""
        with self.predicting(len(texts[0])) as predict:
            for chunk in chunks(texts):
                yield predict(self.preprocessor.tokens(chunk))

    @contextmanager
    def predicting(self, total: int) -> Iterator[Predict]:
        """Show progress through `total` texts, and at the end say how many were cut."""
        predictor = self.predictor
        truncated = 0
        cut_outputs = 0

        def predict(tokens: Tokens) -> np.ndarray:
            nonlocal truncated, cut_outputs
            outputs = predictor.outputs(tokens, advance)
            if self._owes_agreement:
                self._owes_agreement = False
                report_agreement(self.task, tokens, outputs, self._in_float32)
            truncated += int(tokens.truncated.sum())
            cut_outputs += self.preprocessor.count_cut_outputs(outputs)
            return outputs

        with counter("Predicting", total) as advance:
            yield predict
        if truncated:
            say("Truncated", f"{truncated:,} of {total:,} texts, at {self.max_length} tokens")
        if cut_outputs:
            warn(self.preprocessor.cut_outputs_warning(cut_outputs, total))

    @property
    def _text_columns(self) -> list[str]:
        """Those of training, where they fix how many texts a row has. Token ids do not."""
        if self.task.gives_vectors:
            return []
        names = self.trained_as.text[:2]  # any others held a ranker's negatives
        return [name for name in names if not TOKEN_IDS_NAME.fullmatch(name.casefold())]

    def _with_prompt(self, prompt: str) -> "LoadedModel":
        return self.variant(self.task, prefix=prompt)

    def _in_float32(self, tokens: Tokens) -> np.ndarray:
        """Return the outputs of a float32 copy of the model, which is not kept."""
        from tfbert._engine.prediction.predictor import PredictorOptions
        from tfbert._engine.runtime import choose_runtime

        runtime = choose_runtime("cpu", "float32", "off")
        options = PredictorOptions(most_tokens=_TOKENS_IN_A_FLOAT32_BATCH)
        return self._new_predictor(self._read_weights(), runtime, options).outputs(tokens)

    def _new_predictor(
        self, tensors: Arrays, runtime: "Runtime", options: "PredictorOptions"
    ) -> "Predictor":
        from tfbert._engine.build import load_network

        with runtime.scope():
            network = load_network(self.spec, tensors, runtime.precision)
        return resolve_name(self.task.predictor)(network, runtime, self.preprocessor, options)

    def _read_weights(self) -> Arrays:
        tensors = self.spec.tensors(seed=0)
        lay_out_as_ours(self.spec.rows, tensors)
        return tensors


def _require_precision(spec: ModelSpec, precision: str) -> None:
    spec.checkpoint.require_precision(precision)
    if precision == "int8" and spec.task.reads_whole_vocabulary:
        raise TfbertError(
            f"int8 is not for a model that {spec.task.head.purpose}. Remove {option('precision')}."
        )
