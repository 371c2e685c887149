"""Race `tfbert serve` against transformers' pipeline behind the same Starlette and uvicorn.

Both serve one classifier in float32, on loopback, and take turns. The clients share the machine
with them. The soak checks every answer among good, bad and abandoned requests.
"""

import argparse
import asyncio
import json
import socket
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from time import perf_counter, sleep
from typing import Any

import httpx
import numpy as np
import psutil
from benchmark_neighbours import beside_costly_requests

ROUTE = "/v1/models/model:predict"
CLIENTS = 32
OTHER_MODELS = (
    "sentence-transformers/all-MiniLM-L6-v2",
    "distilbert/distilbert-base-cased-distilled-squad",
)
SECONDS_IN_A_TURN = 3
# The share of each kind of request in the soak.
KINDS = {"good": 0.85, "malformed": 0.05, "too many": 0.02, "abandoned": 0.05, "half sent": 0.03}


def read_texts() -> list[str]:
    lines = Path("data/financial_phrasebank/train.txt").read_text("latin-1").split("\n")
    return [line.rpartition("@")[0] for line in lines if "@" in line]


def serve_pipeline(model: str, port: int) -> None:
    """One thread runs the pipeline, which is not safe to share, on one request at a time."""
    from concurrent.futures import ThreadPoolExecutor

    import transformers
    import uvicorn
    from starlette.applications import Starlette
    from starlette.requests import Request
    from starlette.responses import JSONResponse
    from starlette.routing import Route

    classify = transformers.pipeline("text-classification", model, top_k=None, truncation=True)
    worker = ThreadPoolExecutor(1)

    async def predict(request: Request) -> JSONResponse:
        texts = (await request.json())["instances"]
        return JSONResponse(
            {"predictions": await asyncio.wrap_future(worker.submit(classify, texts))}
        )

    routes = [Route(ROUTE, predict, methods=["POST"]), Route("/health", lambda _: JSONResponse({}))]
    uvicorn.run(Starlette(routes=routes), port=port, access_log=False, log_level="error")


@contextmanager
def server(*command: str) -> Iterator[tuple[int, psutil.Process]]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    start = perf_counter()
    with subprocess.Popen([sys.executable, *command, "--port", str(port)]) as process:
        try:
            while process.poll() is None and not is_ready(port):
                sleep(0.2)
            print(f"{command[1]}: ready after {perf_counter() - start:.0f} s", flush=True)
            yield port, psutil.Process(process.pid)
        finally:
            process.terminate()


def is_ready(port: int) -> bool:
    try:
        return httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success
    except httpx.TransportError:
        return False


class Client:
    """A general HTTP client would take as much of the cores as the server."""

    async def connect(self, port: int) -> "Client":
        self._reader, self.writer = await asyncio.open_connection("127.0.0.1", port)
        return self

    def send(self, instances: Any, bytes_unsent: int = 0) -> None:
        body = json.dumps({"instances": instances}).encode()
        head = f"POST {ROUTE} HTTP/1.1\r\nHost: x\r\nContent-Length: {len(body)}\r\n\r\n"
        self.writer.write(head.encode() + body[: len(body) - bytes_unsent])

    async def ask(self, instances: Any) -> tuple[int, Any]:
        self.send(instances)
        head = (await self._reader.readuntil(b"\r\n\r\n")).decode()
        length = int(head.partition("content-length:")[2].split()[0])
        return int(head.split()[1]), json.loads(await self._reader.readexactly(length))


async def turn(port: int, texts: list[str], clients: int) -> tuple[float, float]:
    """Return the median seconds for a request, and the requests a second."""
    numbers = count()
    waits = []
    start = perf_counter()

    async def keep_asking() -> None:
        client = await Client().connect(port)
        while perf_counter() - start < SECONDS_IN_A_TURN:
            asked = perf_counter()
            status, _ = await client.ask([texts[next(numbers) % len(texts)]])
            assert status == 200
            waits.append(perf_counter() - asked)
        client.writer.close()

    await asyncio.gather(*(keep_asking() for _ in range(clients)))
    return float(np.median(waits)), len(waits) / (perf_counter() - start)


def report(title: str, ours: np.ndarray, theirs: np.ndarray, unit: str) -> None:
    ratios = theirs / ours if unit == "ms" else ours / theirs
    print(
        f"{title}: {np.median(ours):.1f} against {np.median(theirs):.1f} {unit}, "
        f"{np.median(ratios):.2f}x ({ratios.min():.2f} to {ratios.max():.2f})",
        flush=True,
    )


def race_servers(model: str, our_port: int, rounds: int) -> None:
    texts = read_texts()
    with server(__file__, model, "--as-pipeline") as (their_port, _):
        for clients in (1, CLIENTS):
            ports = (our_port, their_port)
            turns = [
                [asyncio.run(turn(p, texts, clients)) for p in ports] for _ in range(rounds + 1)
            ]
            (our_waits, their_waits), rates = np.transpose(turns[1:])  # one round warms up
            report(f"{clients} at once, latency", our_waits * 1e3, their_waits * 1e3, "ms")
            report(f"{clients} at once, throughput", *rates, "requests/s")


def race_in_python(model: str, rounds: int) -> None:
    import transformers

    import tfbert

    texts = [text for text in read_texts() if len(text.split()) <= 12][:100]
    theirs = transformers.pipeline("text-classification", model, top_k=None)
    ours = tfbert.load(model, precision="float32").predict

    def median_ms(predict: Callable[[list[str]], object]) -> float:
        marks = [perf_counter()]
        for text in texts:
            predict([text])
            marks.append(perf_counter())
        return float(np.median(np.diff(marks))) * 1e3

    turns = [(median_ms(ours), median_ms(theirs)) for _ in range(rounds + 1)]
    report("Model.predict on one short text", *np.transpose(turns[1:]), "ms")


async def soak(model: str, port: int, process: psutil.Process, requests: int) -> None:
    import transformers

    texts = read_texts()[:1000]
    classify = transformers.pipeline("text-classification", model, top_k=None, truncation=True)
    expected = [{each["label"]: each["score"] for each in row} for row in classify(texts)]
    rng = np.random.default_rng(0)
    kinds = enumerate(rng.choice(list(KINDS), requests, p=list(KINDS.values())).tolist())
    outcomes: Counter[str] = Counter()
    errors = [0.0]

    async def is_right(client: Client, kind: str, rows: list[int]) -> bool:
        instances = [texts[row] for row in rows]
        if kind == "malformed":
            return (await client.ask([*instances, 7]))[0] == 400
        if kind == "too many":
            return (await client.ask(["a"] * 257))[0] == 413
        status, body = await client.ask(instances)
        if status != 200 or len(body["predictions"]) != len(rows):
            return False
        error = max(
            abs(score - expected[row][label])
            for row, record in zip(rows, body["predictions"], strict=True)
            for label, score in record["scores"].items()
        )
        errors.append(error)
        return error < 1e-4

    async def keep_asking() -> None:
        client = await Client().connect(port)
        for number, kind in kinds:
            if (number + 1) % (requests // 10) == 0:
                print(f"{number + 1:,}: {process.memory_info().rss / 1e6:,.0f} MB", flush=True)
            rows = rng.integers(len(texts), size=rng.geometric(0.8)).tolist()
            if kind in ("abandoned", "half sent"):
                client.send([texts[row] for row in rows], 5 if kind == "half sent" else 0)
                await asyncio.sleep(rng.uniform(0, 0.05))
                client.writer.close()
                client = await Client().connect(port)
                outcomes[kind] += 1
            else:
                right = await asyncio.wait_for(is_right(client, kind, rows), timeout=60)
                outcomes[kind if right else "WRONG"] += 1
        client.writer.close()

    await asyncio.gather(*(keep_asking() for _ in range(CLIENTS)))
    print(f"{dict(outcomes)}; scores differ from PyTorch's by at most {max(errors):.1e}")
    if outcomes["WRONG"]:
        sys.exit("some answers were wrong")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a classifier's folder, such as a run's model/")
    parts = ["python", "servers", "soak", "neighbours"]
    parser.add_argument("--parts", nargs="+", default=parts, choices=parts)
    parser.add_argument("--rounds", type=int, default=6)
    parser.add_argument("--requests", type=int, default=50_000, help="in the soak")
    parser.add_argument("--as-pipeline", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--port", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    model = options.model
    if options.as_pipeline:
        serve_pipeline(model, options.port)
        return
    if "python" in options.parts:
        race_in_python(model, options.rounds)
    if {"servers", "soak"} & set(options.parts):
        with server("-m", "tfbert.serve", model, "--precision", "float32") as (port, process):
            if "servers" in options.parts:
                race_servers(model, port, options.rounds)
            if "soak" in options.parts:
                asyncio.run(soak(model, port, process, options.requests))
    if {"soak", "neighbours"} & set(options.parts):
        for each in (model, *OTHER_MODELS):
            with server("-m", "tfbert.serve", each) as (port, process):
                beside_costly_requests(port, process)


if __name__ == "__main__":
    main()
