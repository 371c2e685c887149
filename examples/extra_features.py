"""A Keras model of your own: tfbert's encoder, two numeric features and a focal loss.

Run: python examples/extra_features.py [MODEL]
"""

import sys

import tfbert  # before Keras, so that TensorFlow starts quietly and with a compile cache

# isort: split
import keras
import pandas as pd
from keras import ops

MODEL = sys.argv[1] if len(sys.argv) > 1 else "sentence-transformers/all-MiniLM-L6-v2"
EPOCHS = 8


def focal_loss(labels, logits):
    """Cross-entropy that pays less attention to the rows that are right already."""
    loss = ops.sparse_categorical_crossentropy(labels, logits, from_logits=True)
    return ops.square(1 - ops.exp(-loss)) * loss


reviews = pd.read_csv("docs/examples/reviews.csv")
reviews["words"] = reviews["text"].str.split().str.len() / 10
reviews["commas"] = reviews["text"].str.count(",")
train = tfbert.dataset(reviews[20:], MODEL, text="text", label="label", batch_size=16)
test = tfbert.dataset(reviews[:20], MODEL, text="text", label="label", shuffle=False)

encoder = tfbert.Encoder.from_pretrained(MODEL, pooling="mean")
inputs = encoder.inputs_for(train)
joined = keras.layers.Concatenate()([encoder(inputs)["pooled"], inputs["words"], inputs["commas"]])
net = keras.Model(inputs, keras.layers.Dense(len(train.label_names))(joined))

optimizer = tfbert.AdamW(1e-4, steps=EPOCHS * len(train))
net.compile(optimizer, focal_loss, weighted_metrics=["accuracy"], jit_compile=True)
net.fit(train, epochs=EPOCHS, verbose=2)

predicted = [train.label_names[best] for best in net.predict(test, verbose=0).argmax(axis=1)]
print(f"accuracy {(reviews['label'][:20] == predicted).mean():.2f}")
