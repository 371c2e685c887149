"""PyTorch's side. It imports none of tfbert's model, loss, optimizer or tokenizer code."""

from collections.abc import Callable
from functools import cached_property
from time import perf_counter
from typing import Any

import numpy as np
import torch
from safetensors.numpy import save_file
from transformers.trainer_pt_utils import get_length_grouped_indices

from tfbert._base.hardware import peak_memory, process_age
from tfbert.parity._contenders.torch_training import (
    STYLES,
    Training,
    device_for,
    load_model,
    texts_for,
)
from tfbert.parity._products import SHAPE, best_rate
from tfbert.parity._spec import Spec


class Contender:
    def __init__(self, name: str, spec: Spec, progress: Callable[[int], None]) -> None:
        torch.set_num_threads(spec.threads)
        self._spec, self._progress, self._style = spec, progress, STYLES[name]
        self._device, self._texts = device_for(spec), texts_for(spec, self._style)
        self._precision = getattr(torch, spec.config["precision"])

    @cached_property
    def _features(self) -> list[dict[str, Any]]:
        return self._encoded(None)

    def _encoded(self, rows: list[int] | None) -> list[dict[str, Any]]:
        return self._texts.encode(self._spec.texts("train", rows), self._spec.targets(rows))

    def _inputs(self, rows: list[int]) -> dict[str, torch.Tensor]:
        return self._texts.collate([self._features[row] for row in rows])

    def product_rate(self) -> float:
        shapes = SHAPE[:2], SHAPE[:0:-1]
        left, right = (torch.ones(s, dtype=self._precision, device=self._device) for s in shapes)
        return best_rate(lambda: torch.nn.functional.linear(left, right)[0, 0].item())

    def grouped_batches(self) -> list[list[int]]:
        """An epoch as Trainer's `group_by_length` orders it."""
        size, lengths = (
            self._spec.config["batch_size"],
            [len(self._texts.ids(feature)) for feature in self._features],
        )
        order = get_length_grouped_indices(
            lengths, size, generator=torch.Generator().manual_seed(0)
        )
        return [
            [int(i) for i in order[start : start + size]] for start in range(0, len(order), size)
        ]

    def trace(
        self,
        path: str,
        head: str,
        batches: list[list[int]],
        checked: list[int],
        settings: dict[str, Any],
        nudged: bool = False,
    ) -> None:
        """Write what the numerics stage compares. `nudged` flips weights' last bits at random."""
        features = self._encoded(checked)
        ids = list(map(self._texts.ids, features))
        segments = [f.get("token_type_ids", [0] * len(self._texts.ids(f))) for f in features]
        if self._spec.head != "text":  # labels are ids too
            ids += (labels := [feature["labels"] for feature in features])
            segments += [[0] * len(row) for row in labels]
        found: dict[str, Any] = {
            "ids": np.concatenate(ids),
            "segments": np.concatenate(segments),
            "lengths": np.array([len(row) for row in ids]),
        }
        steps = [self._texts.collate(self._encoded(rows)) for rows in batches]
        training = Training(self._spec, self._style, head, settings, len(batches))
        named = dict(training.model.named_parameters())
        flips = torch.Generator().manual_seed(0)
        for weight in (parameter.data for parameter in named.values() if nudged):
            bits = torch.randint(2, weight.shape, generator=flips, dtype=torch.int32)
            weight.view(torch.int32).bitwise_xor_(bits.to(weight.device) * (weight != 0))
        first = {name: _array(parameter) for name, parameter in named.items()}
        outputs = training.backward(steps[0], output_hidden_states=True)
        states, logits = self._texts.traced(outputs, steps[0])
        found |= {f"states/{i}": _array(state) for i, state in enumerate(states)}
        found |= {"logits": _array(logits), "loss": _array(outputs.loss[None])}
        found |= {
            f"gradients/{k}": _array(p.grad / training.scaler.get_scale()) for k, p in named.items()
        }
        losses = []
        for inputs in steps:
            losses.append(training.step(inputs).item())
            self._progress(len(losses))
        found |= {f"updates/{name}": _array(p) - first[name] for name, p in named.items()}
        save_file(found | {"losses": np.array(losses)}, path)

    def fine_tune(self, seed: int, head: str, batches: list[list[int]]) -> dict[str, Any]:
        training = Training(self._spec, self._style, head, {"seed": seed}, len(batches))
        history, recent = [], []
        for step, rows in enumerate(batches, start=1):
            recent.append(training.step(self._inputs(rows)))
            if step % training.config["log_every"] == 0 or step == len(batches):
                history.append([step, torch.stack(recent).mean().item()])
                recent.clear()
                self._progress(step)
        with training.autocast():
            logits, _ = self._logits(training.model.eval(), self._spec.texts("eval"))
        return {"logits": logits, "losses": history}

    def reference_logits(self, head: str, rows: list[int]) -> dict[str, Any]:
        model, texts = load_model(self._spec, head, None).eval(), self._spec.texts("train", rows)
        found = {"float32": self._logits(model, texts)[0]}
        if self._precision != torch.float32:
            found["reduced"] = self._logits(model.to(self._precision), texts)[0]
        return found

    def start_training(self, head: str) -> dict[str, Any]:
        self._training = Training(self._spec, self._style, head, {}, self._spec.steps)
        self._inputs([0])
        return {"startup_seconds": process_age()}

    def train(self, batches: list[list[int]]) -> dict[str, Any]:
        graphs, start, computed = _graphs(), perf_counter(), 0
        for rows in batches:
            inputs = self._inputs(rows)
            loss = self._training.step(inputs)
            computed += inputs["input_ids"].numel()
            computed += inputs["labels"].numel() * (self._spec.head == "target")
        loss.item()
        if self._device.type == "cuda":
            torch.cuda.synchronize()
        return {
            "seconds": perf_counter() - start,
            "computed_tokens": computed,
            "compiled": _graphs() > graphs,
            "peak_memory_bytes": peak_memory(),
        }

    def start_predicting(self, head: str) -> None:
        del self._training
        model = load_model(self._spec, head, None).eval()
        model = model.to(self._precision) if self._style.tuned else model
        if self._style.compiled:  # in place, so that `generate` calls the compiled form
            model.forward = torch.compile(model.forward, dynamic=True)
        self._model = model

    def predict(self, rows: list[int]) -> dict[str, Any]:
        texts, graphs = self._spec.texts("train", rows), _graphs()
        start = perf_counter()
        logits, computed = self._logits(self._model, texts)
        if self._spec.head == "text":
            torch.tensor(logits).softmax(-1).tolist()
        return {
            "seconds": perf_counter() - start,
            "computed_tokens": computed,
            "compiled": _graphs() > graphs,
        }

    def _logits(self, model: Any, texts: list[list[Any]]) -> tuple[list[Any], int]:
        features, size = self._texts.encode(texts), self._texts.batch_size
        order = np.arange(len(features))
        if self._style.tuned:
            order = np.argsort([-len(self._texts.ids(f)) for f in features], kind="stable")
        parts, computed = [], 0
        with torch.inference_mode() if self._style.tuned else torch.no_grad():
            for start in range(0, len(order), size):
                inputs = self._texts.collate(some := [features[i] for i in order[start:][:size]])
                parts += self._texts.results(model, some, inputs)
                computed += inputs["input_ids"].numel()
        return [parts[i] for i in np.argsort(order)], computed


def _graphs() -> int:
    """How many graphs torch.compile has made."""
    from torch._dynamo.utils import counters

    return counters["stats"]["unique_graphs"]


def _array(tensor: torch.Tensor) -> np.ndarray:
    return tensor.detach().float().cpu().numpy().copy()
