"""Each protocol's answers, against PyTorch and through its real client."""

import base64

import numpy as np
import openai
import pytest
import support
from huggingface_hub import InferenceClient
from scipy.special import expit
from sentence_transformers import CrossEncoder, SentenceTransformer

import tfbert
from tfbert._inference.request import Request
from tfbert._search.reranker import Reranker
from tfbert._search.searcher import Searcher
from tfbert._server.service import ServedIndex

PREDICT = "/v1/models/model:predict"
TEXTS = ["a good film", "the plot was very bad and the cast was awful", "fine"]
PAIRS = [list(pair) for pair in zip(TEXTS, reversed(TEXTS), strict=True)]


def probabilities(folder, *columns):
    model, tokenizer = support.in_torch(folder)
    logits = model(**support.torch_inputs(tokenizer, *columns)).logits
    return logits.softmax(-1).detach().numpy()


def scores_in(records):
    return [[record["scores"][label] for label in support.LABELS] for record in records]


def test_tensorflow_servings_forms_give_pytorchs_scores(classifier, shallow):
    encoded = [{"b64": base64.b64encode(text.encode()).decode()} for text in TEXTS]
    for instances in (TEXTS, encoded, [{"text": text} for text in TEXTS]):
        records = classifier.client.post(PREDICT, json={"instances": instances}).json()
        found = scores_in(records["predictions"])
        np.testing.assert_allclose(found, probabilities(shallow, TEXTS), atol=1e-5)

    columns = {"text": TEXTS, "text_pair": TEXTS[::-1]}
    route = "/v1/models/model/versions/1:predict"
    outputs = classifier.client.post(route, json={"inputs": columns}).json()["outputs"]
    records = classifier.client.post(PREDICT, json={"instances": PAIRS}).json()["predictions"]
    expected = probabilities(shallow, TEXTS, TEXTS[::-1])
    np.testing.assert_allclose(scores_in(records), expected, atol=1e-5)
    assert outputs["label"] == [support.LABELS[best] for best in expected.argmax(1)]


def test_tensorflow_servings_status(classifier):
    [status] = classifier.client.get("/v1/models/model").json()["model_version_status"]
    assert (status["version"], status["state"]) == ("1", "AVAILABLE")
    assert classifier.client.get("/v1/models/other").status_code == 404
    assert classifier.client.get("/v1/models/model/versions/2").status_code == 404


@pytest.mark.parametrize(
    ("family", "head", "instances"),
    [
        ("bert", "token", TEXTS),
        ("bert", "qa", PAIRS),
        ("bert", "mlm", ["a [MASK] film", "[MASK] and [MASK]"]),
        ("t5", "text", TEXTS),
    ],
)
def test_other_tasks_give_predicts_records(family, head, instances, checkpoint_of, serve):
    folder = checkpoint_of(family, head)
    model = tfbert.load(folder, precision="float32", xla="off", max_length=32)
    rows = [row if isinstance(row, str) else tuple(row) for row in instances]
    client = serve(folder).client

    found = client.post(PREDICT, json={"instances": instances}).json()["predictions"]

    assert found == support.approximately(model.predict(rows), abs=1e-4)
    assert client.post("/predict", json={"inputs": "a"}).status_code == 424


def test_text_embeddings_inferences_predict(classifier, shallow):
    expected = probabilities(shallow, TEXTS)
    best_first = [support.LABELS[i] for i in np.argsort(-expected[0])]

    one = classifier.client.post("/predict", json={"inputs": TEXTS[0]}).json()
    many = classifier.client.post("/predict", json={"inputs": [[t] for t in TEXTS]}).json()
    pair = classifier.client.post("/predict", json={"inputs": PAIRS[0]}).json()
    through_hub = InferenceClient(classifier.url).text_classification(TEXTS[0], top_k=2)

    assert [each["label"] for each in one] == best_first
    assert [each.label for each in through_hub] == best_first[:2]
    np.testing.assert_allclose([row[0]["score"] for row in many], expected.max(1), atol=1e-5)
    of_pair = probabilities(shallow, TEXTS[:1], TEXTS[-1:]).max()
    assert pair[0]["score"] == pytest.approx(of_pair, abs=1e-5)
    info = classifier.client.get("/info").json()
    assert list(info["model_type"]["classifier"]["id2label"].values()) == list(support.LABELS)
    assert (info["max_input_length"], info["model_id"]) == (32, shallow.name)


def test_huggingface_hubs_client_gets_sentence_transformers_vectors(vectors, embedder):
    reference = SentenceTransformer(str(embedder))
    client = InferenceClient(vectors.url)

    plain = client.feature_extraction(TEXTS[0], normalize=False)
    prompted = InferenceClient(f"{vectors.url}/embed").feature_extraction(
        TEXTS, prompt_name="query"
    )

    np.testing.assert_allclose(plain, reference.encode(TEXTS[:1]), atol=1e-5)
    expected = reference.encode(TEXTS, prompt_name="query", normalize_embeddings=True)
    np.testing.assert_allclose(prompted, expected, atol=1e-5)


@pytest.mark.parametrize("options", [{}, {"encoding_format": "float"}, {"dimensions": 4}])
def test_openais_client_gets_sentence_transformers_vectors(options, vectors, embedder):
    client = openai.OpenAI(base_url=f"{vectors.url}/v1", api_key="unused", max_retries=0)
    reference = SentenceTransformer(str(embedder), truncate_dim=options.get("dimensions"))

    answer = client.embeddings.create(model="any", input=TEXTS, **options)

    expected = reference.encode(TEXTS, normalize_embeddings=True)
    np.testing.assert_allclose([each.embedding for each in answer.data], expected, atol=1e-5)
    assert answer.usage.total_tokens == sum(map(len, reference.tokenizer(TEXTS)["input_ids"]))
    with pytest.raises(openai.BadRequestError, match="token ids"):
        client.embeddings.create(model="any", input=[1, 2])


def test_rerank_gives_sentence_transformers_order(cross_encoder, serve, vectors, embedder):
    request = {"query": "good", "texts": TEXTS, "return_text": True}
    expected = CrossEncoder(str(cross_encoder)).rank("good", TEXTS)
    client = serve(cross_encoder).client

    found = client.post("/rerank", json=request).json()
    by_cosine = vectors.client.post("/rerank", json=request).json()

    assert [each["text"] for each in found] == [TEXTS[each["corpus_id"]] for each in expected]
    scores = expit([each["score"] for each in expected])
    np.testing.assert_allclose([each["score"] for each in found], scores, atol=1e-5)
    ranks = tfbert.load(embedder, precision="float32", xla="off").rank("good", TEXTS)
    ranks = [each | {"text": TEXTS[each["index"]]} for each in ranks]
    assert by_cosine == support.approximately(ranks, abs=1e-5)
    assert "reads pairs" in client.post(PREDICT, json={"instances": TEXTS}).json()["error"]


@pytest.mark.parametrize(
    ("route", "body", "status", "message"),
    [
        (PREDICT, b"{", 400, "Send one JSON object"),
        (PREDICT, b'{"instances": ["\xff"]}', 400, "UTF-8"),
        (PREDICT, b'{"instances": ["\\ud800"]}', 400, "UTF-8"),
        (PREDICT, b"[]", 400, "the request has the wrong form"),
        (PREDICT, b"{}", 400, 'either "instances" or "inputs"'),
        (PREDICT, b'{"instances": []}', 400, "no texts"),
        (PREDICT, b'{"instances": [1]}', 400, "instances has the wrong form"),
        (PREDICT, b'{"instances": ["a", ["b", "c"]]}', 400, "only single texts"),
        (PREDICT, b'{"instances": [{"b64": "!"}]}', 400, "Base64"),
        ("/predict", b"{}", 422, "inputs is missing"),
        ("/predict", b'{"inputs": ""}', 400, "is empty"),
        ("/predict", b'{"inputs": ["a", "b", "c"]}', 422, "is one pair"),
        ("/embed", b'{"inputs": "a"}', 424, "embed"),
        ("/rerank", b'{"query": "a", "texts": ["b"]}', 424, "rank"),
        ("/nowhere", b"{}", 404, "Not Found"),
    ],
)
def test_a_bad_request_is_told_why(route, body, status, message, classifier):
    answer = classifier.client.post(route, content=body)
    assert answer.status_code == status
    assert message in answer.json()["error"]


def test_a_cut_text_is_reported_or_refused(classifier):
    request = {"inputs": "good " * 40}
    assert classifier.client.post("/predict", json=request).headers["X-Truncated"] == "1"
    assert classifier.client.post("/predict", json=request | {"truncate": False}).status_code == 422
    assert "X-Truncated" not in classifier.client.post("/predict", json={"inputs": "a"}).headers


def test_an_index_is_searched_as_in_python(embedder, cross_encoder, serve, classifier, tmp_path):
    quick = {"precision": "float32", "xla": "off"}
    texts = list(dict.fromkeys(text for text, _ in support.reviews(30)))
    index = tfbert.Index.build(embedder, texts, out=tmp_path / "index", **quick)
    searcher = Searcher(tmp_path / "index", None, quick)
    served = ServedIndex(searcher, Reranker.open(cross_encoder, 6, quick | {"max_length": 64}))
    client = serve(embedder, index=served).client

    found = client.post("/search", json={"query": "a good film", "top_k": 3}).json()

    expected = index.search("a good film", 3, rerank=cross_encoder, candidates=6)
    assert found == {"results": support.approximately(expected, abs=1e-4)}
    assert client.post("/search", json={"query": " "}).status_code == 422
    assert client.post("/search", json={"query": "a", "top_k": 10**9}).status_code == 413
    assert classifier.client.post("/search", json={"query": "a"}).status_code == 404


def test_records_follow_the_options_that_the_server_started_with(shallow, serve):
    options = {"explain": True, "top_k": 1, "min_confidence": 0.999}
    client = serve(shallow, request=Request(**options)).client

    found = client.post(PREDICT, json={"instances": TEXTS}).json()["predictions"]

    expected = tfbert.load(shallow, precision="float32", xla="off").predict(TEXTS, **options)
    assert found == support.approximately(expected, abs=1e-3)
    assert (found[0]["label"], len(found[0]["scores"]), len(found[0]["words"])) == (None, 1, 3)
