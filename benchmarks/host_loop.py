"""Time the training loop itself, with the device's work taken out.

The real loop runs on the real input pipeline. The step is still a compiled program that is
handed every weight and both of Adam's moments of a 12-layer BERT, but it computes next to nothing.
"""

import statistics
import tempfile
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download

from benchmarks.timing import Stopwatch
from tfbert._config.run_config import RunConfig
from tfbert._doctor.random_model import write_random_bert
from tfbert._engine import tf
from tfbert._engine.runtime import GpuPathOnCpu
from tfbert._engine.training.replica import Replica
from tfbert._engine.training.trainer import Trainer
from tfbert._models.losses import SummedLoss
from tfbert._training.loop import Loop
from tfbert._training.prepare import prepare
from tfbert._training.run_folder import RunFolder

TOKENIZER = "google/bert_uncased_L-2_H-128_A-2"
NARROW = {"hidden_size": 2, "num_attention_heads": 1, "intermediate_size": 2}


def remove_the_computation() -> None:
    """Replace both halves of a step. Every variable is still passed in and written back."""

    def backward(replica: Replica, batch: Any, targets: Any) -> Any:
        inputs = tf.nest.flatten((batch, targets))
        total = tf.add_n([tf.cast(tf.reshape(each, [-1])[0], tf.float32) for each in inputs])
        return SummedLoss(total, 1.0), None, None

    def update(replica: Replica, loss: Any, gradients: None, factor: float) -> Any:
        for variable in replica.state.values():
            variable.assign(variable.read_value(), read_value=False)
        return {"loss": loss, "gradient_norm": loss, "learning_rate": loss, "skipped": loss < -9}

    Replica.backward = backward
    Replica.update = update


def main(parser: ArgumentParser, arguments: list[str]) -> None:
    parser.add_argument("--train", default="data/sst2/train.tsv")
    options = parser.parse_args(arguments)
    remove_the_computation()

    with tempfile.TemporaryDirectory() as name:
        folder = RunFolder(Path(name))
        vocabulary = Path(hf_hub_download(TOKENIZER, "vocab.txt")).read_text().splitlines()
        write_random_bert(folder.path, vocabulary, num_hidden_layers=12, **NARROW)
        folder.history.touch()
        job = prepare(RunConfig(model=name, train=options.train, holdout=0, epochs=6))
        trainer = Trainer(job, GpuPathOnCpu.of("float32"), job.spec.tensors(0))
        stopwatch = Stopwatch()

        def log(line: dict[str, Any]) -> None:
            folder.log(line)
            if line["step"] % job.plan.steps_per_epoch == 0:
                stopwatch.lap()

        Loop(trainer, log).run()
    _, *epochs = stopwatch.laps  # the first one compiles
    times = [1000 * seconds / job.plan.steps_per_epoch for seconds in epochs]
    print(
        f"{statistics.median(times):.2f} ms a step (from {min(times):.2f} to {max(times):.2f}, "
        f"over {len(times)} epochs of {job.plan.steps_per_epoch:,} steps), "
        f"with {len(trainer.state)} variables"
    )
