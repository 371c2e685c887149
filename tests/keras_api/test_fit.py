"""What `tfbert.fit` and a loaded model take from a Keras user."""

import json
import logging

import datasets
import keras
import numpy as np
import pytest
import support
import tensorflow as tf
import torch
from keras import ops

import tfbert
from tfbert._data.readers.records import from_python

ROWS = support.reviews(16)
TEXTS, LABELS = map(list, zip(*ROWS, strict=True))
COLUMNS = {"text": TEXTS, "label": LABELS}
CLASSES = torch.tensor([int(label == "good") for label in LABELS])
QUICK = {"xla": "off", "precision": "float32", "holdout": 0, "max_steps": 1, "head": "new"}


@pytest.mark.parametrize(
    "make",
    [
        lambda: tf.data.Dataset.from_tensor_slices((TEXTS, LABELS)),
        lambda: tf.data.Dataset.from_tensor_slices(COLUMNS).batch(5),
        lambda: tf.data.Dataset.from_tensor_slices(({"text": TEXTS}, LABELS)).batch(1),
        lambda: (tf.constant(TEXTS), tf.constant(LABELS)),
        lambda: {"text": tf.constant(TEXTS), "label": np.array(LABELS)},
        lambda: datasets.Dataset.from_dict(COLUMNS).with_format("numpy"),
    ],
)
def test_other_libraries_data_is_read_as_plain_columns_are(make):
    table = from_python(make())
    assert (
        dict(zip(table.names, (each.to_pylist() for each in table.columns), strict=True)) == COLUMNS
    )


def test_endless_data_and_several_splits_are_refused():
    with pytest.raises(tfbert.TfbertError, match="repeats for ever"):
        from_python(tf.data.Dataset.from_tensor_slices(TEXTS).repeat())
    with pytest.raises(tfbert.TfbertError, match="several splits"):
        from_python(datasets.DatasetDict(train=datasets.Dataset.from_dict(COLUMNS)))


def test_a_hugging_face_data_sets_class_names_hold_when_the_run_resumes(shallow, tmp_path):
    data = datasets.Dataset.from_dict({"text": TEXTS, "label": [-1, *CLASSES[1:].tolist()]})
    data = data.cast_column("label", datasets.ClassLabel(names=["worse", "better"]))
    run = tfbert.fit(model=shallow, train=data, out=tmp_path / "run", **QUICK)
    assert tfbert.load(run).labels == ("worse", "better")
    assert run.metrics["skipped_rows"] == {"no label": 1}
    assert tfbert.fit(out=run, resume=True).metrics == run.metrics


def first_loss_and_logits(model, folder, **settings):
    """The first step's rate is 0, so the saved model is the one that gave its loss."""
    run = tfbert.fit(model=model, train=COLUMNS, dropout=0, out=folder, **QUICK | settings)
    loss = json.loads((run.path / "history.jsonl").read_text().splitlines()[0])["loss"]
    theirs, tokenizer = support.in_torch(run.path / "model")
    return loss, theirs(**support.torch_inputs(tokenizer, TEXTS)).logits.detach()


@pytest.mark.parametrize("micro_batches", [1, 3])
def test_sample_weights_and_smoothing_give_pytorchs_loss(shallow, tmp_path, micro_batches):
    weights = np.arange(len(ROWS)) % 4
    loss, logits = first_loss_and_logits(
        shallow, tmp_path, sample_weight=weights, label_smoothing=0.2, micro_batches=micro_batches
    )
    each = torch.nn.functional.cross_entropy(logits, CLASSES, reduction="none", label_smoothing=0.2)
    assert loss == pytest.approx(np.average(each, weights=weights), rel=1e-5)


def test_smoothing_with_class_weights_gives_pytorchs_loss(shallow, tmp_path):
    loss, logits = first_loss_and_logits(
        shallow, tmp_path, class_weights={"good": 3}, label_smoothing=0.2
    )
    expected = torch.nn.functional.cross_entropy(
        logits, CLASSES, torch.tensor([1.0, 3.0]), label_smoothing=0.2
    )
    assert loss == pytest.approx(float(expected), rel=1e-5)


def test_a_loss_in_keras_ops_is_what_training_lowers(shallow, tmp_path):
    def brier(labels, logits):
        return ops.square(ops.softmax(logits) - ops.one_hot(labels, 2))

    loss, logits = first_loss_and_logits(shallow, tmp_path, loss=brier)
    expected = (logits.softmax(1) - torch.eye(2)[CLASSES]).square().mean()
    assert loss == pytest.approx(float(expected), rel=1e-5)


def test_metrics_and_standard_callbacks(shallow, tmp_path):
    def share_good(labels, logits):
        return np.mean(labels)

    callbacks = [
        keras.callbacks.ModelCheckpoint(tmp_path / "{epoch}.keras"),
        keras.callbacks.ModelCheckpoint(tmp_path / "last.weights.h5", save_weights_only=True),
        keras.callbacks.CSVLogger(tmp_path / "log.csv"),
        keras.callbacks.LearningRateScheduler(lambda epoch, rate: rate / 2),
        keras.callbacks.ReduceLROnPlateau(),
        keras.callbacks.TerminateOnNaN(),
    ]
    run = tfbert.fit(
        model=shallow,
        train=COLUMNS,
        eval=COLUMNS,
        metrics=[share_good, keras.metrics.SparseCategoricalAccuracy()],
        callbacks=callbacks,
        out=tmp_path / "run",
        **QUICK | {"max_steps": 2, "warmup": 0, "learning_rate": 0.02},
    )
    scores = run.metrics["eval"]
    assert scores["share_good"] == 0.5
    assert scores["sparse_categorical_accuracy"] == scores["accuracy"]
    assert "val_share_good" in (tmp_path / "log.csv").read_text()
    first = json.loads((run.path / "history.jsonl").read_text().splitlines()[0])
    assert first["learning_rate"] == pytest.approx(0.01)

    inputs = tfbert.Tokenizer.from_pretrained(run)(TEXTS)
    final = tfbert.load(run).keras_model(inputs)
    np.testing.assert_allclose(keras.models.load_model(tmp_path / "2.keras")(inputs), final)
    earlier = keras.models.load_model(tmp_path / "1.keras")
    assert not np.allclose(earlier(inputs), final)
    earlier.load_weights(tmp_path / "last.weights.h5")
    np.testing.assert_allclose(earlier(inputs), final)


def test_a_fitted_keras_model_is_saved_as_a_model_that_commands_take(shallow, tmp_path, caplog):
    model = tfbert.load(shallow, precision="float32")
    inputs = tfbert.Tokenizer.from_pretrained(shallow)(TEXTS)
    net = model.keras_model
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    net.compile(tfbert.AdamW(0.01), loss, jit_compile=False)
    net.train_on_batch(inputs, CLASSES.numpy())
    net.save(tmp_path / "net.keras")

    model.save(tmp_path / "fitted", keras_model=keras.models.load_model(tmp_path / "net.keras"))

    records = tfbert.load(tmp_path / "fitted", precision="float32").predict(TEXTS)
    found = [list(record["scores"].values()) for record in records]
    np.testing.assert_allclose(found, ops.softmax(net(inputs)), atol=1e-5)
    assert "keras_model has changed" not in caplog.text
    with pytest.raises(tfbert.TfbertError):  # it warns before any work
        model.export(tmp_path / "export", "no such format")
    assert "keras_model has changed, and export" in caplog.text
    with pytest.raises(tfbert.TfbertError, match="exists already"):
        model.save(tmp_path / "fitted")


@pytest.mark.parametrize("kind", [{"family": "t5"}, {"family": "mpnet", "head": "token"}])
def test_every_kind_of_keras_model_reloads(kind, checkpoint_of, tmp_path):
    net = tfbert.load(checkpoint_of(**kind)).keras_model
    inputs = {name: np.full((2, 5), 1 if name == "padding_mask" else 6) for name in net.input}
    net.save(tmp_path / "net.keras")
    again = keras.models.load_model(tmp_path / "net.keras")
    np.testing.assert_array_equal(again(inputs), net(inputs))


def test_the_library_logs_and_can_be_silenced(shallow, caplog, capfd):
    tfbert.load(shallow).predict(TEXTS)
    assert {record.name for record in caplog.records} == {"tfbert"}
    assert "Device" in capfd.readouterr().err
    with caplog.at_level(logging.ERROR, "tfbert"):
        tfbert.load(shallow).predict(TEXTS)
    assert capfd.readouterr() == ("", "")
