"""A user's own model as a SavedModel, and the tokenizer in `Dataset.map`."""

import keras
import numpy as np
import pytest
import support
import tensorflow as tf
from support import in_full

import tfbert

TEXTS = [text for text, _ in support.reviews(12)]


@pytest.mark.parametrize(("batching", "pair"), [("pack", False), in_full("bucket", True)])
def test_an_export_takes_strings_and_features(batching, pair, shallow, tmp_path):
    texts = {"text": TEXTS, "text_pair": TEXTS[::-1]} if pair else {"text": TEXTS}
    columns = {**texts, "price": np.linspace(0, 1, 12)}
    data = tfbert.dataset(
        columns | {"label": ["a", "b"] * 6},
        shallow,
        text=list(texts),
        label="label",
        max_length=10,
        batching=batching,
        shuffle=False,
    )
    encoder = tfbert.Encoder.from_pretrained(shallow)
    inputs = encoder.inputs_for(data)
    joined = keras.layers.Concatenate()([encoder(inputs)["pooled"], inputs["price"]])
    keras.Model(inputs, keras.layers.Dense(2)(joined)).save(tmp_path / "net.keras")
    net = keras.saving.load_model(tmp_path / "net.keras")

    found = tfbert.export_keras(net, tmp_path / "served")

    serve = tf.saved_model.load(tmp_path / "served").signatures["serving_default"]
    price = tf.constant(columns["price"][:, None], tf.float32)
    outputs = serve(**{name: tf.constant(own) for name, own in texts.items()}, price=price)
    np.testing.assert_allclose(outputs["outputs"], net.predict(data, verbose=0), atol=1e-5)
    assert found["inputs"] == [*texts, "price"]
    with pytest.raises(tfbert.TfbertError, match="exists already"):
        tfbert.export_keras(net, tmp_path / "served")


def test_a_model_without_an_encoder_is_refused(tmp_path):
    with pytest.raises(tfbert.TfbertError, match="Build the model in that way"):
        tfbert.export_keras(keras.Sequential([keras.layers.Dense(1)]), tmp_path / "served")


def test_the_tokenizer_works_in_a_data_set(shallow):
    tokenizer = tfbert.Tokenizer.from_pretrained(shallow, max_length=12)
    texts = tf.data.Dataset.from_tensor_slices(TEXTS)
    pairs = tf.data.Dataset.zip(texts, texts).batch(12)

    for mapped, expected in [
        (texts.batch(12).map(tokenizer), tokenizer(TEXTS)),
        (texts.map(lambda text: tokenizer(text, length=16)).batch(12), tokenizer(TEXTS, length=16)),
        (pairs.map(lambda *both: tokenizer(both)), tokenizer(list(zip(TEXTS, TEXTS, strict=True)))),
    ]:
        np.testing.assert_equal(next(mapped.as_numpy_iterator()), expected)
    with pytest.raises(tf.errors.InvalidArgumentError, match="more tokens than length"):
        list(texts.map(lambda text: tokenizer(text, length=3)))
