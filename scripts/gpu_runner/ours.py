"""tfbert's compiled programs, run by JAX's copy of XLA."""

import lzma
import os
from time import perf_counter
from typing import Any

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # the baselines share the card

import jax
import numpy as np
from jax.extend.backend import get_backend
from jaxlib.xla_client import CompileOptions
from task import Arrays, Task

jax.config.update("jax_enable_x64", True)


class Program:
    """A compiled program, with the variables and constants that follow its inputs."""

    def __init__(self, task: Task, about: dict[str, Any]) -> None:
        self._task = task
        self._about = about
        text = lzma.decompress((task.folder / about["file"]).read_bytes()).decode()
        options = CompileOptions()
        start = perf_counter()
        self._executable = get_backend().compile_and_load(text, jax.devices()[:1], options)
        self.compile_seconds = perf_counter() - start
        self.reset()

    def reset(self) -> None:
        tensors = self._task.seeded_tensors()
        self._captured = [
            jax.device_put(self._first_value(source, tensors), may_alias=False)
            for source in self._about["captured"]
        ]

    def __call__(self, call: dict[str, Any]) -> dict[str, Any]:
        inputs = [jax.device_put(self._task.arrays[name]) for name in call["inputs"]]
        outputs = self._executable.execute(inputs + self._captured)
        for variable, output in self._about["written"]:
            self._captured[variable] = outputs[output]
        return dict(zip(self._about["results"], outputs, strict=False))

    def weights(self) -> Arrays:
        pairs = zip(self._about["captured"], self._captured, strict=True)
        return {source["weight"]: np.array(value) for source, value in pairs if "weight" in source}

    def _first_value(self, source: dict[str, Any], tensors: Arrays) -> np.ndarray:
        if "weight" in source:
            array = self._task.as_ours(tensors, source["weight"], source["rows"])
        elif "array" in source:
            array = self._task.arrays[source["array"]]
        else:
            array = np.zeros(source["zeros"], np.float32)
        return array.astype(jax.numpy.dtype(source["dtype"]), order="C")


class JaxSide:
    def __init__(self, task: Task, name: str) -> None:
        self._task = task

    def describe(self) -> dict[str, Any]:
        device = jax.devices()[0]
        return {"platform": device.platform, "device": device.device_kind, "jax": jax.__version__}

    def warm_up_training(self) -> dict[str, Any]:
        self._training = Program(self._task, self._task.about["train"]["program"])
        self.train()
        memory = jax.devices()[0].memory_stats() or {}
        return {
            "compile_seconds": self._training.compile_seconds,
            "peak_device_bytes": memory.get("peak_bytes_in_use"),
        }

    def warm_up_prediction(self) -> dict[str, Any]:
        programs = self._task.about["predict"]["programs"]
        self._predicting = {name: Program(self._task, about) for name, about in programs.items()}
        self._logits()
        return {"compile_seconds": sum(each.compile_seconds for each in self._predicting.values())}

    def train(self) -> tuple[int, float]:
        """Return the real tokens of one turn, and its seconds."""
        calls = self._task.about["train"]["calls"]
        start = perf_counter()
        for call in calls:
            np.asarray(self._training(call)["loss"])  # tfbert reads each call's results
        return sum(call["tokens"] for call in calls), perf_counter() - start

    def predict(self) -> tuple[int, float]:
        start = perf_counter()
        self._logits()
        return self._task.tokens_in(self._task.about["predict"]["rows"]), perf_counter() - start

    def trace(self, texts: int) -> dict[str, Any]:
        """Return what is compared with PyTorch, and whether a repeat gives the same bits."""
        check = self._task.about["check"]
        program = Program(self._task, check["program"])

        def train() -> tuple[np.ndarray, Arrays]:
            losses = [np.ravel(program(call)["loss"])[: call["steps"]] for call in check["calls"]]
            return np.concatenate(losses), program.weights()

        losses, weights = train()
        program.reset()
        losses_again, weights_again = train()
        same_weights = all(np.array_equal(weights[name], weights_again[name]) for name in weights)
        return {
            "logits": self._logits()[:texts],
            "losses": losses,
            "updates": self._task.sampled_updates(weights),
            "repeats_exactly": same_weights and np.array_equal(losses, losses_again),
        }

    def _logits(self) -> np.ndarray:
        calls = self._task.about["predict"]["calls"]
        results = [self._predicting[call["program"]](call)["logits"] for call in calls]
        logits = np.concatenate([np.asarray(result) for result in results])
        texts = np.concatenate([call["texts"] for call in calls])
        return logits[texts >= 0][np.argsort(texts[texts >= 0])]
