"""Plant one defect in our side, and see the numerics stage name the place."""

from dataclasses import replace

import pytest
import support
from keras import ops
from safetensors.numpy import load_file, save_file
from support import in_full, sampled
from tokenizers import normalizers

from tfbert._checkpoints import checkpoint, tokenizer
from tfbert._engine import tf
from tfbert._engine.training import optimizer, trainer
from tfbert._models import attention, layers
from tfbert._models.kernels import Kernels
from tfbert.parity._numerics import trace_request
from tfbert.parity._sides import ours, pytorch
from tfbert.parity._tolerances import compare, compare_beside_noise
from tfbert.parity._workspace import Workspace

SAMPLE = {"train": "sample:goemotions/dev.tsv", "label_names": "sample:goemotions/labels.txt"}
QUICK = {"device": "cpu", "precision": "float32", "max_length": 64, "xla": "off"}


def workspace_for(model, folder, **settings):
    job = support.job_for(model, **SAMPLE | QUICK | settings)
    workspace = Workspace(job, folder, folder, threads=2)
    workspace.write_inputs()
    return workspace


def our_trace(workspace, precision="float32"):
    path = workspace.work / f"ours-{precision}"
    side = ours.TfbertSide("tfbert", workspace.spec, lambda step: None)
    side.trace(str(path), trace_request(workspace, precision))
    return path


def their_trace(workspace, precision="float32", perturbed=False):
    path = workspace.work / f"theirs-{precision}-{perturbed}"
    side = pytorch.TorchSide("torch-tuned", workspace.spec, lambda step: None)
    side.trace(str(path), trace_request(workspace, precision), perturbed)
    return path


def first_divergence(comparisons):
    return next((each for each in comparisons if each.verdict != "match"), None)


@pytest.fixture(scope="module")
def pretrained(tmp_path_factory):
    return workspace_for(support.PRETRAINED, tmp_path_factory.mktemp("workspace"))


@pytest.fixture(scope="module")
def reference(pretrained):
    return their_trace(pretrained)


@pytest.fixture(scope="module")
def perturbed(pretrained):
    return their_trace(pretrained, perturbed=True)


def tanh_gelu(patch):
    patch.setattr(Kernels, "gelu", staticmethod(layers.ACTIVATIONS["gelu_tanh"]))


def norm_epsilon(patch):
    family = checkpoint.FAMILIES["bert"]

    def read_config(fields):
        architecture = family.read_config(fields)
        return replace(architecture, norm=replace(architecture.norm, epsilon=1e-5))

    patch.setitem(checkpoint.FAMILIES, "bert", replace(family, read_config=read_config))


def transposed_weight(patch):
    name = "block_1.attention.out.kernel"
    to_ours = trainer.to_ours

    def with_one_transposed(*arguments):
        weights = to_ours(*arguments)
        return weights | {name: weights[name].T}

    patch.setattr(trainer, "to_ours", with_one_transposed)


def leaking_attention(patch):
    def whole_row(asking, asked):
        return ops.equal(asking.sequence_ids[:, :, None] < 0, asked.sequence_ids[:, None] < 0)

    patch.setattr(attention, "same_sequence", whole_row)


def keras_adam_epsilon(patch):
    patch.setattr(
        optimizer.StepOptimizer,
        "_denominator",
        lambda _, square, correction: (tf.sqrt(square) + 1e-7) * correction,
    )


def epsilon_before_correction(patch):
    patch.setattr(
        optimizer.StepOptimizer,
        "_denominator",
        lambda _, square, correction: (tf.sqrt(square) + 1e-8) * correction,
    )


def decay_on_biases(patch):
    patch.setattr(
        optimizer.StepOptimizer, "_decays", lambda _, name: not name.endswith((".gamma", ".beta"))
    )


def clipping_per_tensor(patch):
    updated = optimizer.StepOptimizer._updated

    def clipped(self, factors, gradient, *state):
        gradient = tf.clip_by_norm(gradient, self._clip_norm)
        return updated(self, factors._replace(gradient_scale=1.0), gradient, *state)

    patch.setattr(optimizer.StepOptimizer, "_updated", clipped)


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
        (
            cased_tokenizer,
            "token_ids",
            "a text whose token 1 is 100 in segment 0 for tfbert and 10166 in segment 0 "
            "for transformers",
        ),
        (norm_epsilon, "embeddings", "embeddings output"),
        (tanh_gelu, "layer_0", "layer_0 output"),
        (leaking_attention, "layer_0", "layer_0 output"),
        (transposed_weight, "layer_1", "layer_1 output"),
        (keras_adam_epsilon, "optimizer_steps", "bert.pooler.dense.weight"),
        (epsilon_before_correction, "optimizer_steps", "bert.pooler.dense.weight"),
        (decay_on_biases, "optimizer_steps", "bert.encoder.layer.1.attention.output.dense.bias"),
        (clipping_per_tensor, "optimizer_steps", "bert.pooler.dense.bias"),
    ],
)
def test_a_planted_defect_is_named(
    plant, stage, worst, pretrained, reference, perturbed, monkeypatch
):
    plant(monkeypatch)

    found = first_divergence(compare_beside_noise(our_trace(pretrained), reference, perturbed))

    assert (found.stage, found.verdict, found.worst) == (stage, "differs", worst)


def test_a_gap_within_pytorchs_own_noise_is_inconclusive(reference, perturbed, tmp_path):
    noisy = tmp_path / "noisy"
    tensors = load_file(reference)
    save_file(tensors | {"logits": tensors["logits"] * 1.001}, noisy)

    found = first_divergence(compare_beside_noise(noisy, reference, noisy))

    assert (found.stage, found.verdict) == ("logits", "inconclusive")
    assert first_divergence(compare_beside_noise(noisy, reference, perturbed)).verdict == "differs"
    assert 0 < compare(perturbed, reference)[1].error < 1e-6


def test_with_no_defect_a_pretrained_model_matches(pretrained, reference):
    comparisons = compare(our_trace(pretrained), reference)
    assert [comparison.stage for comparison in comparisons] == [
        "token_ids",
        "embeddings",
        "layer_0",
        "layer_1",
        "logits",
        "loss",
        "gradients",
        "optimizer_steps",
    ]
    assert first_divergence(comparisons) is None


@support.needs_kernels
def test_int16_is_held_to_the_error_of_tf32(pretrained, reference):
    in_tf32 = their_trace(pretrained, "int16")

    assert 1e-5 < compare(in_tf32, reference)[2].error < 2e-3
    assert first_divergence(compare(our_trace(pretrained, "int16"), reference, in_tf32)) is None
    too_coarse = compare(our_trace(pretrained, "bfloat16"), reference, in_tf32)
    assert first_divergence(too_coarse).stage == "layer_0"


# BERT is above, and CamemBERT is XLM-R under another name.
@pytest.mark.parametrize(
    "family",
    sampled(
        [f for f in support.CLASSIFIERS if f not in ("bert", "camembert")],
        "deberta-v2",
        "nomic_bert",
    ),
)
def test_with_no_defect_every_family_matches(family, checkpoint_of, tmp_path):
    workspace = workspace_for(checkpoint_of(family), tmp_path)
    assert first_divergence(compare(our_trace(workspace), their_trace(workspace))) is None


@pytest.mark.parametrize(
    ("family", "task", "settings"),
    [
        ("t5", "seq2seq", {"prefix": "a story:", "max_target_length": 6, "xla": "on"}),
        in_full(
            "flan", "seq2seq", {"batching": "fixed", "max_length": 16, "max_target_length": 12}
        ),
        ("bart", "seq2seq", {"max_target_length": 20}),
        in_full("mt5", "seq2seq", {}),
        ("roberta", "tagging", {}),
        in_full("modernbert", "tagging", {}),
        in_full("mpnet", "tagging", {}),
        (
            "bert",
            "regression",
            {"label": ("stars", "words"), "long_texts": "windows", "max_length": 8},
        ),
        in_full("bert", "classification", {"long_texts": "windows", "max_length": 8}),
        ("bert", "classification", {"long_texts": "head_tail", "max_length": 10}),
    ],
)
def test_with_no_defect_every_kind_of_task_matches(family, task, settings, checkpoint_of, tmp_path):
    reviews = [{"text": text, "label": label} for text, label in support.reviews(60)]
    numbers = [
        {"text": row["text"], "stars": i % 5, "words": len(row["text"].split()) / 10}
        for i, row in enumerate(reviews)
    ]
    by_task = {
        "seq2seq": support.rewritten(60),
        "tagging": support.tagged(60),
        "regression": numbers,
    }
    rows = by_task.get(task, reviews)
    settings = settings | {"train": support.write_lines(tmp_path / "rows.jsonl", rows)}
    model = checkpoint_of(family, "generation" if task == "seq2seq" else "text")
    workspace = workspace_for(model, tmp_path, label_names=(), batch_size=8, **settings)

    assert workspace.job.spec.task.name == task
    assert first_divergence(compare(our_trace(workspace), their_trace(workspace))) is None


@pytest.mark.parametrize(
    ("rows", "settings"),
    [
        (support.searched(60), {"task": "embedding", "xla": "on"}),
        in_full(support.searched(60, negatives=True), {"task": "embedding", "pooling": "cls"}),
        (support.ranked(15), {"task": "embedding"}),
        (support.ranked(15), {"task": "ranking"}),
        (
            [{"text": text, "label": label} for text, label in support.reviews(60)],
            {"few_shot": True},
        ),
    ],
    ids=["pairs", "triplets", "scored pairs", "ranking", "few-shot"],
)
def test_with_no_defect_each_loss_on_an_embedder_matches(rows, settings, embedder, tmp_path):
    train = support.write_lines(tmp_path / "rows.jsonl", rows)
    workspace = workspace_for(embedder, tmp_path, train=train, label_names=(), **settings)
    assert first_divergence(compare(our_trace(workspace), their_trace(workspace))) is None


@pytest.mark.parametrize(
    "family", sampled([f for f in support.ENCODERS if f != "camembert"], "roberta")
)
def test_with_no_defect_masked_language_modelling_matches(family, checkpoint_of, reviews, tmp_path):
    model = checkpoint_of(family, "mlm")
    workspace = workspace_for(model, tmp_path, train=reviews, label_names=(), task="mlm")
    assert first_divergence(compare(our_trace(workspace), their_trace(workspace))) is None


@pytest.mark.parametrize(
    "family", sampled(["bert", "distilbert", "modernbert", "deberta-v2", "albert"], "distilbert")
)
def test_with_no_defect_question_answering_matches(family, checkpoint_of, tmp_path):
    train = support.write_lines(tmp_path / "rows.jsonl", support.questions(60))
    length = 56 if family == "modernbert" else 20  # its tiny vocabulary spells words out
    workspace = workspace_for(
        checkpoint_of(family), tmp_path, train=train, label_names=(), max_length=length
    )
    assert workspace.job.train.tokens.window
    assert first_divergence(compare(our_trace(workspace), their_trace(workspace))) is None


def test_with_no_defect_soft_labels_match(bert, tmp_path):
    rows = [
        {"text": text, "label": [i / 60, 1 - i / 60]}
        for i, (text, _) in enumerate(support.reviews(60))
    ]
    train = support.write_lines(tmp_path / "rows.jsonl", rows)
    workspace = workspace_for(bert, tmp_path, train=train, label_names=(), class_weights="0=3")
    assert first_divergence(compare(our_trace(workspace), their_trace(workspace))) is None


def test_bfloat16_is_judged_by_how_far_pytorchs_own_strays(pretrained, reference, monkeypatch):
    theirs = their_trace(pretrained, "bfloat16")
    mine = our_trace(pretrained, "bfloat16")

    assert first_divergence(compare(mine, reference, theirs)) is None
    assert first_divergence(compare(mine, reference)).stage == "layer_0"
    leaking_attention(monkeypatch)
    leaky = compare(our_trace(pretrained, "bfloat16"), reference, theirs)
    assert first_divergence(leaky).stage == "layer_0"
