"""`tfbert.fit` with a tf.data.Dataset, a loss and a metric of your own, and a Keras callback.

Run: python examples/own_loss_and_callbacks.py [MODEL]
"""

import sys
import tempfile
from pathlib import Path

import tfbert  # before Keras, so that TensorFlow starts quietly and with a compile cache

# isort: split
import keras
import numpy as np
import pandas as pd
import tensorflow as tf
from keras import ops

MODEL = sys.argv[1] if len(sys.argv) > 1 else "sentence-transformers/all-MiniLM-L6-v2"


def hinge_loss(labels, logits):
    return keras.losses.categorical_hinge(ops.one_hot(labels, logits.shape[-1]), logits)


def margin(labels, logits):
    """How far the right class's logit lies above the other's, on average."""
    rows = np.arange(len(labels))
    return np.mean(logits[rows, labels] - logits[rows, 1 - labels])


reviews = pd.read_csv("docs/examples/reviews.csv")
data = tf.data.Dataset.from_tensor_slices((list(reviews["text"]), list(reviews["label"])))

with tempfile.TemporaryDirectory() as folder:
    best = Path(folder, "best.keras")
    run = tfbert.fit(
        model=MODEL,
        train=data,
        epochs=6,
        batch_size=16,
        loss=hinge_loss,
        metrics=[margin],
        callbacks=[
            keras.callbacks.ModelCheckpoint(best, "val_margin", save_best_only=True, mode="max")
        ],
        out=Path(folder, "run"),
    )
    logits = keras.models.load_model(best)(tfbert.Tokenizer.from_pretrained(run)(["A fine film"]))
    print(f"logits {logits.numpy()}")
print(f"accuracy {run.metrics['eval']['accuracy']:.2f}")
