"""Write a folder that checks and times tfbert's GPU programs where there is no TensorFlow.

The tasks' data is expected in data/. docs/gpu.md describes the folder and its results.
"""

import argparse
import gc
import json
import lzma
import math
import re
import shutil
from pathlib import Path
from typing import Any

import numpy as np

from tfbert import __version__
from tfbert._config.config_files import make_config
from tfbert._config.run_config import RunConfig
from tfbert._contracts.job import Job
from tfbert._data.batching.batch import FILLER, assemble
from tfbert._data.batching.rows import prediction_steps
from tfbert._engine import tf
from tfbert._engine.build import load_network
from tfbert._engine.prediction.predictor import Predictor, PredictorOptions
from tfbert._engine.runtime import GpuPathOnCpu
from tfbert._engine.training.trainer import Trainer
from tfbert._families.weights import TOKEN_TABLE
from tfbert._memory.budget import Budget
from tfbert._memory.plan import MOST_SCORING_TOKENS_ON_A_GPU, WHOLE, Planner
from tfbert._training.prepare import prepare
from tfbert.parity._cost import forward_flops
from tfbert.parity._sampling import in_batches, sample_batches
from tfbert.parity._workspace import job_variant

ROOT = Path(__file__).parents[1]
RUNTIME = GpuPathOnCpu.of("bfloat16")
TASKS = {
    "jigsaw": ("jigsaw", {}),
    "financial_sentiment": ("financial_sentiment", {}),
    "sentiment140": ("sentiment140", {}),
    "sentence_pairs": ("sentence_pairs", {}),
    "financial_sentiment_256": ("financial_sentiment", {"batch_size": 256}),
}
SMALL = RunConfig(
    model="google/bert_uncased_L-2_H-128_A-2",
    train=str(ROOT / "docs/examples/reviews.csv"),
    batch_size=8,
)
# Dropout would differ from PyTorch's. The decay and clipping are large enough to show.
CHECK = {"dropout": 0.0, "learning_rate": 5e-5, "warmup": 0.0, "weight_decay": 1.0, "max_steps": 8}
CHECKED_STEPS = 3
TIMED_STEPS = 64
PREDICTED_TEXTS = 4096
BATCHES_IN_A_GROUP = 50  # as in transformers' group_by_length
_ALIAS = re.compile(r"parameter_number = (\d+) : i64}, output_index = array<i64: (\d+)>")


class TaskWriter:
    def __init__(self, job: Job, folder: Path, prediction_tokens: int) -> None:
        self._job = job
        self._folder = folder
        self._prediction_tokens = prediction_tokens
        self._arrays: dict[str, np.ndarray] = {}

    def write(self) -> None:
        job = self._job
        self._folder.mkdir(parents=True)
        checked = job_variant(job, CHECK)
        whole_steps = len(job.train) // job.plan.batch_size
        tokens = job.train.tokens
        self._arrays |= {
            "ids": np.concatenate([tokens.of(row) for row in range(len(tokens))]),
            "lengths": tokens.lengths,
            "first_lengths": tokens.first_lengths,
            "targets": job.train.targets,
            "used_ids": job.used_ids,
        }
        budget = Budget("GPU", math.inf, 0, is_limit=False)
        manifest = {
            "tfbert": __version__,
            "config": self._config(job),
            "checked_config": self._config(checked),
            "weights": {row.ours: row._asdict() for row in job.spec.rows},
            "token_table": TOKEN_TABLE,
            "estimated_bytes": Planner(job, budget, compiles=True).need(WHOLE),
            "forward_flops_per_token": forward_flops(job),
            "train": self._training("train", job, min(TIMED_STEPS, whole_steps)),
            "check": self._training("check", checked, CHECKED_STEPS),
            "grouped_batches": self._grouped_batches(min(TIMED_STEPS, whole_steps)),
            "predict": self._prediction(),
        }
        (self._folder / "task.json").write_text(json.dumps(manifest))
        np.savez_compressed(self._folder / "arrays.npz", **self._arrays)

    def _config(self, job: Job) -> dict[str, Any]:
        """Return transformers' config of the model, and the optimizer's settings."""
        task = job.spec.task
        model = job.spec.checkpoint.config | {"problem_type": task.problem_type}
        model["id2label"] = {output: str(output) for output in range(len(task.labels))}
        model.pop("label2id", None)
        settings = ("learning_rate", "weight_decay", "warmup", "clip_norm", "batch_size")
        return {name: getattr(job.config, name) for name in settings} | {
            "model": model,
            "steps": job.steps,
            "reads_segments": job.spec.architecture.embeddings.reads_segments,
        }

    def _training(self, name: str, job: Job, steps: int) -> dict[str, Any]:
        trainer = Trainer(job, RUNTIME, job.spec.tensors(0))
        most = trainer.steps_in_a_call
        groups = [range(first, min(first + most, steps)) for first in range(0, steps, most)]
        calls = []
        for call in trainer.calls(0, groups):
            (micro_batch,) = call.micro_batches
            inputs = (micro_batch, tf.constant(len(call.steps))) if most > 1 else micro_batch
            _, real_tokens, _ = call.tally
            calls.append(self._call(inputs) | {"steps": len(call.steps), "tokens": real_tokens})
        examples = job.plan.epoch(0).examples[:steps]
        return {
            "program": self._program(name, trainer.training_step.program, inputs, trainer.model),
            "calls": calls,
            "batches": [rows[rows != FILLER].tolist() for rows in examples],
        }

    def _grouped_batches(self, count: int) -> list[list[int]]:
        """Return a sample of the batches that PyTorch's Trainer would make of an epoch."""
        lengths = self._job.train.tokens.lengths
        size = self._job.plan.batch_size
        shuffled = np.random.default_rng(0).permutation(len(lengths))
        batches = []
        for group in map(np.array, in_batches(shuffled, BATCHES_IN_A_GROUP * size)):
            batches += in_batches(group[np.argsort(-lengths[group], kind="stable")], size)
        return sample_batches(batches, lengths, count)

    def _prediction(self) -> dict[str, Any]:
        job = self._job
        rows = np.random.default_rng(0).permutation(len(job.train))[:PREDICTED_TEXTS]
        tokens = job.train.tokens.take(rows)
        network = load_network(job.spec, job.spec.tensors(0), RUNTIME.precision)
        program = Predictor(network, RUNTIME, job.preprocessor, PredictorOptions()).new_program()
        programs = {}
        calls = []
        for step in prediction_steps(tokens.lengths, self._prediction_tokens):
            inputs = (tf.nest.map_structure(tf.constant, assemble(tokens, step)),)
            name = f"predict_{step.layout[0][1]}"
            if name not in programs:
                programs[name] = self._program(name, program, inputs, network)
            calls.append(self._call(inputs) | {"program": name, "texts": step.examples.tolist()})
        return {"rows": rows.tolist(), "programs": programs, "calls": calls}

    def _program(self, name: str, program: Any, inputs: Any, network: Any) -> dict[str, Any]:
        """Write a program's StableHLO, and say what follows its inputs among its arguments."""
        with RUNTIME.scope():
            text = program.experimental_get_compiler_ir(*inputs)(stage="stablehlo")
        (self._folder / f"{name}.mlir.xz").write_bytes(lzma.compress(text.encode(), preset=2))
        traced = program.get_concrete_function(*inputs)
        weights = {id(weight.value.handle): weight.name for weight in network.weights}
        variables = {id(variable.handle): variable for variable in traced.variables}
        captured = []
        for tensor in traced.captured_inputs:
            value = variables.get(id(tensor), tensor).numpy()
            if id(tensor) in weights:
                source = {"weight": weights[id(tensor)], "rows": len(value)}
            elif value.any():
                source = {"array": self._keep(value)}
            else:
                source = {"zeros": np.shape(value)}
            captured.append(source | {"dtype": value.dtype.name})
        results = traced.structured_outputs
        first_captured = len(tf.nest.flatten(inputs))
        return {
            "file": f"{name}.mlir.xz",
            "captured": captured,
            "results": sorted(results) if isinstance(results, dict) else ["logits"],
            # Each variable that the program writes, and the output that holds its new value.
            "written": [(int(at) - first_captured, int(out)) for at, out in _ALIAS.findall(text)],
        }

    def _call(self, inputs: Any) -> dict[str, Any]:
        return {"inputs": [self._keep(tensor.numpy()) for tensor in tf.nest.flatten(inputs)]}

    def _keep(self, array: np.ndarray) -> str:
        name = f"array_{len(self._arrays)}"
        self._arrays[name] = array
        return name


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="DIR", help="a new folder")
    parser.add_argument("--small", action="store_true", help="only what `run.py --small` needs")
    options = parser.parse_args()
    if options.folder.exists():
        parser.error(f"{options.folder} exists. Give a new folder.")

    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "scripts/gpu_runner", options.folder, ignore=ignored)
    TaskWriter(prepare(SMALL), options.folder / "tasks/small", prediction_tokens=512).write()
    tasks = {} if options.small else TASKS
    for name, (config, settings) in tasks.items():
        job = prepare(make_config(ROOT / f"configs/{config}.yaml", settings))
        TaskWriter(job, options.folder / "tasks" / name, MOST_SCORING_TOKENS_ON_A_GPU).write()
        gc.collect()
    size = sum(file.stat().st_size for file in options.folder.rglob("*"))
    print(f"Wrote {options.folder} ({size / 1e6:.1f} MB). In it, run: python run.py")


if __name__ == "__main__":
    main()
