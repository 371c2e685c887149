"""The usual clients, as they are, against the libraries that they stand in for."""

import numpy as np
import openai
import pytest
import support
import transformers
from huggingface_hub import InferenceClient
from huggingface_hub.errors import HfHubHTTPError
from langchain_openai import OpenAIEmbeddings
from scipy.special import expit
from sentence_transformers import CrossEncoder, SentenceTransformer

import tfbert
from tfbert._server.service import Limits
from tfbert.serve import _parser

TEXTS = ["a good film", "the plot was very bad and the cast was awful", "fine"]
QUICK = {"precision": "float32", "xla": "off", "max_length": 32}


def assert_alike(found, expected, *fields):
    def chosen(rows):
        return [[np.asarray(row[field]).tolist() for field in fields] for row in rows]

    assert expected
    assert chosen(found) == support.approximately(chosen(expected), abs=1e-4)


def test_langchain_sends_its_thousand_texts(embedder, serve):
    most = _parser().parse(["any"]).max_batch
    served = serve(embedder, limits=Limits(body_bytes=2_000_000, batch=most, queue=8))
    options = {"base_url": f"{served.url}/v1", "api_key": "unused", "max_retries": 0}
    texts = TEXTS * 400

    found = OpenAIEmbeddings(check_embedding_ctx_length=False, **options).embed_documents(texts)

    expected = SentenceTransformer(str(embedder)).encode(TEXTS)
    np.testing.assert_allclose(found, np.tile(expected, (400, 1)), atol=1e-5)
    client = openai.OpenAI(**options)
    assert [model.id for model in client.models.list()] == ["model"]
    for rows in (1, 1000):
        with pytest.raises(openai.BadRequestError, match="check_embedding_ctx_length=False"):
            client.embeddings.create(model="any", input=[list(range(20))] * rows)


def test_sentence_similarity(vectors, embedder):
    reference = SentenceTransformer(str(embedder))
    [expected] = reference.similarity(reference.encode(["good"]), reference.encode(TEXTS))
    for url in (vectors.url, f"{vectors.url}/similarity", f"{vectors.url}/invocations"):
        found = InferenceClient(url).sentence_similarity("good", TEXTS)
        np.testing.assert_allclose(found, expected, atol=1e-5)


def test_token_classification(checkpoint_of, serve):
    folder = checkpoint_of("bert", "token")
    client = InferenceClient(serve(folder).url)
    expected = transformers.pipeline("ner", str(folder), aggregation_strategy="first")(TEXTS[1])

    found = client.token_classification(TEXTS[1])

    assert_alike(found, expected, "entity_group", "word", "start", "end", "score")
    for options in ({"aggregation_strategy": "max"}, {"stride": 4}):
        with pytest.raises(HfHubHTTPError, match=next(iter(options))):
            client.token_classification(TEXTS[1], **options)


def test_question_answering(checkpoint_of, serve):
    folder = checkpoint_of("bert", "qa")
    expected = tfbert.load(folder, **QUICK).predict([TEXTS[:2]])

    found = InferenceClient(serve(folder).url).question_answering(*TEXTS[:2])

    assert_alike([found], expected, "answer", "start", "end", "score")


def test_fill_mask(checkpoint_of, serve):
    folder = checkpoint_of("bert", "mlm")
    client = InferenceClient(serve(folder).url)
    expected = transformers.pipeline("fill-mask", str(folder))("a [MASK] film", top_k=7)

    found = client.fill_mask("a [MASK] film", top_k=7)

    assert_alike(found, expected, "token", "token_str", "sequence", "score")
    with pytest.raises(HfHubHTTPError, match="has no"):
        client.fill_mask("a film")


@pytest.mark.parametrize("multi_label", [False, True])
def test_zero_shot_classification(multi_label, checkpoint_of, serve, tmp_path):
    names = ("contradiction", "neutral", "entailment")
    fields = {"id2label": dict(enumerate(names)), "label2id": {n: i for i, n in enumerate(names)}}
    folder = support.edited_copy(checkpoint_of("bart"), tmp_path / "nli", **fields)
    options = {"multi_label": multi_label, "hypothesis_template": "a {} story"}
    labels = ["good", "bad", "fine"]
    expected = transformers.pipeline("zero-shot-classification", str(folder))
    expected = expected(TEXTS[0], labels, **options)

    found = InferenceClient(serve(folder).url).zero_shot_classification(TEXTS[0], labels, **options)

    assert [each.label for each in found] == expected["labels"]
    assert [each.score for each in found] == pytest.approx(expected["scores"], abs=1e-5)


def test_translation_and_summaries(checkpoint_of, serve):
    folder = checkpoint_of("mt5")
    client = InferenceClient(serve(folder, max_target_length=5).url)
    model, tokenizer = support.in_torch(folder)
    [ids] = model.generate(**support.torch_inputs(tokenizer, TEXTS[:1]), max_new_tokens=5)
    expected = tokenizer.decode(ids, skip_special_tokens=True)

    assert client.translation(TEXTS[0]).translation_text == expected != ""
    assert client.summarization(TEXTS[0]).summary_text == expected
    with pytest.raises(HfHubHTTPError, match="max_new_tokens cannot change"):
        client.summarization(TEXTS[0], generate_parameters={"max_new_tokens": 9})


@pytest.mark.parametrize("function", ["sigmoid", "softmax", "none"])
def test_function_to_apply(function, classifier, shallow):
    classify = transformers.pipeline("text-classification", str(shallow))
    expected = classify(TEXTS[0], function_to_apply=function, top_k=None)

    found = InferenceClient(classifier.url).text_classification(
        TEXTS[0], function_to_apply=function
    )

    assert_alike(found, expected, "label", "score")


def test_one_output_gets_a_sigmoid_and_a_document_may_be_empty(cross_encoder, serve):
    client = serve(cross_encoder).client
    expected = expit(CrossEncoder(str(cross_encoder)).predict([("good", "a film"), ("good", "")]))

    [predicted] = client.post("/predict", json={"inputs": ["good", "a film"]}).json()
    ranks = client.post("/invocations", json={"query": "good", "texts": ["a film", ""]}).json()

    assert predicted["score"] == pytest.approx(expected[0], abs=1e-5)
    by_index = {rank["index"]: rank["score"] for rank in ranks}
    assert [by_index[0], by_index[1]] == pytest.approx(expected, abs=1e-5)
    assert client.post("/rerank", json={"query": "", "texts": ["a", ""]}).status_code == 400


def test_a_text_is_cut_on_the_side_that_is_asked_for(vectors, embedder):
    reference = SentenceTransformer(str(embedder), processor_kwargs={"truncation_side": "left"})
    reference.max_seq_length = 32
    text = "good " * 30 + "bad " * 30

    left = InferenceClient(vectors.url).feature_extraction(text, truncation_direction="left")

    np.testing.assert_allclose(left, reference.encode([text]), atol=1e-5)
    assert np.abs(left - InferenceClient(vectors.url).feature_extraction(text)).max() > 1e-3


def test_tokenize_gives_offsets_in_bytes(vectors):
    [tokens] = vectors.client.post("/tokenize", json={"inputs": "é Good"}).json()

    found = [[token[name] for name in ("text", "special", "start", "stop")] for token in tokens]
    words = [["é", False, 0, 2], ["Good", False, 3, 7]]
    assert found == [["[CLS]", True, None, None], *words, ["[SEP]", True, None, None]]


def test_the_routes_that_describe_the_server(classifier, vectors):
    assert [classifier.client.get(route).status_code for route in ("/", "/ping")] == [200, 200]
    assert vectors.client.post("/embeddings", json={"input": "a"}).json()["object"] == "list"
    metadata = classifier.client.get("/v1/models/model/metadata").json()["metadata"]
    signature = metadata["signature_def"]["signature_def"]["serving_default"]
    assert signature["inputs"]["text"]["dtype"] == signature["outputs"]["label"]["dtype"]
    assert signature["outputs"].keys() >= {"label", "scores"}
