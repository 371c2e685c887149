"""Every pairing of a checkpoint's head with a new task."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import transformers
from safetensors.numpy import load_file, save_file
from scipy.special import expit, softmax
from stopping import history
from support import TAGS, edited_copy, in_torch, job_for, reviews, write_csv

import tfbert
from tfbert import TfbertError
from tfbert._checkpoints.opening import open_checkpoint
from tfbert._contracts.model_spec import ModelSpec
from tfbert._tasks.classification.task import Classification
from tfbert._tasks.multilabel.task import Multilabel
from tfbert._tasks.regression.task import Regression
from tfbert._tasks.tagging.task import Tagging

STORED = Path(__file__).parents[1] / "stored" / "one-logit-1"
NUMBER = {"problem_type": "regression"}
MULTILABEL = {"problem_type": "multi_label_classification"}
HEADS = {
    "reranker": (["LABEL_0"], {}),
    "regression": (["0"], NUMBER),
    "one label": (["toxic"], MULTILABEL),
    "numbers": (["valence", "arousal"], NUMBER),
    "classes": (["positive", "negative", "neutral"], {}),
    "two classes": (["toxic", "clean"], {}),
    "two unnamed": (["LABEL_0", "LABEL_1"], {}),
    "three unnamed": (["LABEL_0", "LABEL_1", "LABEL_2"], {}),
    "labels": (["toxic", "insult"], MULTILABEL),
    "unnamed labels": (["LABEL_0", "LABEL_1"], MULTILABEL),
    "tags": (TAGS, {"architectures": ["BertForTokenClassification"]}),
    "multiple choice": (["LABEL_0"], {"architectures": ["BertForMultipleChoice"]}),
}
NEW = None
ZERO = {}


def classes(*labels, numbered=False):
    return Classification.with_names(labels, numbered)


def multilabel(*labels):
    return Multilabel.with_names(labels)


# A kept output is the number of a stored one, or a sum of stored ones with their factors.
PAIRINGS = [
    ("reranker", classes("0", "1"), [ZERO, 0], "kept as the logit of '1'"),
    ("reranker", classes("-1", "1"), [ZERO, 0], "logit of '1'"),
    ("reranker", classes("no", "Yes"), [ZERO, 0], "logit of 'Yes'"),
    ("reranker", classes("False", "True"), [ZERO, 0], "logit of 'True'"),
    ("reranker", classes("negative", "positive"), [ZERO, 0], "logit of 'positive'"),
    ("reranker", classes("irrelevant", "relevant"), [ZERO, 0], "logit of 'relevant'"),
    ("reranker", classes("duplicate", "not_duplicate"), [0, ZERO], "logit of 'duplicate'"),
    ("reranker", classes("miss", "hit", numbered=True), [ZERO, 0], "logit of 'hit'"),
    ("reranker", classes("yes", "no", numbered=True), [0, ZERO], "logit of 'yes'"),
    ("reranker", classes("hit", "miss"), [NEW, NEW], "--label-names, the negative one first"),
    ("reranker", classes("1", "2"), [NEW, NEW], "Neither class"),
    ("reranker", classes("0", "1", "2"), [NEW] * 3, "more than two classes"),
    ("reranker", multilabel("relevant"), [0], "kept for relevant"),
    ("reranker", multilabel("0", "1"), [NEW, NEW], "is dropped"),
    ("reranker", Regression.with_names(("score",)), [0], "kept for score"),
    ("reranker", Tagging.with_names(("0", "1")), [NEW, NEW], "labels whole texts, and is dropped"),
    ("regression", classes("0", "1"), [ZERO, 0], "logit of '1'"),
    ("regression", Regression.with_names(("score",)), [0], "kept for score"),
    ("one label", classes("0", "1"), [ZERO, 0], "logit of '1'"),
    ("one label", classes("Toxic", "wholesome"), [0, ZERO], "logit of 'Toxic'"),
    ("one label", multilabel("insult", "toxic"), [NEW, 0], "kept for toxic; new for insult"),
    ("one label", multilabel("polite"), [NEW], "none of the labels"),
    ("one label", Regression.with_names(("toxic",)), [NEW], "does not predict a number"),
    ("numbers", Regression.with_names(("arousal",)), [1], "kept for arousal; dropped for valence"),
    ("numbers", Regression.with_names(("score",)), [NEW], "give the label column its name"),
    ("numbers", classes("arousal", "valence"), [NEW, NEW], "not logits"),
    ("numbers", multilabel("arousal", "valence"), [NEW, NEW], "not logits"),
    ("classes", classes("Negative", "mixed"), [1, NEW], "new for mixed; dropped for positive"),
    ("classes", classes("0", "1", "2"), [NEW] * 3, "--label-names"),
    ("classes", multilabel("negative", "positive"), [NEW, NEW], "--head by_name"),
    ("classes", Regression.with_names(("positive",)), [NEW], "do not predict a number"),
    ("classes", Tagging.with_names(("negative", "positive")), [NEW, NEW], "labels whole texts"),
    ("two classes", multilabel("toxic"), [{0: 1, 1: -1}], "log-odds of 'toxic'"),
    ("two classes", multilabel("spam"), [NEW], "is dropped"),
    ("two unnamed", classes("0", "1"), [0, 1], "kept for 0, 1"),
    ("two unnamed", classes("bad", "good", numbered=True), [0, 1], "kept for bad, good"),
    ("two unnamed", classes("bad", "good"), [NEW, NEW], "--label-names"),
    ("two unnamed", classes("-1", "1"), [NEW, NEW], "numbered differently"),
    ("two unnamed", classes("0", "1", "2"), [NEW] * 3, "numbered differently"),
    ("two unnamed", multilabel("spam"), [{1: 1, 0: -1}], "log-odds of 'LABEL_1'"),
    ("two unnamed", multilabel("0", "1"), [NEW, NEW], "is dropped"),
    ("three unnamed", classes("0", "1"), [NEW, NEW], "numbered differently"),
    ("three unnamed", classes("1", "2", "3"), [NEW] * 3, "numbered differently"),
    ("labels", multilabel("insult", "threat"), [1, NEW], "new for threat; dropped for toxic"),
    ("labels", multilabel("insult"), [1], "kept for insult"),
    ("labels", classes("insult", "toxic"), [1, 0], "kept for insult, toxic"),
    ("labels", Regression.with_names(("toxic",)), [NEW], "do not predict a number"),
    ("unnamed labels", multilabel("0", "1"), [0, 1], "kept for 0, 1"),
    ("unnamed labels", classes("0", "1"), [NEW, NEW], "is dropped"),
    ("tags", Tagging.with_names(("O", "B-GOOD", "B-ODD")), [0, 3, NEW], "new for B-ODD"),
    ("tags", Tagging.with_names(("O", "B-ODD")), [NEW, NEW], "none of the entity types"),
    ("tags", classes("O", "B-BAD"), [NEW, NEW], "labels words, and is dropped"),
    ("multiple choice", classes("0", "1"), [NEW, NEW], "a head for multiple choice"),
]


@pytest.fixture(scope="module")
def with_head(bert, tmp_path_factory):
    """The tiny BERT under each of HEADS."""
    root, rng, folders = tmp_path_factory.mktemp("heads"), np.random.default_rng(0), {}
    for name, (labels, fields) in HEADS.items():
        folder = edited_copy(bert, root / name, id2label=dict(enumerate(labels)), **fields)
        head = {
            "classifier.weight": rng.normal(size=(len(labels), 24)).astype(np.float32),
            "classifier.bias": rng.normal(size=len(labels)).astype(np.float32),
        }
        save_file(load_file(bert / "model.safetensors") | head, folder / "model.safetensors")
        folders[name] = folder
    return folders


def head_of(tensors):
    """A row for each output: its weights, and then its bias."""
    return np.column_stack([tensors["classifier.weight"], tensors["classifier.bias"]])


@pytest.mark.parametrize(("head", "task", "expected", "told"), PAIRINGS)
def test_a_head_is_kept_only_where_its_meaning_holds(head, task, expected, told, with_head, capsys):
    stored = head_of(load_file(with_head[head] / "model.safetensors"))
    checkpoint, prior = open_checkpoint(str(with_head[head])), np.full(len(task.labels), 7.0)
    spec = ModelSpec(checkpoint, task, prior)

    found = head_of(spec.tensors(0))
    spec.describe_head()

    for row, output in zip(found, expected, strict=True):
        if output is NEW:
            assert (row[-1], 0.01 < row[:-1].std() < 0.03) == (7.0, True)
        else:
            factors = {output: 1} if isinstance(output, int) else output
            np.testing.assert_array_equal(row, sum(stored[i] * f for i, f in factors.items()))
    assert told in capsys.readouterr().err


def test_a_reranker_starts_with_its_own_probabilities(with_head, tmp_path):
    data = write_csv(tmp_path / "a.csv", ["text", "label"], reviews(8, labels=("1", "0")))
    features = np.random.default_rng(0).normal(size=(5, 25))
    relevance = features @ head_of(load_file(with_head["reranker"] / "model.safetensors"))[0]

    spec = job_for(with_head["reranker"], data, prior_bias=True).spec

    probabilities = softmax(features @ head_of(spec.tensors(0)).T, axis=1)
    np.testing.assert_allclose(
        probabilities[:, spec.task.labels.names.index("1")], expit(relevance)
    )


def test_the_setting_keeps_by_name_or_starts_anew(with_head, checkpoint_of, tmp_path, capsys):
    numbers = write_csv(tmp_path / "a.csv", ["text", "label"], reviews(8, labels=("1", "0")))
    assert job_for(with_head["three unnamed"], numbers, head="by_name").spec.kept == [0, 1]

    rows = reviews(8, labels=("positive", "negative"))
    words = write_csv(tmp_path / "b.csv", ["text", "label"], rows)
    spec = job_for(checkpoint_of("roberta"), words, head="new").spec
    spec.describe_head()

    layers = {name.rpartition(".")[0] for name in spec.new_names()}
    assert layers == {"classifier.dense", "classifier.out_proj"}
    assert "new, as --head asks" in capsys.readouterr().err


def test_a_run_that_the_first_release_paused_resumes_with_its_head(tmp_path, capsys):
    run = shutil.copytree(STORED / "paused", tmp_path / "run")
    rows = reviews(40, labels=("1", "0"))

    tfbert.fit(out=run, resume=True, model=STORED / "model", train=rows)

    assert "from step 4 of 10" in capsys.readouterr().err
    for ours, released in zip(history(run), history(STORED / "finished"), strict=True):
        del ours["format_version"], released["format_version"]
        assert ours.pop("eval", {}) == pytest.approx(released.pop("eval", {}), rel=1e-4)
        assert ours == pytest.approx(released, rel=1e-4)


@pytest.mark.parametrize(
    ("family", "fields", "words"),
    [
        ("bert", {"architectures": ["BertForQuestionAnswering"]}, "question answering"),
        ("bert", {"architectures": ["BertForMaskedLM"]}, "masked language modelling"),
        ("bert", {"architectures": ["BertForMultipleChoice"]}, "multiple choice"),
        ("bert", {"architectures": ["BertForPreTraining"]}, "pre-training"),
        ("bert", {"architectures": ["BertForSpanPairs"]}, r"custom head \(BertForSpanPairs"),
        ("t5", {"architectures": ["T5ForQuestionAnswering"]}, "question answering"),
        ("t5", {"architectures": ["T5ForTokenClassification"], "num_layers": 4}, "tagging with T5"),
    ],
)
def test_a_head_that_tfbert_lacks_is_named(family, fields, words, checkpoint_of, tmp_path):
    with pytest.raises(TfbertError, match=words) as caught:
        tfbert.load(edited_copy(checkpoint_of(family), tmp_path / "model", **fields))
    assert "Fine-tune it first" not in str(caught.value)


def test_a_sentence_embedder_is_named_and_a_cross_encoder_is_not_one(bert, tmp_path):
    embedder = edited_copy(bert, tmp_path / "a", architectures=["BertModel"])
    cross_encoder = edited_copy(bert, tmp_path / "b")
    for folder in (embedder, cross_encoder):
        (folder / "modules.json").write_text(json.dumps([]))

    with pytest.raises(TfbertError, match="lists no encoder and pooling"):
        tfbert.load(embedder)
    assert tfbert.load(cross_encoder).task == "classification"


def test_the_decoders_own_bias_fills_masks_and_its_own_table_is_refused(checkpoint_of, tmp_path):
    folder = shutil.copytree(checkpoint_of("albert", "mlm"), tmp_path / "model")
    tensors = load_file(folder / "model.safetensors")
    tensors["predictions.decoder.bias"] = -5 * tensors["predictions.bias"]
    save_file(tensors, folder / "model.safetensors", metadata={"format": "pt"})
    expected = transformers.pipeline("fill-mask", str(folder))("a [MASK] film")

    [record] = tfbert.load(folder, precision="float32", xla="off").predict(["a [MASK] film"])

    scores = [fill["score"] for fill in record["fills"][0]]
    assert scores == pytest.approx([fill["score"] for fill in expected], abs=1e-5)
    table = tensors["albert.embeddings.word_embeddings.weight"]
    save_file(tensors | {"predictions.decoder.weight": -table}, folder / "model.safetensors")
    with pytest.raises(tfbert.TfbertError, match="tie_word_embeddings"):
        tfbert.load(folder)


def test_a_mask_with_no_embedding_is_plain_text(checkpoint_of):
    rows = len(in_torch(checkpoint_of("bart"))[1]) - 1
    tokenizer = tfbert.Tokenizer.from_pretrained(checkpoint_of("bart", vocab_size=rows))
    ids = tokenizer("a <mask>")["token_ids"]
    assert (ids.max() < rows, tokenizer.decode(ids[0])) == (True, "a <mask>")
