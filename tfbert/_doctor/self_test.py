"""Train, resume and predict with a tiny random model on the user's devices, against the CPU."""

import shutil
import tempfile
from functools import cached_property
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
from safetensors.numpy import load_file

from tfbert._api.fit import fit
from tfbert._api.model import load
from tfbert._base.errors import first_line
from tfbert._doctor.random_model import SPECIAL_TOKENS, write_random_bert
from tfbert._training.run_folder import RunFolder
from tfbert._training.train import Run

_WORDS = [f"word{number}" for number in range(40)]
_STEPS = 12
_PAUSE = 5
# Of a loss or a probability, by the device's precision.
_TOLERANCES = {"float32": 1e-3, "int16": 3e-3, "bfloat16": 0.03, "float16": 0.03}

Finding = tuple[bool, str]  # whether a check passed, and what it found


def self_test(runtime: dict[str, Any]) -> dict[str, Any]:
    """`runtime` has any of the settings device, precision and xla."""
    start = perf_counter()
    checks = {}
    with tempfile.TemporaryDirectory() as folder:
        test = _SelfTest(Path(folder), runtime)
        for check in (test.training, test.resuming, test.predicting):
            try:
                passed, found = check()
            except Exception as error:  # whatever breaks is what a bug report needs
                passed, found = False, f"{type(error).__name__}: {first_line(error)}"
            checks[check.__name__] = {"passed": passed, "found": found}
    passed = all(check["passed"] for check in checks.values())
    return {"passed": passed, "checks": checks, "seconds": perf_counter() - start}


class _SelfTest:
    def __init__(self, folder: Path, runtime: dict[str, Any]) -> None:
        self._folder = folder
        self._runtime = runtime
        sizes = {"hidden_size": 64, "num_attention_heads": 4, "intermediate_size": 128}
        write_random_bert(folder / "bert", [*SPECIAL_TOKENS, *_WORDS], num_hidden_layers=2, **sizes)
        rng = np.random.default_rng(0)
        self._rows = []
        for number in range(96):
            label = number % 2
            words = rng.choice(_WORDS[label::2], rng.integers(3, 30))
            self._rows.append({"text": " ".join(words), "label": f"class{label}"})

    def training(self) -> Finding:
        run = self._run
        on_cpu = self._fit("cpu", device="cpu", precision="float32", xla="off")
        lines = RunFolder(run.path).lines()
        # float16 skips steps to find its scale, and its later losses follow other updates.
        compared = 1 if run.metrics["skipped_steps"] else _STEPS
        pairs = list(zip(lines, RunFolder(on_cpu.path).lines(), strict=True))[:compared]
        gap = float(np.max([abs(ours["loss"] - other["loss"]) for ours, other in pairs]))
        how = run.metrics["ran_with"]
        where = f"{how['replicas']} x {how['device']} in {how['precision']}"
        found = f"on {where}, {compared} losses are within {gap:.1e} of the CPU's in float32"
        return gap <= self._tolerance, found

    def resuming(self) -> Finding:
        paused = RunFolder(shutil.copytree(self._run.path, self._folder / "paused"))
        paused.metrics.unlink()
        _, *later = sorted(paused.checkpoints.glob("step-*.zip"))
        for checkpoint in later:
            checkpoint.unlink()
        fit(out=paused.path, resume=True)
        resumed = load_file(paused.path / "model/model.safetensors")
        unbroken = load_file(self._run.path / "model/model.safetensors")
        gap = float(np.max([np.abs(resumed[name] - unbroken[name]).max() for name in unbroken]))
        if gap == 0:
            return True, f"from step {_PAUSE}, the weights end with the same bits"
        found = f"from step {_PAUSE}, the weights end {gap:.1e} apart"
        # A GPU may add in any order, and Adam can turn that rounding into a whole update.
        may_round = self._run.config.device == "gpu"
        is_rounding = may_round and gap <= 2 * (self._run.config.learning_rate or 0)
        return is_rounding, f"{found}; TF_DETERMINISTIC_OPS=1 should give the same bits"

    def predicting(self) -> Finding:
        ours = self._probabilities(**{"xla": "on"} | self._runtime)
        on_cpu = self._probabilities(device="cpu", precision="float32", xla="off")
        gap = float(np.abs(ours - on_cpu).max())
        return gap <= self._tolerance, f"probabilities are within {gap:.1e} of the CPU's"

    @cached_property
    def _run(self) -> Run:
        return self._fit("run", **self._runtime)

    @property
    def _tolerance(self) -> float:
        return _TOLERANCES[self._run.config.precision]

    def _fit(self, name: str, **runtime: Any) -> Run:
        return fit(
            model=self._folder / "bert",
            train=self._rows,
            out=self._folder / name,
            overwrite=True,
            holdout=0,
            batch_size=16,
            max_steps=_STEPS,
            learning_rate=1e-3,
            log_every=1,
            checkpoint_every=_PAUSE,
            **runtime,
        )

    def _probabilities(self, **runtime: Any) -> np.ndarray:
        records = load(self._run, **runtime).predict([row["text"] for row in self._rows])
        return np.array([list(record["scores"].values()) for record in records])
