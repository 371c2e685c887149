"""tfbert.Encoder gives transformers' numbers, and behaves as a Keras layer does."""

import subprocess
import sys

import keras
import numpy as np
import pytest
import support
import tensorflow as tf
import torch
import transformers
from support import ENCODERS, torch_inputs

import tfbert

ROWS = support.reviews(11)
TEXTS = [text for text, _ in ROWS]


def in_pytorch(folder, texts=TEXTS):
    inputs = torch_inputs(transformers.AutoTokenizer.from_pretrained(folder), texts)
    with torch.no_grad():
        # These two have a pooler only when asked.
        is_rotary = transformers.AutoConfig.from_pretrained(folder).model_type in (
            "nomic_bert",
            "gte",
        )
        options = {"add_pooling_layer": True} if is_rotary else {}
        outputs = transformers.AutoModel.from_pretrained(folder, **options).eval()(**inputs)
    return outputs, inputs["attention_mask"].numpy()


def with_head(encoder, data=None):
    inputs = encoder.inputs_for(data)
    head = keras.layers.Dense(2, kernel_initializer=keras.initializers.RandomNormal(seed=0))
    return keras.Model(inputs, head(encoder(inputs)["pooled"]))


@pytest.mark.parametrize("family", ENCODERS)
def test_padded_and_packed_inputs_give_pytorchs_states(family, checkpoint_of, tmp_path):
    folder = checkpoint_of(family)
    expected, mask = in_pytorch(folder)
    states = expected.last_hidden_state.numpy() * mask[..., None]
    encoder = tfbert.Encoder.from_pretrained(folder)
    pooled = expected.pooler_output.numpy() if encoder.pooling == "pooler" else states[:, 0]
    (packed,) = tfbert.dataset(TEXTS, folder, shuffle=False)

    for inputs in (tfbert.Tokenizer.from_pretrained(folder)(TEXTS), packed):
        outputs = encoder(inputs)
        np.testing.assert_allclose(outputs["pooled"], pooled, atol=2e-5)
        np.testing.assert_allclose(outputs["tokens"][:, : mask.shape[1]], states, atol=2e-5)
        assert not outputs["tokens"][:, mask.shape[1] :].numpy().any()

    encoder.save_pretrained(tmp_path / "saved")
    again, _ = in_pytorch(tmp_path / "saved")
    np.testing.assert_array_equal(again.last_hidden_state, expected.last_hidden_state)
    assert tfbert.Encoder.from_pretrained(tmp_path / "saved").pooling == encoder.pooling


def test_mean_pooling_leaves_out_the_padding(bert):
    expected, mask = in_pytorch(bert)
    means = (expected.last_hidden_state.numpy() * mask[..., None]).sum(1) / mask.sum(1)[:, None]
    encoder = tfbert.Encoder.from_pretrained(bert, pooling="mean")
    pooled = encoder(tfbert.Tokenizer.from_pretrained(bert)(TEXTS, length=40))["pooled"]
    np.testing.assert_allclose(pooled, means, atol=2e-5)


def test_dropout_is_on_only_in_training_and_differs_at_each_call(shallow):
    encoder = tfbert.Encoder.from_pretrained(shallow)
    inputs = tfbert.Tokenizer.from_pretrained(shallow)(TEXTS)
    plain, again, first, second = (
        encoder(inputs, training=training)["pooled"] for training in (False, False, True, True)
    )
    np.testing.assert_array_equal(plain, again)
    assert not np.allclose(first, plain)
    assert not np.allclose(first, second)


def test_frozen_parts_do_not_learn(bert):
    assert not tfbert.Encoder.from_pretrained(bert, trainable=False).trainable_weights
    encoder = tfbert.Encoder.from_pretrained(bert)
    for part in encoder.layers[:2]:
        part.trainable = False
    before = {weight.name: weight.numpy() for weight in encoder.weights}
    data = tfbert.dataset(ROWS, bert, text=0, label=1)
    net = with_head(encoder, data)
    net.compile(tfbert.AdamW(0.01), "sparse_categorical_crossentropy", jit_compile=False)
    net.fit(data, verbose=0)
    changed = {w.name for w in encoder.weights if not np.array_equal(w.numpy(), before[w.name])}
    assert {name.partition(".")[0] for name in changed} == {"block_1", "pooler"}


def test_the_mixed_precision_policy_is_followed(shallow):
    inputs = tfbert.Tokenizer.from_pretrained(shallow)(TEXTS)
    exact = tfbert.Encoder.from_pretrained(shallow)(inputs)["pooled"].numpy()
    keras.config.set_dtype_policy("mixed_bfloat16")
    try:
        encoder = tfbert.Encoder.from_pretrained(shallow)
    finally:
        keras.config.set_dtype_policy("float32")
    pooled = encoder(inputs)["pooled"]
    assert pooled.dtype == tf.bfloat16
    assert {weight.dtype for weight in encoder.weights} == {"float32"}
    assert encoder.body.blocks[0].qkv.precision == "bfloat16"
    assert 1e-4 < support.relative_error(tf.cast(pooled, "float32").numpy(), exact) < 0.05


def test_the_summary_shows_the_blocks(bert):
    lines = []
    net = with_head(tfbert.Encoder.from_pretrained(bert))
    net.summary(expand_nested=True, print_fn=lines.append, line_length=120)
    assert all(name in "".join(lines) for name in ("embeddings", "block_0", "block_1", "pooler"))


_RELOAD = """
import sys
import tfbert, keras, numpy

folder = sys.argv[1]
inputs = dict(numpy.load(f"{folder}/inputs.npz"))
net = keras.models.load_model(f"{folder}/net.keras", safe_mode=True)
assert int(net.optimizer.iterations) == 1
numpy.save(f"{folder}/logits.npy", net(inputs))
net.get_layer("encoder").save_pretrained(f"{folder}/saved")
"""


def test_a_fitted_model_reloads_quietly_in_a_fresh_process(shallow, tmp_path):
    inputs = tfbert.Tokenizer.from_pretrained(shallow)(TEXTS)
    encoder = tfbert.Encoder.from_pretrained(shallow, name="encoder")
    net = with_head(encoder)
    net.compile(tfbert.AdamW(0.01, steps=4, warmup=0), "mse", jit_compile=False)
    net.train_on_batch(inputs, np.ones((len(TEXTS), 2)))
    net.save(tmp_path / "net.keras")
    np.savez(tmp_path / "inputs.npz", **inputs)

    child = subprocess.run(
        [sys.executable, "-c", _RELOAD, tmp_path], capture_output=True, text=True
    )

    assert (child.returncode, child.stderr) == (0, "")
    np.testing.assert_allclose(np.load(tmp_path / "logits.npy"), net(inputs), atol=1e-6)
    pooled = in_pytorch(tmp_path / "saved")[0].pooler_output
    np.testing.assert_allclose(encoder(inputs)["pooled"], pooled, atol=2e-5)


def test_mistakes_are_named(checkpoint_of, bert):
    with pytest.raises(tfbert.TfbertError, match="has a decoder too"):
        tfbert.Encoder.from_pretrained(checkpoint_of("t5"))
    with pytest.raises(tfbert.TfbertError, match="give one of cls, mean"):
        tfbert.Encoder.from_pretrained(checkpoint_of("distilbert"), pooling="pooler")
    with pytest.raises(tfbert.TfbertError, match="inputs_for"):
        tfbert.Encoder.from_pretrained(bert)({"input_ids": np.ones((1, 4), np.int32)})


@pytest.mark.parametrize("family", ["bert", "roberta", "modernbert"])
def test_the_tokenizer_gives_transformers_ids(family, checkpoint_of):
    folder = checkpoint_of(family)
    theirs = transformers.AutoTokenizer.from_pretrained(folder)
    ours = tfbert.Tokenizer.from_pretrained(folder, max_length=20)
    for columns in ([TEXTS], [TEXTS, TEXTS[::-1]]):
        expected = torch_inputs(theirs, *columns, max_length=20)
        found = ours(TEXTS if len(columns) == 1 else list(zip(*columns, strict=True)))
        np.testing.assert_array_equal(found["token_ids"], expected["input_ids"])
        np.testing.assert_array_equal(found["padding_mask"], expected["attention_mask"])
        np.testing.assert_array_equal(found["segment_ids"], expected.get("token_type_ids", 0))


@support.needs_kernels
def test_int16_runs_under_jit_compile_and_stays_out_of_other_graphs(bert, tmp_path):
    inputs = tfbert.Tokenizer.from_pretrained(bert)(TEXTS)
    inputs["padding_mask"][0, 1] = 0  # a mask may have a hole
    encoder = tfbert.Encoder.from_pretrained(bert, precision="int16", name="encoder")

    def pooled_and_gradient(inputs):
        with tf.GradientTape() as tape:
            pooled = encoder(inputs)["pooled"]
            loss = tf.reduce_sum(pooled**3)
        return pooled, tape.gradient(loss, encoder.body.blocks[0].qkv.kernel.value)

    compiled = tf.function(pooled_and_gradient, jit_compile=True)(inputs)
    for found, exact in zip(compiled, pooled_and_gradient(inputs), strict=True):
        assert 1e-6 < support.relative_error(found.numpy(), exact.numpy()) < 2e-3
    graph = tf.function(encoder).get_concrete_function(inputs).graph.as_graph_def()
    assert b"tfbert_matmul" not in graph.SerializeToString()
    with_head(encoder).save(tmp_path / "net.keras")
    assert keras.saving.load_model(tmp_path / "net.keras").get_layer("encoder").precision == "int16"


def test_int16_is_the_only_precision_and_needs_float32(bert):
    with pytest.raises(tfbert.TfbertError, match="can only be 'int16'"):
        tfbert.Encoder.from_pretrained(bert, precision="bfloat16")
    with pytest.raises(tfbert.TfbertError, match="Add dtype='float32'"):
        tfbert.Encoder.from_pretrained(bert, precision="int16", dtype="mixed_bfloat16")
