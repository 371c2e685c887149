import random

import numpy as np
import pytest
import tensorflow as tf
import torch
import transformers
from support import (
    CLASSIFIERS,
    ENCODERS,
    LABELS,
    edited_copy,
    in_torch,
    job_for,
    relative_error,
    sampled,
    sentence,
    torch_inputs,
    write_csv,
)

import tfbert
from tfbert._data.batching.batch import assemble
from tfbert._engine.build import load_network
from tfbert._engine.runtime import choose_runtime
from tfbert._engine.training.trainer import Trainer
from tfbert._models.network import Outputs, run_stages

CLASSES = (["label"], lambda rng: [rng.choice(LABELS)])
OTHER_LOSSES = {
    "roberta": (["x", "y", "z"], lambda rng: rng.choices("01", k=3)),
    "xlm-roberta": (["score"], lambda rng: [round(rng.uniform(0, 5), 2)]),
}


def pairs(path, family):
    rng, (names, draw) = random.Random(1), OTHER_LOSSES.get(family, CLASSES)
    rows = [[sentence(rng), sentence(rng, most=5), *draw(rng)] for _ in range(22)]
    rows[3][0] = "the <pad> film [PAD] was [MASK] <mask>"
    return write_csv(path, ["sentence1", "sentence2", *names], rows), np.array(rows)[:, :2]


@pytest.mark.parametrize("family", ENCODERS)
def test_hidden_states_and_logits_match_on_real_tokens(family, checkpoint_of, tmp_path):
    path, texts = pairs(tmp_path / "pairs.csv", "bert")
    job = job_for(checkpoint_of(family), path, batch_size=22)
    model = load_network(job.spec, job.spec.tensors(0), "float32")
    step = job.plan.epoch(0).step(0)
    assert sum(rows for rows, _ in step.layout) < 22, "texts must share rows"
    reference, tokenizer = in_torch(checkpoint_of(family))
    with torch.no_grad():
        inputs = torch_inputs(tokenizer, *texts[step.examples].T.tolist())
        expected = reference(**inputs, output_hidden_states=True)

    @tf.function(jit_compile=True)
    def run(batch):
        by_stage = run_stages(model.encoder.stages(batch, None))
        return Outputs(None, by_stage).hidden_states, model(batch).logits

    states, logits = run(assemble(job.train.tokens, step))

    np.testing.assert_allclose(logits, expected.logits, rtol=0, atol=1e-4)
    for ours, theirs in zip(states, expected.hidden_states, strict=True):
        for slot, length in enumerate(job.train.tokens.lengths[step.examples]):
            real = ours[step.starts[slot] :][:length]
            np.testing.assert_allclose(real, theirs[slot, :length], rtol=0, atol=1e-4)


@pytest.mark.parametrize(
    "family", sampled(CLASSIFIERS, "bert", "roberta", "xlm-roberta", "albert", "gte", "bart")
)
def test_five_steps_move_each_tensor_as_in_pytorch(family, checkpoint_of, tmp_path):
    path, texts = pairs(tmp_path / "pairs.csv", family)
    settings = {"learning_rate": 1e-3, "weight_decay": 0.5, "warmup": 0.3, "clip_norm": 0.3}
    job = job_for(checkpoint_of(family), path, batch_size=5, epochs=1, dropout=0, **settings)
    first = job.spec.tensors(0)
    reference, tokenizer = in_torch(
        checkpoint_of(family),
        num_labels=len(job.spec.task.labels),
        problem_type=job.spec.task.problem_type,
        ignore_mismatched_sizes=True,
    )
    named = dict(reference.named_parameters())
    assert named.keys() == first.keys()
    for name, array in first.items():
        named[name].data = torch.tensor(array)
    decayed = transformers.Trainer.get_decay_parameter_names(None, reference)
    groups = [
        {"params": [named[name] for name in named if name in decayed], "weight_decay": 0.5},
        {"params": [named[name] for name in named if name not in decayed], "weight_decay": 0.0},
    ]
    optimizer = torch.optim.AdamW(groups, lr=1e-3)
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, 2, 5)
    trainer = Trainer(job, choose_runtime("cpu", "float32", "on"), dict(first))

    for batch, targets in trainer.batches(0):
        results = trainer.step((batch, targets))
        rows = batch.examples.numpy()[batch.examples >= 0]
        labels = torch.tensor(job.train.targets[rows])
        labels = labels.long() if labels.ndim == 1 else labels.float()
        loss = reference(**torch_inputs(tokenizer, *texts[rows].T.tolist()), labels=labels).loss
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(reference.parameters(), 0.3)
        optimizer.step(), schedule.step(), optimizer.zero_grad()
        assert float(results["loss"]) == pytest.approx(loss.item(), rel=1e-4)
        assert float(results["gradient_norm"]) == pytest.approx(norm.item(), rel=1e-4)

    assert job.steps == 5
    for name, ours in trainer.tensors().items():
        has_no_gradient = name.endswith(("key.bias", "k_lin.bias", "attn.k.bias", "k_proj.bias"))
        if family == "gte" or not has_no_gradient:
            theirs = named[name].detach().numpy()
            assert relative_error(ours - first[name], theirs - first[name]) < 0.01, name


def test_rotary_positions_and_local_attention_hold_in_long_packed_rows(checkpoint_of):
    rng, folder = random.Random(0), checkpoint_of("modernbert")
    texts = [" ".join(sentence(rng) for _ in range(count)) for count in (29, 20, 9, 1, 2)]
    reference, tokenizer = in_torch(folder)
    inputs = torch_inputs(tokenizer, texts, max_length=1024)
    assert inputs["attention_mask"].sum(1).sort().values[-2] > 512
    expected = reference(**inputs).logits.softmax(-1).detach()

    records = tfbert.load(folder, precision="float32", max_length=1024).predict(texts)

    np.testing.assert_allclose([list(r["scores"].values()) for r in records], expected, atol=1e-5)


@pytest.mark.parametrize("activation", ["gelu_fast", "gelu_python", "relu", "swish", "tanh"])
def test_the_activation_is_honoured(activation, bert, tmp_path):
    folder = edited_copy(bert, tmp_path / "model", hidden_act=activation, layer_norm_eps=0.01)
    reference, tokenizer = in_torch(folder)
    texts = ["the film was good", "a very poor story and cast"]
    expected = reference(**torch_inputs(tokenizer, texts)).logits.softmax(-1).detach()

    records = tfbert.load(folder, precision="float32").predict(texts)

    np.testing.assert_allclose([list(r["scores"].values()) for r in records], expected, atol=1e-5)


@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_the_keras_model_takes_padded_batches_and_can_be_fitted(family, checkpoint_of):
    import keras

    reference, tokenizer = in_torch(checkpoint_of(family))
    inputs = torch_inputs(tokenizer, ["good", "the plot was poor"], ["a film", "very bad"])
    names = {
        "input_ids": "token_ids",
        "attention_mask": "padding_mask",
        "token_type_ids": "segment_ids",
    }
    batch = {names[name]: value.numpy() for name, value in inputs.items()}
    expected = reference(**inputs).logits.detach()
    model = tfbert.load(checkpoint_of(family)).keras_model

    assert isinstance(model, keras.Model)
    np.testing.assert_allclose(model.predict(batch, verbose=0), expected, atol=1e-4)
    left_padded = {name: np.pad(value, ((0, 0), (3, 0))) for name, value in batch.items()}
    np.testing.assert_allclose(model(left_padded), expected, atol=1e-4)
    model.compile("sgd", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    model.fit(batch, np.array([1, 1]), epochs=10, verbose=0)
    assert np.all(model(batch)[:, 1] > expected[:, 1].numpy())


def test_a_published_classifier_gives_pytorchs_probabilities():
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    texts = [
        "A charming, déjà-vu-free film from São Paulo.",
        "so bad 😭😭 never again 👎",
        "这部电影很好看。 Ужасно скучно. فيلم رائع",
        "Straße, ﬁnal\u00a0cut\u200b, [MASK] and [PAD]",
        "long " * 600,
    ]
    reference, tokenizer = in_torch(name)
    with torch.no_grad():
        expected = reference(**torch_inputs(tokenizer, texts, max_length=512)).logits.softmax(-1)

    records = tfbert.load(name, precision="float32").predict(texts)

    scores = [[record["scores"][label] for label in ("NEGATIVE", "POSITIVE")] for record in records]
    np.testing.assert_allclose(scores, expected, rtol=0, atol=1e-4)
