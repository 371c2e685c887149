"""Each word's share in a decision."""

import random

import numpy as np
import pytest
import support
import torch
from support import in_full

import tfbert
from tfbert._inference.explanation import word_weights
from tfbert._inference.loaded_model import LoadedModel
from tfbert._server.batcher import as_texts

QUICK = {"precision": "float32", "xla": "off"}
TEXTS = [text for text, _ in support.reviews(30, seed=3)]


@pytest.fixture(scope="module")
def learned(shallow, tmp_path_factory):
    out = tmp_path_factory.mktemp("explained") / "run"
    settings = {"learning_rate": 3e-3, "epochs": 12, "holdout": 0, **QUICK}
    run = tfbert.fit(model=shallow, train=support.reviews(200), out=out, **settings)
    return tfbert.load(run, **QUICK)


def without(text, words):
    for word in sorted(words, key=lambda word: -word["start"]):
        text = text[: word["start"]] + text[word["end"] :]
    return text.strip() or "."


def test_the_top_words_matter_more_than_random_ones(learned):
    rng = random.Random(0)
    records = learned.predict(TEXTS, explain=True)

    def mean_drop(choose):
        pairs = zip(TEXTS, records, strict=True)
        after = learned.predict([without(text, choose(record["words"])) for text, record in pairs])
        both = zip(records, after, strict=True)
        return np.mean([old["confidence"] - new["scores"][old["label"]] for old, new in both])

    top = mean_drop(lambda words: sorted(words, key=lambda word: -word["weight"])[:3])
    assert top > 0.1
    assert top > 3 * mean_drop(lambda words: rng.sample(words, 3))


def test_a_long_text_has_weights_for_what_the_model_reads(shallow):
    model = LoadedModel(shallow, {"max_length": 128})
    text = "the film " * 40 + "awful " + "the film " * 400 + "awful"

    def outputs_of(texts):
        return np.array([[0, own.count("awful") + 1, 0] for own in texts[0].to_pylist()], float)

    read = np.array([[0, 2, 0]], float)
    [[words]] = word_weights(
        as_texts([(text,)]), read, model.task.labels, model.preprocessor, outputs_of
    )

    assert len(words) == 126
    assert [(text[start:end], weight) for start, end, weight in words if weight] == [("awful", 1)]


@pytest.mark.parametrize("task", ["regression", in_full("multilabel"), "classification"])
def test_weights_are_what_pytorch_loses_without_each_word(task, shallow, cross_encoder, tmp_path):
    folder = cross_encoder if task == "regression" else shallow
    if task == "multilabel":
        folder = support.edited_copy(
            shallow, tmp_path / "several", problem_type="multi_label_classification"
        )
    words = ["a", "very", "good", "film"]
    texts = [" ".join(words), *(" ".join(words[:i] + words[i + 1 :]) for i in range(4))]
    reference, tokenizer = support.in_torch(folder)
    with torch.no_grad():
        logits = reference(**support.torch_inputs(tokenizer, texts, ["bad"] * 5)).logits
    best = logits[0].argmax()
    if task == "classification":
        evidence = logits.softmax(1)[:, best].logit()
    else:
        evidence = logits[:, (logits[0] > 0) | (logits[0] == logits[0, best])].sum(1)
    lost = (evidence[0] - evidence[1:]).numpy()

    [record] = tfbert.load(folder, **QUICK).predict([(texts[0], "bad")], explain=True)

    weights = np.array([word["weight"] for word in record["words"]])
    np.testing.assert_allclose(weights / abs(weights).sum(), lost / abs(lost).sum(), atol=5e-3)
    assert [texts[0][word["start"] : word["end"]] for word in record["words"]] == words
    assert [word["text"] for word in record["words_pair"]] == ["bad"]


def test_the_report_highlights_its_worst_rows_as_text(learned, tmp_path):
    rows = [*support.reviews(10), ("the <i>film was awful", "good")]
    learned.evaluate(rows, report=tmp_path / "page.html")

    page = (tmp_path / "page.html").read_text()
    assert ">awful</mark>" in page
    assert "<i>" not in page


def test_an_empty_text_and_another_task(learned, embedder):
    empty, _ = learned.predict(["", "good"], explain=True)
    assert (empty["label"], empty["words"]) == (None, None)
    with pytest.raises(tfbert.TfbertError, match="is for classification"):
        tfbert.load(embedder, **QUICK).predict(["good"], explain=True)
