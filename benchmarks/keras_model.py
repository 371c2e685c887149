"""Time a user's own Keras model on packed PhraseBank against `tfbert train` and KerasHub.

The model has tfbert's encoder, two numeric features and a focal loss, and is trained by `fit`.
KerasHub's classifier has the same sizes and random weights, and pads to 128 tokens. The three take
turns in one process. A turn's first step is not timed.
"""

from argparse import ArgumentParser

import tfbert

# isort: split
import keras
import keras_hub
import numpy as np
from keras import ops

from benchmarks.timing import Stopwatch, describe_ratio, interleaved
from benchmarks.training_steps import TimeSteps, tfbert_steps
from tfbert._base.hardware import cpu_has_bfloat16
from tfbert._contracts.job import Job
from tfbert._engine.runtime import choose_runtime
from tfbert._training.prepare import prepare

DATA = "data/financial_phrasebank/train.txt"
LENGTH = 128
BATCH_SIZE = 32
POLICIES = {"float32": "float32", "bfloat16": "mixed_bfloat16", "float16": "mixed_float16"}
COMPILING = 5  # a step that takes so many times the usual one has compiled


class StepTimes(keras.callbacks.Callback):
    def on_train_begin(self, logs: dict | None = None) -> None:
        self.stopwatch = Stopwatch()

    def on_train_batch_end(self, batch: int, logs: dict | None = None) -> None:
        self.stopwatch.lap()


def steps_of_fit(net: keras.Model, data: object) -> TimeSteps:
    def time_steps(steps: int) -> list[float]:
        times = StepTimes()
        net.fit(data, steps_per_epoch=steps, callbacks=[times], verbose=0)
        return times.stopwatch.laps

    return time_steps


def focal_loss(labels: object, logits: object) -> object:
    loss = ops.sparse_categorical_crossentropy(labels, logits, from_logits=True)
    return ops.square(1 - ops.exp(-loss)) * loss


def own_model(job: Job, precision: str) -> TimeSteps:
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
    return steps_of_fit(net, data)


def kerashub(job: Job) -> TimeSteps:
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
    return steps_of_fit(net, data.batch(BATCH_SIZE, drop_remainder=True))


def mean_step(time_steps: TimeSteps, steps: int) -> float:
    return float(np.mean(time_steps(steps)[1:]))


def main(parser: ArgumentParser, arguments: list[str]) -> None:
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args(arguments)
    precision = choose_runtime("auto", options.precision, "auto").precision
    fastest_float = "bfloat16" if cpu_has_bfloat16() else "float32"  # KerasHub has no int16
    keras.config.set_dtype_policy(POLICIES[fastest_float if precision == "int16" else precision])
    job = prepare(tfbert.RunConfig(model=options.model, train=DATA, max_length=LENGTH, holdout=0))

    own = own_model(job, precision)
    seconds = own(job.plan.steps_per_epoch) + own(3)  # with the short step, and a second epoch
    compilations = sum(each > COMPILING * np.median(seconds) for each in seconds)
    print(f"{precision}; steps of the own model that compiled: {compilations} of {len(seconds)}")

    train = tfbert_steps(job, "auto", precision)
    stock = kerashub(job)
    turns = {
        "own model": lambda _: mean_step(own, 9),
        "tfbert train": lambda _: mean_step(train, 9),
        "KerasHub": lambda _: mean_step(stock, 3),
    }
    times = interleaved(turns, options.rounds)
    for name, each in times.items():
        print(f"{name}: {np.median(each) * 1000:.0f} ms a step")
    for name in ("tfbert train", "KerasHub"):
        print(
            f"The own model's speed over {name}: {describe_ratio(times[name], times['own model'])}"
        )
