"""PyTorch's side. It imports none of tfbert's model, loss, optimizer or tokenizer code."""

from functools import cached_property
from time import perf_counter
from typing import Any

import numpy as np
import torch
from safetensors.numpy import save_file
from transformers.trainer_pt_utils import get_length_grouped_indices

from tfbert._base.hardware import peak_memory, process_age
from tfbert._contracts.reference import Feature, Inputs, TextColumns
from tfbert.parity import _matmul
from tfbert.parity._baselines import BASELINES
from tfbert.parity._messages import ReferenceOutputs, TraceRequest, UnscoredFineTune
from tfbert.parity._process import OnProgress
from tfbert.parity._results import LossCurve, Predictions, Turn
from tfbert.parity._sides.tf32 import round_like_tf32
from tfbert.parity._sides.torch_trace import flip_last_bits, trace_token_ids, trace_training
from tfbert.parity._sides.torch_training import Training, device_for, load_model, task_for
from tfbert.parity._spec import RowBatches, Spec


class TorchSide:
    def __init__(self, name: str, spec: Spec, on_progress: OnProgress) -> None:
        torch.set_num_threads(spec.threads)
        self._spec = spec
        self._on_progress = on_progress
        self._baseline = BASELINES[name]
        self._device = device_for(spec)
        self._task = task_for(spec, self._baseline)
        self._dtype = getattr(torch, spec.baseline_precision)
        # int16 is judged against float32, and may round about as much as TF32 does.
        self._is_int16 = spec.config["precision"] == "int16"

    def matmul_rate(self) -> float:
        inputs = torch.ones(_matmul.ROWS, _matmul.INNER, dtype=self._dtype, device=self._device)
        weight = torch.ones(_matmul.COLUMNS, _matmul.INNER, dtype=self._dtype, device=self._device)
        return _matmul.best_rate(lambda: torch.nn.functional.linear(inputs, weight)[0, 0].item())

    def grouped_batches(self) -> RowBatches:
        """Return an epoch as Trainer's `group_by_length` orders it."""
        size = self._spec.config["batch_size"]
        lengths = [len(self._task.ids(feature)) for feature in self._features]
        generator = torch.Generator().manual_seed(0)
        rows = [int(row) for row in get_length_grouped_indices(lengths, size, generator=generator)]
        return [rows[start : start + size] for start in range(0, len(rows), size)]

    def trace(self, path: str, request: TraceRequest, perturbed: bool = False) -> None:
        """Write what the numerics stage compares. `perturbed` first flips weights' last bits."""
        features = self._encode(request.tokenized_rows)
        token_ids = trace_token_ids(self._task, features)
        steps = [self._task.collate(self._encode(rows)) for rows in request.batches]
        is_int16 = request.settings["precision"] == "int16"
        settings = request.settings | ({"precision": "float32"} if is_int16 else {})
        training = Training(self._spec, self._baseline, request.head, settings, len(steps))
        if is_int16:
            round_like_tf32(training.model)
        if perturbed:
            flip_last_bits(training.model)
        save_file(token_ids | trace_training(training, steps, self._on_progress), path)

    def fine_tune(self, seed: int, head: str, batches: RowBatches) -> UnscoredFineTune:
        settings = {"seed": seed} | ({"precision": "float32"} if self._is_int16 else {})
        training = Training(self._spec, self._baseline, head, settings, len(batches))
        losses: LossCurve = []
        recent_losses = []
        for step, rows in enumerate(batches, start=1):
            recent_losses.append(training.step(self._collate(rows)))
            if step % training.config["log_every"] == 0 or step == len(batches):
                losses.append((step, torch.stack(recent_losses).mean().item()))
                recent_losses.clear()
                self._on_progress(step)
        training.model.eval()
        with training.autocast():
            outputs, _ = self._predict(training.model, self._spec.texts("eval"))
        return UnscoredFineTune(outputs=outputs, losses=losses)

    def reference_outputs(self, head: str, rows: list[int]) -> ReferenceOutputs:
        model = load_model(self._spec, head).eval()
        texts = self._spec.texts_to_predict(rows)
        in_float32, _ = self._predict(model, texts)
        reduced = None
        if self._is_int16:
            round_like_tf32(model)
            reduced, _ = self._predict(model, texts)
        elif self._dtype != torch.float32:
            reduced, _ = self._predict(model.to(self._dtype), texts)
        return ReferenceOutputs(in_float32, reduced)

    def start_training(self, head: str) -> float:
        """Load the model and tokenize, and return the seconds since the process started."""
        self._training = Training(self._spec, self._baseline, head, {}, self._spec.steps)
        self._training.follows_skips = False
        self._collate([0])  # tokenizes the whole split
        return process_age()

    def train(self, batches: RowBatches) -> Turn:
        graphs_before = _compiled_graphs()
        computed_tokens = 0
        start = perf_counter()
        for rows in batches:
            inputs = self._collate(rows)
            loss = self._training.step(inputs)
            computed_tokens += self._task.computed_tokens(inputs)
        loss.item()
        is_on_gpu = self._device.type == "cuda"
        if is_on_gpu:
            torch.cuda.synchronize()
        return Turn(
            seconds=perf_counter() - start,
            computed_tokens=computed_tokens,
            compiled=_compiled_graphs() > graphs_before,
            peak_memory_bytes=torch.cuda.max_memory_allocated() if is_on_gpu else peak_memory(),
        )

    def start_predicting(self, head: str) -> None:
        del self._training  # frees its memory
        model = load_model(self._spec, head).eval()
        if self._baseline.is_tuned:
            model = model.to(self._dtype)
        if self._baseline.compiles:  # in place, so that `generate` calls the compiled form
            model.forward = torch.compile(model.forward, dynamic=True)
        self._model = model

    def predict(self, rows: list[int]) -> Turn:
        texts = self._spec.texts_to_predict(rows)
        graphs_before = _compiled_graphs()
        start = perf_counter()
        outputs, computed_tokens = self._predict(self._model, texts)
        self._task.finish(outputs)
        return Turn(
            seconds=perf_counter() - start,
            computed_tokens=computed_tokens,
            compiled=_compiled_graphs() > graphs_before,
        )

    @cached_property
    def _features(self) -> list[Feature]:
        return self._encode(None)

    def _encode(self, rows: list[int] | None) -> list[Feature]:
        return self._task.encode(self._spec.texts("train", rows), self._spec.targets(rows))

    def _collate(self, rows: list[int]) -> Inputs:
        return self._task.collate([self._features[row] for row in rows])

    def _predict(self, model: Any, texts: TextColumns) -> tuple[Predictions, int]:
        """Return the outputs in the texts' order, and the number of tokens with padding."""
        features = self._task.encode(texts)
        size = self._task.batch_size
        if self._baseline.is_tuned:
            lengths = np.array([len(self._task.ids(feature)) for feature in features])
            order = np.argsort(-lengths, kind="stable")
            without_gradients = torch.inference_mode
        else:
            order = np.arange(len(features))
            without_gradients = torch.no_grad
        outputs = []
        computed_tokens = 0
        with without_gradients():
            for start in range(0, len(order), size):
                batch = [features[i] for i in order[start : start + size]]
                inputs = self._task.collate(batch)
                outputs += self._task.results(model, batch, inputs)
                computed_tokens += self._task.input_tokens(inputs)
        return [outputs[i] for i in np.argsort(order)], computed_tokens


def _compiled_graphs() -> int:
    """Return how many graphs torch.compile has made."""
    from torch._dynamo.utils import counters

    return counters["stats"]["unique_graphs"]
