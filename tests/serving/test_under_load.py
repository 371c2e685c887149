"""Shared batches, limits, clients that leave, and the server's start and end."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

import httpx
import numpy as np
import pytest
import support
from prometheus_client.parser import text_string_to_metric_families
from support import in_full

import tfbert
from tfbert._inference.loaded_model import LoadedModel
from tfbert._inference.request import Request
from tfbert._server.batcher import as_texts
from tfbert._server.service import Limits, Service
from tfbert.serve import main

PREDICT = "/v1/models/model:predict"


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def measured(client, name, **labels):
    families = text_string_to_metric_families(client.get("/metrics").text)
    samples = [sample for family in families for sample in family.samples if sample.name == name]
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


class HeldModel:
    """Keeps a served model at its first batch until it is let go, and lists the batches' sizes."""

    def __init__(self, served, monkeypatch):
        self.batches = []
        self.go = threading.Event()
        predictor = served.service.model.predictor
        outputs = predictor.outputs

        def held(tokens):
            self.batches.append(len(tokens))
            self.go.wait(120)
            if 9 in tokens.lengths:
                raise RuntimeError("a secret text")
            return outputs(tokens)

        monkeypatch.setattr(predictor, "outputs", held)


def send(url, instances, bytes_unsent=0):
    """Return a connection on which a request has been sent."""
    body = json.dumps({"instances": instances}).encode()
    head = f"POST {PREDICT} HTTP/1.1\r\nHost: x\r\nContent-Length: {len(body)}\r\n\r\n"
    connection = socket.create_connection(("127.0.0.1", httpx.URL(url).port))
    connection.sendall(head.encode() + body[: len(body) - bytes_unsent])
    return connection


def test_waiting_requests_share_a_batch_and_one_that_fails_fails_alone(
    classifier, shallow, monkeypatch, capsys
):
    texts = [" ".join(support.WORDS[start : 2 * start + 1]) for start in range(8)]
    expected = tfbert.load(shallow, precision="float32", xla="off").predict(texts)
    model = HeldModel(classifier, monkeypatch)

    def ask(text):
        return classifier.client.post(PREDICT, json={"instances": [text]})

    with ThreadPoolExecutor(8) as pool:
        answers = [pool.submit(ask, texts[0])]
        wait_for(lambda: model.batches)
        answers += [pool.submit(ask, text) for text in texts[1:]]
        wait_for(lambda: len(classifier.service.batcher._waiting) == 7)
        model.go.set()

    assert model.batches[:2] == [1, 7]
    failed = answers.pop(6).result()  # it has 9 tokens
    assert failed.status_code == 500
    assert "secret" not in failed.text + capsys.readouterr().err
    for answer, record in zip(answers, expected[:6] + expected[7:], strict=True):
        [found] = answer.result().json()["predictions"]
        assert found["scores"] == pytest.approx(record["scores"], abs=1e-5)


def test_an_answer_does_not_depend_on_its_neighbours(vectors, embedder):
    rng = np.random.default_rng(0)
    texts = [text for text, _ in support.reviews(120)]
    expected = tfbert.load(embedder, precision="float32", xla="off").embed(texts)
    requests = [rng.choice(len(texts), size) for size in (70, *rng.integers(1, 9, 30))]

    def ask(rows):
        body = {"inputs": [texts[row] for row in rows], "normalize": False}
        return vectors.client.post("/embed", json=body).json()

    with ThreadPoolExecutor(12) as pool:
        for rows, found in zip(requests, pool.map(ask, requests), strict=True):
            np.testing.assert_allclose(found, expected[rows], atol=1e-5)


def test_limits_are_answered_at_once_and_a_client_that_leaves_costs_nothing(
    shallow, serve, monkeypatch
):
    served = serve(shallow, limits=Limits(body_bytes=1000, batch=70, queue=2))
    client = served.client
    model = HeldModel(served, monkeypatch)
    assert client.post(PREDICT, json={"instances": ["a" * 1000]}).status_code == 413
    assert client.post(PREDICT, content=iter([b" " * 600] * 2)).status_code == 413
    assert client.post(PREDICT, json={"instances": ["a"] * 71}).status_code == 413

    with send(served.url, ["a"] * 70):
        wait_for(lambda: model.batches)
        with send(served.url, ["good"]):
            wait_for(lambda: measured(client, "tfbert_queue_requests") == 2)
            refused = client.post(PREDICT, json={"instances": ["a"]})
    send(served.url, ["good"], bytes_unsent=3).close()
    wait_for(lambda: measured(client, "tfbert_requests_total", status="499") >= 2)
    model.go.set()
    wait_for(lambda: measured(client, "tfbert_queue_requests") == 0)

    assert (refused.status_code, refused.headers["Retry-After"]) == (429, "1")
    assert client.post(PREDICT, json={"instances": ["a", "b"]}).status_code == 200
    assert model.batches == [64, 2]


def test_a_small_request_passes_the_waiting_parts_of_a_large_one(shallow, serve, monkeypatch):
    served = serve(shallow, limits=Limits(body_bytes=100_000, batch=400, queue=4))
    model = HeldModel(served, monkeypatch)
    with send(served.url, ["a"] * 320) as large:
        wait_for(lambda: model.batches)
        with send(served.url, ["good"]):
            wait_for(lambda: len(served.service.batcher._waiting) == 9)
            model.go.set()
            assert large.recv(12) == b"HTTP/1.1 200"
    assert model.batches[:2] == [64, 33]


def test_a_long_context_lets_others_in_and_has_a_limit(checkpoint_of, serve, monkeypatch):
    limits = Limits(body_bytes=10**6, batch=500, queue=4)
    served = serve(checkpoint_of("bert", head="qa"), limits=limits)
    predictor = served.service.model.predictor
    monkeypatch.setattr(predictor, "_most_tokens", 128)
    outputs = predictor.outputs
    finished = []
    short = [["good ?", "a good film"]]

    def in_turn(tokens, *after_step):
        if after_step:
            wait_for(lambda: served.service.batcher._waiting)
        found = outputs(tokens, *after_step)
        finished.append("long" if after_step else "short")
        return found

    monkeypatch.setattr(predictor, "outputs", in_turn)
    with send(served.url, [["good ?", "a good film " * 100]]) as long:
        wait_for(lambda: served.service.batcher._turn)
        assert served.client.post(PREDICT, json={"instances": short}).status_code == 200
        assert long.recv(12) == b"HTTP/1.1 200"
    assert finished == ["short", "long"]

    most = served.client.get("/info").json()["max_input_length"]
    refused = served.client.post(PREDICT, json={"instances": [["good ?", "good " * (most + 1)]]})
    assert (most, refused.status_code) == (16_000, 413)


def test_a_long_query_is_cut_once_and_ranks_as_before(embedder, serve):
    served = serve(embedder, limits=Limits(body_bytes=10**6, batch=80, queue=4))
    query, texts = "a good film " * 10_000, ["a bad plot", "good"]
    assert len(served.service.with_each(query, texts, served.service.answerer)[0][0]) < 1000
    long, short = (
        served.client.post("/rerank", json={"query": each, "texts": texts}).json()
        for each in (query, query[:1200])
    )
    assert long == short


def test_many_values_are_refused_before_they_are_validated(shallow, serve, monkeypatch):
    client = serve(shallow, limits=Limits(body_bytes=10**6, batch=80, queue=4)).client
    monkeypatch.setattr("tfbert._server.tensorflow_serving._InstancesBody", None)
    for value, status in [(1, 400), ([], 400), ("a", 413)]:
        assert client.post(PREDICT, json={"instances": [value] * 100_000}).status_code == status


def test_stalled_uploads_take_no_place_in_the_queue(shallow, serve):
    served = serve(shallow, limits=Limits(body_bytes=1000, batch=70, queue=2))
    with send(served.url, ["a"], bytes_unsent=5), send(served.url, ["a"], bytes_unsent=5):
        wait_for(lambda: measured(served.client, "tfbert_queue_requests") == 2)
        assert served.client.post(PREDICT, json={"instances": ["a"]}).status_code == 200


@pytest.mark.parametrize(
    ("route", "body"),
    [
        (PREDICT, {"instances": [{"text": "a", "text_piar": "b"}]}),
        (PREDICT, {"inputs": {"text": ["a"], "text_piar": ["b"]}}),
        (PREDICT, {"instances": ["a"], "text_piar": ["b"]}),
        ("/v1/embeddings", {"input": "a", "text_piar": "b"}),
    ],
)
def test_an_unknown_field_is_named(vectors, route, body):
    answer = vectors.client.post(route, json=body)
    assert answer.status_code == 400
    assert "'text_piar' is unknown" in answer.text


def test_int8_is_compared_with_float32_before_the_server_is_ready(shallow, capsys):
    model = LoadedModel(shallow, {"max_length": 16, "precision": "int8", "xla": "off"})
    next(Service(model, "model", Limits(1000, 8, 2), Request()).warm_up())
    assert "against float32 on 8 texts" in capsys.readouterr().err


def test_a_key_guards_all_but_health_and_metrics(shallow, serve):
    client = serve(shallow, api_key="sesame", is_warm=False).client
    for header in ("", "Bearer", "Bearer wrong", "Basic sesame", "Bearer é".encode()):
        assert client.get("/info", headers={"Authorization": header}).status_code == 401
    right = {"Authorization": "Bearer sesame"}
    assert client.get("/info", headers=right).status_code == 200
    assert client.get("/metrics").status_code == 200
    assert client.get("/health").status_code == 503
    assert "warming up" in client.post(PREDICT, headers=right).json()["error"]


@pytest.mark.parametrize("precision", ["float32", in_full("auto")])
def test_no_text_waits_for_a_compilation_once_the_first_shape_is_warm(precision, shallow):
    model = tfbert.load(shallow, precision=precision, max_length=100)._model
    predictor = model.predictor
    rng = np.random.default_rng(0)
    texts = ["good " * int(words) for words in rng.geometric(0.05, 300)]
    tokens = model.preprocessor.tokens(as_texts(zip(texts)))
    expected = tfbert.load(
        shallow, precision=precision, max_length=100, xla="off"
    )._model.predictor.outputs(tokens)
    list(predictor.warm_up(model.max_length))
    assert len(predictor.compiled) == 1
    forward = predictor._forward

    for _ in chain([None], predictor.add_warm_shapes(model.max_length)):
        predictor._forward = None  # which a new program, or an uncompiled step, would call
        for count in (1, 2, 5, 300):
            found = predictor.outputs(tokens.take(np.arange(count)))
            np.testing.assert_allclose(found, expected[:count], atol=1e-3)
        predictor._forward = forward

    assert len(predictor.compiled) > 5


def test_the_command_starts_logs_no_text_and_finishes_its_work_on_sigterm(shallow):
    command = [sys.executable, "-m", "tfbert.serve", shallow, "--port", "0", "--name", "model"]
    command += ["--max-length", "16", "--xla", "off"]
    environment = {name: value for name, value in os.environ.items() if name != "TFBERT_API_KEY"}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as server:
        try:
            first = next(line for line in server.stderr if "Listening" in line)
            url = re.search(r"http://127\.0\.0\.1:\d+", first)[0]
            with httpx.Client(base_url=url, timeout=120, trust_env=False) as client:
                wait_for(lambda: client.get("/health").status_code == 200)
                with send(url, ["a secret film"], bytes_unsent=2) as connection:
                    wait_for(lambda: measured(client, "tfbert_queue_requests") == 1)
                    server.send_signal(signal.SIGTERM)
                    time.sleep(0.5)  # for it to stop listening
                    connection.sendall(b"]}")
                    answer = connection.makefile().read()
            log = server.stderr.read()
            assert server.wait() == 0
        finally:
            server.kill()

    assert answer.startswith("HTTP/1.1 200")
    assert '"predictions"' in answer
    assert "secret" not in log
    assert "no key" not in log


@pytest.mark.parametrize(("key", "warns"), [("", True), ("sesame", False)])
def test_an_open_server_without_a_key_warns(key, warns, shallow, monkeypatch, capsys):
    class OpenListener(socket.socket):
        """Claims every address, and is bound to none."""

        def getsockname(self):
            return "0.0.0.0", 8080

    monkeypatch.setattr("tfbert._server.run._listening", lambda *_: OpenListener())
    monkeypatch.setattr("tfbert._server.run._warm_up", lambda *_: None)
    monkeypatch.setattr("uvicorn.Server.run", lambda *_: None)
    monkeypatch.setenv("TFBERT_API_KEY", key)

    assert main([str(shallow), "--host", "0.0.0.0"]) == 0
    assert ("Set TFBERT_API_KEY" in capsys.readouterr().err) == warns


def test_a_port_in_use_is_named(shallow, capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert main([str(shallow), "--port", str(taken.getsockname()[1])]) != 0
    assert "Choose another --host or --port" in capsys.readouterr().err
