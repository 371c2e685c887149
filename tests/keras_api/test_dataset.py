"""tfbert.dataset, and a user's own model that is fitted on it with tfbert.AdamW."""

import keras
import numpy as np
import pytest
import support
import tensorflow as tf
import torch
import transformers
from keras import ops
from support import in_full

import tfbert

COUNT = 21
ROWS = [
    {"text": text, "label": label, "row": row, "price": row % 5 / 4}
    for row, (text, label) in enumerate(support.reviews(COUNT))
]
BATCHINGS = ["pack", "bucket", "fixed"]


def dataset_of(model, rows=ROWS, **settings):
    defaults = {"text": "text", "label": "label", "batch_size": 8, "max_length": 32}
    return tfbert.dataset(rows, model, **defaults | settings)


def counted_rows(data):
    """Return the numbers of the rows that count in each batch of one pass."""
    return [
        features["row"][weights > 0, 0].astype(int).tolist()
        for features, _, weights in data.as_numpy_iterator()
    ]


@pytest.mark.parametrize("batching", BATCHINGS)
def test_each_epoch_counts_every_row_once_in_a_new_order(bert, batching):
    data = dataset_of(bert, batching=batching)
    first, second = counted_rows(data), counted_rows(data)
    assert len(data) == len(first)
    assert first != second
    for epoch in (first, second):
        assert sorted(np.concatenate(epoch)) == list(range(COUNT))
    assert data.label_names == ("bad", "good")
    for features, labels, weights in data.as_numpy_iterator():
        np.testing.assert_array_equal(labels, 1 - features["row"][:, 0] % 2)
        np.testing.assert_array_equal(weights, 1)


@pytest.mark.parametrize("batching", BATCHINGS)
def test_unshuffled_data_gives_a_prediction_for_each_row_in_order(shallow, batching):
    data = dataset_of(shallow, batching=batching, shuffle=False)
    encoder = tfbert.Encoder.from_pretrained(shallow)
    inputs = encoder.inputs_for(data)
    net = keras.Model(inputs, encoder(inputs)["pooled"])
    padded = tfbert.Tokenizer.from_pretrained(shallow)([row["text"] for row in ROWS])
    np.testing.assert_allclose(net.predict(data, verbose=0), encoder(padded)["pooled"], atol=1e-5)


def test_weights_tags_and_unlabelled_texts(bert):
    weighted = dataset_of(bert, sample_weight="price", shuffle=False)
    found = np.concatenate([weights for _, _, weights in weighted])
    np.testing.assert_array_equal(found, [row["price"] for row in ROWS])
    assert "price" not in weighted.element_spec[0]

    rows = support.tagged(5)
    tagged = tfbert.dataset(rows, bert, shuffle=False)
    ((_, tags, weights),) = tagged.as_numpy_iterator()
    for row, own, counted in zip(rows, tags, weights, strict=True):
        assert [tagged.label_names[tag] for tag in own[counted > 0]] == row["tags"]

    (features,) = tfbert.dataset(["good", "", "bad"], bert)
    assert features["examples"].numpy().tolist() == [0, 1, 2]


def test_a_feature_that_is_no_number_is_named(bert):
    rows = [*ROWS, ROWS[0] | {"price": "free"}]
    with pytest.raises(tfbert.TfbertError, match="row 22: column 'price' holds 'free'"):
        dataset_of(bert, rows, features=["price"])


def focal_loss(labels, logits):
    loss = ops.sparse_categorical_crossentropy(labels, logits, from_logits=True)
    return ops.square(1 - ops.exp(-loss)) * loss


class Losses(keras.callbacks.Callback):
    def __init__(self):
        self.each = []

    def on_train_batch_end(self, batch, logs):
        self.each.append(logs["loss"])
        self.model.reset_metrics()


HEAD = np.random.default_rng(0).normal(0, 0.3, (26, 2)).astype(np.float32)
EPOCHS = 2
RATE = 0.01
DECAY = 0.3


def own_model(folder, data, steps):
    encoder = tfbert.Encoder.from_pretrained(folder, dropout=0)
    inputs = encoder.inputs_for(data)
    joined = ops.concatenate([encoder(inputs)["pooled"], inputs["price"], inputs["row"] / 20], 1)
    head = keras.layers.Dense(2, name="head")
    net = keras.Model(inputs, head(joined))
    head.kernel.assign(HEAD)
    optimizer = tfbert.AdamW(RATE, weight_decay=DECAY, clip_norm=0.5, steps=steps, warmup=0.3)
    net.compile(optimizer, focal_loss, jit_compile=True)
    return net


def pytorch_losses(folder, batches):
    encoder = transformers.AutoModel.from_pretrained(folder).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    head = torch.nn.Linear(*HEAD.shape)
    head.load_state_dict({"weight": torch.tensor(HEAD.T), "bias": torch.zeros(2)})
    weights = [*encoder.parameters(), *head.parameters()]
    groups = [
        {"params": [each for each in weights if each.ndim > 1], "weight_decay": DECAY},
        {"params": [each for each in weights if each.ndim == 1], "weight_decay": 0},
    ]
    optimizer = torch.optim.AdamW(groups, RATE)
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, 2, len(batches))
    losses = []
    for batch in batches:
        rows = [ROWS[row] for row in batch]
        inputs = support.torch_inputs(tokenizer, [row["text"] for row in rows])
        extras = torch.tensor([[row["price"], row["row"] / 20] for row in rows])
        logits = head(torch.cat([encoder(**inputs).pooler_output, extras], 1))
        labels = torch.tensor([int(row["label"] == "good") for row in rows])
        each = torch.nn.functional.cross_entropy(logits, labels, reduction="none")
        loss = ((1 - torch.exp(-each)) ** 2 * each).mean()
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(weights, 0.5)
        optimizer.step()
        schedule.step()
        losses.append(loss.item())
    return losses


def test_packed_losses_are_those_of_padded_batches_and_of_pytorch(bert):
    same_order = dataset_of(bert)
    batches = [batch for _ in range(EPOCHS) for batch in counted_rows(same_order)]
    expected = pytorch_losses(bert, batches)

    data = dataset_of(bert)
    packed = own_model(bert, data, len(batches))
    losses = Losses()
    packed.fit(data, epochs=EPOCHS, callbacks=[losses], verbose=0)
    np.testing.assert_allclose(losses.each, expected, rtol=2e-4)

    padded = own_model(bert, dataset_of(bert, batching="fixed"), len(batches))
    padded.jit_compile = False
    for batch, loss in zip(batches, expected, strict=True):
        rows = [ROWS[row] for row in batch]
        ((inputs, _, _),) = dataset_of(
            bert, [*rows, *ROWS[:2]], batching="fixed", shuffle=False, batch_size=len(rows)
        ).take(1)
        labels = np.array([int(row["label"] == "good") for row in rows])
        padded.reset_metrics()
        assert padded.train_on_batch(inputs, labels) == pytest.approx(loss, rel=2e-4)


@pytest.mark.parametrize("shuffle", [True, in_full(False)])
@pytest.mark.parametrize("batching", BATCHINGS)
def test_a_constant_model_gets_its_true_scores(shallow, batching, shuffle):
    data = dataset_of(shallow, batching=batching, shuffle=shuffle, batch_size=20)
    encoder = tfbert.Encoder.from_pretrained(shallow)
    inputs = encoder.inputs_for(data)
    net = keras.Model(inputs, encoder(inputs)["pooled"][:, :2] * 0 + np.float32([0.75, 0.25]))
    net.compile(
        tfbert.AdamW(1e-5),
        "sparse_categorical_crossentropy",
        metrics=["accuracy"],
        weighted_metrics=["accuracy"],
        jit_compile=False,
    )
    bad = np.mean([row["label"] == "bad" for row in ROWS])
    loss = -bad * np.log(0.75) - (1 - bad) * np.log(0.25)

    scores = net.evaluate(data, verbose=0, return_dict=True)
    assert scores.pop("loss") == pytest.approx(loss)
    assert len(scores) > 1
    np.testing.assert_allclose(list(scores.values()), bad, rtol=1e-6)
    history = net.fit(data, verbose=0).history
    assert [history["loss"][0], history["accuracy"][0]] == pytest.approx([loss, bad])


@pytest.mark.parametrize("precision", [None, "int16"])
def test_predictions_keep_the_order_or_are_refused(shallow, precision):
    texts = [row["text"] for row in ROWS]
    encoder = tfbert.Encoder.from_pretrained(shallow, precision=precision)
    data = tfbert.dataset(texts, shallow, batch_size=8)
    inputs = encoder.inputs_for(data)
    net = keras.Model(inputs, encoder(inputs)["pooled"])
    net.compile(jit_compile=True)
    expected = encoder(tfbert.Tokenizer.from_pretrained(shallow)(texts))["pooled"]

    np.testing.assert_allclose(net.predict(data, verbose=0), expected, atol=1e-3)
    shuffled = dataset_of(shallow, features=[])
    for each in (shuffled, shuffled.map(lambda features, *_: features).take(2)):
        with pytest.raises(tf.errors.OpError, match="Make it with shuffle=False"):
            net.predict(each, verbose=0)


def test_one_model_scores_datasets_of_several_shapes(shallow):
    encoder = tfbert.Encoder.from_pretrained(shallow)
    inputs = encoder.inputs_for(dataset_of(shallow))
    net = keras.Model(inputs, keras.layers.Dense(2)(encoder(inputs)["pooled"]))
    net.compile(loss=focal_loss, jit_compile=False)
    short = [row | {"text": "good"} for row in ROWS[:16]]
    for rows in (ROWS[:16], short, ROWS):
        data = dataset_of(shallow, rows)
        losses = [focal_loss(labels, net(features)) for features, labels, _ in data]
        assert net.evaluate(data, verbose=0) == pytest.approx(np.concatenate(losses).mean(), 1e-5)


def test_whole_packed_batches_have_one_shape(bert):
    specs = keras.tree.flatten(dataset_of(bert, ROWS[:16]).element_spec)
    assert all(spec.shape.is_fully_defined() for spec in specs)
