"""PyTorch as an expert runs it: bfloat16, SDPA, fused AdamW, and batches of similar lengths."""

import math
from time import perf_counter
from typing import Any

import numpy as np
import torch
import transformers
from task import Task

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
FIXED_SHAPES = 3  # with CUDA graphs
PREDICTED_AT_ONCE = 128
MATRIX_WIDTH = 8192 if DEVICE.type == "cuda" else 512

Inputs = dict[str, torch.Tensor]


class Training:
    def __init__(self, model: Any, config: dict[str, Any], in_bfloat16: bool = True) -> None:
        self.model = model.train()
        self.forward = model
        self._clip_norm = config["clip_norm"]
        self._in_bfloat16 = in_bfloat16
        groups = [
            {"params": [each for each in model.parameters() if each.ndim > 1]},
            {"params": [each for each in model.parameters() if each.ndim == 1], "weight_decay": 0},
        ]
        self._optimizer = torch.optim.AdamW(
            groups, config["learning_rate"], weight_decay=config["weight_decay"], fused=True
        )
        self._schedule = transformers.get_linear_schedule_with_warmup(
            self._optimizer, math.ceil(config["warmup"] * config["steps"]), config["steps"]
        )

    def step(self, inputs: Inputs) -> torch.Tensor:
        torch.compiler.cudagraph_mark_step_begin()
        self.model.zero_grad()
        with torch.autocast(DEVICE.type, torch.bfloat16, enabled=self._in_bfloat16):
            loss = self.forward(**inputs).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.model.parameters(), self._clip_norm)
        self._optimizer.step()
        self._schedule.step()
        return loss.detach()


class TorchSide:
    def __init__(self, task: Task, name: str) -> None:
        self._task = task
        self._name = name
        lengths = task.arrays["lengths"]
        self._starts = np.cumsum(lengths) - lengths

    def describe(self) -> dict[str, Any]:
        versions = {"torch": torch.__version__, "transformers": transformers.__version__}
        return {"platform": "gpu" if DEVICE.type == "cuda" else "cpu", **versions}

    def matrix_rate(self) -> float:
        """Return the best FLOP/s of a large matrix multiplication in bfloat16."""
        square = torch.randn(MATRIX_WIDTH, MATRIX_WIDTH, dtype=torch.bfloat16, device=DEVICE)
        times = []
        for _ in range(20):
            start = perf_counter()
            (square @ square)[0, 0].item()
            times.append(perf_counter() - start)
        return 2 * MATRIX_WIDTH**3 / min(times)

    def warm_up_training(self) -> dict[str, Any]:
        config = self._task.about["config"]
        self._training = Training(self._model(config), config)
        self._training.forward = self._compiled(self._training.model)
        self._training_batches = self._padded(self._task.about["grouped_batches"], labelled=True)
        result = {"compile_seconds": self._warm_up(self.train)}
        peak = torch.cuda.max_memory_allocated() if DEVICE.type == "cuda" else None
        return result | {"peak_device_bytes": peak}

    def warm_up_prediction(self) -> dict[str, Any]:
        model = self._model(self._task.about["config"]).eval().to(torch.bfloat16)
        self._predicting = self._compiled(model)
        rows = np.array(self._task.about["predict"]["rows"])
        rows = rows[np.argsort(-self._task.arrays["lengths"][rows], kind="stable")]
        batches = np.array_split(rows, math.ceil(len(rows) / PREDICTED_AT_ONCE))
        self._prediction_batches = self._padded(batches, labelled=False)
        return {"compile_seconds": self._warm_up(self.predict)}

    def train(self) -> tuple[int, float]:
        """Return the real tokens of one turn, and its seconds."""
        start = perf_counter()
        for inputs in self._training_batches:
            loss = self._training.step(_on_device(inputs))
        loss.item()  # waits for the device
        return self._task.tokens_in(self._task.about["grouped_batches"]), perf_counter() - start

    def predict(self) -> tuple[int, float]:
        start = perf_counter()
        logits = []
        with torch.inference_mode():
            for inputs in self._prediction_batches:
                torch.compiler.cudagraph_mark_step_begin()
                logits.append(self._predicting(**_on_device(inputs)).logits.clone())
            torch.cat(logits).cpu()
        return self._task.tokens_in(self._task.about["predict"]["rows"]), perf_counter() - start

    def trace(self, texts: int, in_bfloat16: bool) -> dict[str, np.ndarray]:
        """Return logits, and the losses and updates of the steps that tfbert takes."""
        task = self._task
        config = task.about["checked_config"]
        predicting = self._model(config).eval().to(torch.bfloat16 if in_bfloat16 else torch.float32)
        (inputs,) = self._padded([task.about["predict"]["rows"][:texts]], labelled=False)
        with torch.inference_mode():
            logits = predicting(**_on_device(inputs)).logits.float().cpu().numpy()

        training = Training(self._model(config), config, in_bfloat16)
        batches = self._padded(task.about["check"]["batches"], labelled=True)
        losses = [training.step(_on_device(inputs)).item() for inputs in batches]
        tensors = {name: value.cpu().numpy() for name, value in training.model.state_dict().items()}
        weights = {name: task.as_ours(tensors, name) for name in task.about["weights"]}
        updates = task.sampled_updates(weights)
        return {"logits": logits, "losses": np.array(losses), "updates": updates}

    def _model(self, config: dict[str, Any]) -> Any:
        model = transformers.AutoModelForSequenceClassification.from_config(
            transformers.AutoConfig.for_model(**config["model"]), dtype=torch.float32
        )
        tensors = self._task.seeded_tensors()
        model.load_state_dict({name: torch.from_numpy(array) for name, array in tensors.items()})
        return model.to(DEVICE)

    def _compiled(self, model: Any) -> Any:
        if self._name == "torch-compiled":
            return torch.compile(model, dynamic=True)
        if self._name == "torch-cuda-graphs":
            return torch.compile(model, mode="reduce-overhead", dynamic=False)
        return model

    def _warm_up(self, take_turn: Any) -> float:
        """Return the seconds that the first turns took beyond a steady one's."""
        *first, steady = [take_turn()[1] for _ in range(3)]
        return max(0.0, sum(first) - len(first) * steady)

    def _padded(self, batches: Any, labelled: bool) -> list[Inputs]:
        """Like tfbert's, these are made before the clock starts, and copied in each turn."""
        arrays = self._task.arrays
        config = self._task.about["config"]
        widths = np.array([8 * math.ceil(arrays["lengths"][rows].max() / 8) for rows in batches])
        if self._name == "torch-cuda-graphs":
            shares = np.arange(1, FIXED_SHAPES + 1) / FIXED_SHAPES
            fixed = np.quantile(widths, shares, method="higher")
            widths = fixed[np.searchsorted(fixed, widths)]
        padded = []
        for rows, width in zip(batches, widths, strict=True):
            columns = np.arange(width)
            is_real = columns < arrays["lengths"][rows, None]
            ids = arrays["ids"][np.where(is_real, self._starts[rows, None] + columns, 0)]
            padding_id = config["model"].get("pad_token_id", 0)
            inputs = {"input_ids": np.where(is_real, ids, padding_id), "attention_mask": is_real}
            if config["reads_segments"]:
                inputs["token_type_ids"] = is_real & (
                    columns >= arrays["first_lengths"][rows, None]
                )
            tensors = {name: torch.tensor(array).long() for name, array in inputs.items()}
            if labelled:
                labels = torch.tensor(arrays["targets"][rows])
                tensors["labels"] = labels.long() if labels.ndim == 1 else labels.float()
            padded.append(tensors)
        return padded


def _on_device(inputs: Inputs) -> Inputs:
    return {name: tensor.to(DEVICE, non_blocking=True) for name, tensor in inputs.items()}
