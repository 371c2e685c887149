"""Plant one defect in our side, and see the numerics stage name the place."""

from dataclasses import replace

import pytest
import support
from keras import ops
from safetensors.numpy import load_file, save_file
from tokenizers import normalizers

from tfbert._checkpoints import checkpoint, tokenizer
from tfbert._engine import optimizer, tf, trainer
from tfbert._models import attention, layers
from tfbert.parity._arena import Arena
from tfbert.parity._contenders import ours, pytorch
from tfbert.parity._numerics import requests
from tfbert.parity._tolerances import beside_noise, compare

SAMPLE = {"train": "sample:goemotions/dev.tsv", "label_names": "sample:goemotions/labels.txt"}
QUICK = {"device": "cpu", "precision": "float32", "max_length": 64, "xla": "off"}


def arena_for(model, folder, **settings):
    job = support.job_for(model, **SAMPLE | QUICK | settings)
    arena = Arena(job, folder, folder, threads=2)
    arena.write_data()
    return arena


def trace(side, arena, precision="float32", **options):
    name, path = (
        ("tfbert", "torch-tuned")[side is pytorch],
        arena.work / f"{side.__name__}-{precision}{options}",
    )
    contender = side.Contender(name, arena.spec, lambda step: None)
    contender.trace(str(path), **requests(arena, precision)[side is pytorch], **options)
    return path


def first_divergence(stages):
    return next((stage for stage in stages if stage["verdict"] != "match"), None)


@pytest.fixture(scope="module")
def pretrained(tmp_path_factory):
    arena = arena_for(support.PRETRAINED, tmp_path_factory.mktemp("arena"))
    return arena, trace(pytorch, arena)


@pytest.fixture(scope="module")
def nudged(pretrained):
    return trace(pytorch, pretrained[0], nudged=True)


def tanh_gelu(patch):
    patch.setitem(layers.ACTIVATIONS, "gelu", layers.ACTIVATIONS["gelu_tanh"])


def norm_epsilon(patch):
    family = checkpoint.FAMILIES["bert"]
    wrong = replace(family, settings=lambda f: replace(family.settings(f), norm_epsilon=1e-5))
    patch.setitem(checkpoint.FAMILIES, "bert", wrong)


def transposed_weight(patch):
    name, to_ours = "block_1.attention.out.kernel", trainer.to_ours
    patch.setattr(trainer, "to_ours", lambda *a: (found := to_ours(*a)) | {name: found[name].T})


def leaking_attention(patch):
    def whole_row(asking, asked):
        return ops.equal(asking.sequence_ids[:, :, None] < 0, asked.sequence_ids[:, None] < 0)

    patch.setattr(attention, "visible", whole_row)


def keras_adam_epsilon(patch):
    patch.setattr(
        optimizer.AdamW,
        "_denominator",
        lambda _, square, correction: (tf.sqrt(square) + 1e-7) * correction,
    )


def epsilon_before_correction(patch):
    patch.setattr(
        optimizer.AdamW,
        "_denominator",
        lambda _, square, correction: (tf.sqrt(square) + 1e-8) * correction,
    )


def decay_on_biases(patch):
    patch.setattr(
        optimizer.AdamW, "_decays", lambda _, name: not name.endswith((".gamma", ".beta"))
    )


def clipping_per_tensor(patch):
    def clipped(self, gradients, factor, norm):
        return {name: tf.clip_by_norm(g, self._clip_norm) for name, g in gradients.items()}

    patch.setattr(optimizer.AdamW, "_clipped", clipped)


def cased_tokenizer(patch):
    cut_at = tokenizer.CheckpointTokenizer.cut_at

    def cased(self, length):
        fast = cut_at(self, length)
        fast.normalizer = normalizers.BertNormalizer(lowercase=False)
        return fast

    patch.setattr(tokenizer.CheckpointTokenizer, "cut_at", cased)


@pytest.mark.parametrize(
    ("plant", "stage", "worst"),
    [
        (cased_tokenizer, "token_ids", "token 1"),
        (norm_epsilon, "embeddings", "embeddings"),
        (tanh_gelu, "layer_0", "layer_0"),
        (leaking_attention, "layer_0", "layer_0"),
        (transposed_weight, "layer_1", "layer_1"),
        (keras_adam_epsilon, "optimizer_steps", "bert."),
        (epsilon_before_correction, "optimizer_steps", "bert."),
        (decay_on_biases, "optimizer_steps", ".bias"),
        (clipping_per_tensor, "optimizer_steps", "."),
    ],
)
def test_a_planted_defect_is_named(plant, stage, worst, pretrained, nudged, monkeypatch):
    arena, reference = pretrained
    plant(monkeypatch)

    found = first_divergence(beside_noise(trace(ours, arena), reference, nudged))

    assert (found["stage"], found["verdict"]) == (stage, "differs")
    assert worst in found["worst"]


def test_a_gap_within_pytorchs_own_noise_is_inconclusive(pretrained, nudged, tmp_path):
    reference, noisy = pretrained[1], tmp_path / "noisy"
    tensors = load_file(reference)
    save_file(tensors | {"logits": tensors["logits"] * 1.001}, noisy)

    found = first_divergence(beside_noise(noisy, reference, noisy))

    assert (found["stage"], found["verdict"]) == ("logits", "inconclusive")
    assert first_divergence(beside_noise(noisy, reference, nudged))["verdict"] == "differs"
    assert 0 < compare(nudged, reference)[1]["error"] < 1e-6


def test_with_no_defect_a_pretrained_model_matches(pretrained):
    arena, reference = pretrained
    stages = compare(trace(ours, arena), reference)
    assert [stage["stage"] for stage in stages] == [
        "token_ids",
        "embeddings",
        "layer_0",
        "layer_1",
        "logits",
        "loss",
        "gradients",
        "optimizer_steps",
    ]
    assert first_divergence(stages) is None


# BERT is above, and CamemBERT is XLM-R under another name.
@pytest.mark.parametrize("family", [f for f in support.ENCODERS if f not in ("bert", "camembert")])
def test_with_no_defect_every_family_matches(family, checkpoint_of, tmp_path):
    arena = arena_for(checkpoint_of(family), tmp_path)
    assert first_divergence(compare(trace(ours, arena), trace(pytorch, arena))) is None


@pytest.mark.parametrize(
    ("family", "task", "settings"),
    [
        ("t5", "seq2seq", {"prefix": "a story:", "max_target_length": 6, "xla": "on"}),
        ("flan", "seq2seq", {"batching": "fixed", "max_length": 16, "max_target_length": 12}),
        ("roberta", "tagging", {}),
        ("modernbert", "tagging", {}),
        ("bert", "classification", {"long_texts": "windows", "max_length": 8}),
        ("bert", "classification", {"long_texts": "head_tail", "max_length": 10}),
    ],
)
def test_with_no_defect_every_kind_of_task_matches(family, task, settings, checkpoint_of, tmp_path):
    reviews = [{"text": text, "label": label} for text, label in support.reviews(60)]
    rows = {"seq2seq": support.rewritten(60), "tagging": support.tagged(60)}.get(task, reviews)
    settings = settings | {"train": support.write_lines(tmp_path / "rows.jsonl", rows)}
    arena = arena_for(checkpoint_of(family), tmp_path, label_names=(), batch_size=8, **settings)

    assert arena.job.spec.task.name == task
    assert first_divergence(compare(trace(ours, arena), trace(pytorch, arena))) is None


def test_bfloat16_is_judged_by_how_far_pytorchs_own_strays(pretrained, monkeypatch):
    arena, reference = pretrained
    theirs, mine = (trace(side, arena, "bfloat16") for side in (pytorch, ours))

    assert first_divergence(compare(mine, reference, theirs)) is None
    assert first_divergence(compare(mine, reference))["stage"] == "layer_0"
    leaking_attention(monkeypatch)
    leaky = compare(trace(ours, arena, "bfloat16"), reference, theirs)
    assert first_divergence(leaky)["stage"] == "layer_0"
