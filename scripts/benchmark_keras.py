"""Race a user's own Keras model on packed PhraseBank against `tfbert train` and KerasHub.

The model has tfbert's encoder, two numeric features and a focal loss, and is trained by `fit`.
KerasHub's classifier has the same sizes and random weights, and pads to 128 tokens. The three take
turns in one process. A turn's first step is not timed.
"""

import argparse
from collections.abc import Callable
from itertools import islice
from time import perf_counter

import tfbert

# isort: split
import keras
import keras_hub
import numpy as np
from keras import ops

from tfbert._base.hardware import cpu_has_bfloat16
from tfbert._contracts.job import Job
from tfbert._engine.runtime import choose_runtime
from tfbert._engine.training.trainer import Trainer
from tfbert._training.prepare import prepare
from tfbert.parity._contenders.our_trace import endless_steps

DATA = "data/financial_phrasebank/train.txt"
LENGTH = 128
BATCH_SIZE = 32
POLICIES = {"float32": "float32", "bfloat16": "mixed_bfloat16", "float16": "mixed_float16"}
COMPILING = 5  # a step that takes so many times the usual one has compiled

Turn = Callable[[int], list[float]]  # trains for so many steps, and gives the seconds of each


class StepTimes(keras.callbacks.Callback):
    def on_train_begin(self, logs: dict | None = None) -> None:
        self.marks = [perf_counter()]

    def on_train_batch_end(self, batch: int, logs: dict | None = None) -> None:
        self.marks.append(perf_counter())


def turn_of_fit(net: keras.Model, data: object) -> Turn:
    def turn(steps: int) -> list[float]:
        times = StepTimes()
        net.fit(data, steps_per_epoch=steps, callbacks=[times], verbose=0)
        return np.diff(times.marks).tolist()

    return turn


def focal_loss(labels: object, logits: object) -> object:
    loss = ops.sparse_categorical_crossentropy(labels, logits, from_logits=True)
    return ops.square(1 - ops.exp(-loss)) * loss


def own_model(job: Job, precision: str) -> Turn:
    texts = job.train.source[0].to_pylist()
    columns = {
        "text": texts,
        "label": job.train.targets,
        "words": [len(text.split()) / 20 for text in texts],
        "percentages": [text.count("%") for text in texts],
    }
    data = tfbert.dataset(columns, job.config.model, text="text", label="label", max_length=LENGTH)
    options = {"precision": "int16", "dtype": "float32"} if precision == "int16" else {}
    encoder = tfbert.Encoder.from_pretrained(job.config.model, **options)
    inputs = encoder.inputs_for(data)
    parts = [encoder(inputs)["pooled"], inputs["words"], inputs["percentages"]]
    logits = keras.layers.Dense(3, dtype="float32")(keras.layers.Concatenate()(parts))
    net = keras.Model(inputs, logits)
    net.compile(tfbert.AdamW(1e-4), focal_loss, jit_compile=True)
    return turn_of_fit(net, data)


def tfbert_train(job: Job, precision: str) -> Turn:
    trainer = Trainer(job, choose_runtime("auto", precision, "auto"), job.spec.tensors(seed=0))
    batches = endless_steps(trainer)

    def turn(steps: int) -> list[float]:
        marks = [perf_counter()]
        for batch in islice(batches, steps):
            trainer.step(batch)["loss"].numpy()
            marks.append(perf_counter())
        return np.diff(marks).tolist()

    return turn


def kerashub(job: Job) -> Turn:
    import tensorflow as tf

    architecture = job.spec.architecture
    backbone = keras_hub.models.BertBackbone(
        vocabulary_size=architecture.embeddings.vocab_size,
        num_layers=architecture.num_layers,
        num_heads=architecture.attention.num_heads,
        hidden_dim=architecture.width,
        intermediate_dim=architecture.feed_forward.width,
    )
    net = keras_hub.models.BertTextClassifier(backbone, 3)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    net.compile(keras.optimizers.AdamW(1e-4, global_clipnorm=1.0), loss, jit_compile=True)
    tokenizer = tfbert.Tokenizer.from_pretrained(job.config.model, max_length=LENGTH)
    inputs = tokenizer(job.train.source[0].to_pylist(), length=LENGTH)
    data = tf.data.Dataset.from_tensor_slices((inputs, job.train.targets))
    return turn_of_fit(net, data.batch(BATCH_SIZE, drop_remainder=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    precision = choose_runtime("auto", options.precision, "auto").precision
    fastest_float = "bfloat16" if cpu_has_bfloat16() else "float32"  # KerasHub has no int16
    keras.config.set_dtype_policy(POLICIES[fastest_float if precision == "int16" else precision])
    job = prepare(tfbert.RunConfig(model=options.model, train=DATA, max_length=LENGTH, holdout=0))

    own = own_model(job, precision)
    seconds = own(job.plan.steps_per_epoch) + own(3)  # with the short step, and a second epoch
    compilations = sum(each > COMPILING * np.median(seconds) for each in seconds)
    print(f"{precision}; steps of the own model that compiled: {compilations} of {len(seconds)}")

    turns = {
        "own model": (own, 9),
        "tfbert train": (tfbert_train(job, precision), 9),
        "KerasHub": (kerashub(job), 3),
    }
    times: dict[str, list[float]] = {name: [] for name in turns}
    for _ in range(options.rounds):
        for name, (turn, steps) in turns.items():
            times[name].append(float(np.mean(turn(steps)[1:])))
    for name, each in times.items():
        ratios = np.array(each) / times["own model"]
        print(
            f"{name}: {np.median(each) * 1000:.0f} ms a step. The own model has "
            f"{np.median(ratios):.2f}x its speed ({ratios.min():.2f} to {ratios.max():.2f})"
        )


if __name__ == "__main__":
    main()
