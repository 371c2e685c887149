"""Time `tfbert serve` against transformers' pipeline behind the same Starlette and uvicorn.

Both serve one classifier on loopback, and take turns. The clients share the machine with them.
tfbert has its default precision. The pipeline has its own, and bfloat16 too where the processor
does. The soak, in float32, checks every answer among good, bad and abandoned requests.
"""

import asyncio
import json
import sys
import tempfile
from argparse import ArgumentParser
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import transformers

import tfbert
from benchmarks.servers import ROUTE, server
from benchmarks.speedups import record_times
from benchmarks.timing import Stopwatch, describe_ratio, interleaved, seconds_of_each
from tfbert._base.hardware import cpu_has_bfloat16

PIPELINE = "benchmarks.pipeline_server"
CLIENTS = 32
SECONDS_IN_A_TURN = 3
# The share of each kind of request in the soak.
KINDS = {"good": 0.85, "malformed": 0.05, "too many": 0.02, "abandoned": 0.05, "half sent": 0.03}


def read_texts() -> list[str]:
    lines = Path("data/financial_phrasebank/train.txt").read_text("latin-1").split("\n")
    return [line.rpartition("@")[0] for line in lines if "@" in line]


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


async def put_under_load(port: int, texts: list[str], clients: int) -> float:
    """Return the turn's seconds over the number of its requests."""
    numbers = count()
    turn = Stopwatch()

    async def keep_asking() -> None:
        client = await Client().connect(port)
        while turn.seconds < SECONDS_IN_A_TURN:
            status, _ = await client.ask([texts[next(numbers) % len(texts)]])
            assert status == 200
        client.writer.close()

    await asyncio.gather(*(keep_asking() for _ in range(clients)))
    return turn.seconds / next(numbers)


def report_latency(title: str, ours: list[float], theirs: list[float]) -> None:
    medians = f"{1000 * np.median(ours):.1f} against {1000 * np.median(theirs):.1f} ms"
    print(f"{title}: {medians}, {describe_ratio(theirs, ours)}", flush=True)


def compare_servers(model: str, rounds: int) -> None:
    texts = read_texts()
    dtypes = ["float32", "bfloat16"] if cpu_has_bfloat16() else ["float32"]
    with ExitStack() as stack:
        ours = stack.enter_context(server("tfbert.serve", model))
        ours.wait_until_warm()
        ports = {"ours": ours.port}
        for dtype in dtypes:
            ports[dtype] = stack.enter_context(server(PIPELINE, model, "--dtype", dtype)).port
        for clients, work in ((1, "One client"), (CLIENTS, f"{CLIENTS} clients")):
            turns = {
                side: lambda _, port=port, clients=clients: asyncio.run(
                    put_under_load(port, texts, clients)
                )
                for side, port in ports.items()
            }
            each = interleaved(turns, rounds, warm_up_rounds=1)
            for dtype in dtypes:
                report_latency(
                    f"{work}, time for each request, against {dtype}", each["ours"], each[dtype]
                )
                record_times("Serving", work, f"the pipeline in {dtype}", each[dtype], each["ours"])


def compare_starts(model: str, rounds: int) -> None:
    def first_answer(module: str, cache: Path) -> float:
        with server(module, model, TFBERT_CACHE=str(cache)) as started:
            return started.seconds_to_first_answer

    with tempfile.TemporaryDirectory() as caches:
        turns = {
            name: lambda number, module=module: first_answer(module, Path(caches, str(number)))
            for name, module in (
                ("first", "tfbert.serve"),
                ("theirs", PIPELINE),
                ("again", "tfbert.serve"),
            )
        }
        seconds = interleaved(turns, rounds)
    for name, work in (
        ("first", "Until the first answer"),
        ("again", "Until the first answer, again"),
    ):
        times = f"{np.median(seconds[name]):.1f} s against {np.median(seconds['theirs']):.1f} s"
        print(f"{work}: {times}, {describe_ratio(seconds[name], seconds['theirs'])} its time")
        record_times("Serving", work, "the pipeline", seconds["theirs"], seconds[name])


def compare_in_python(model: str, rounds: int) -> None:
    short_texts = [text for text in read_texts() if len(text.split()) <= 12]
    calls = [[text] for text in short_texts[:100]]
    theirs = transformers.pipeline("text-classification", model, top_k=None)
    ours = tfbert.load(model).predict

    def median_seconds(predict: Callable[[list[str]], object]) -> float:
        return float(np.median(seconds_of_each(predict, calls)))

    turns = {"ours": lambda _: median_seconds(ours), "theirs": lambda _: median_seconds(theirs)}
    waits = interleaved(turns, rounds, warm_up_rounds=1)
    report_latency("Model.predict on one short text", **waits)


async def soak(model: str, port: int, process: psutil.Process, requests: int) -> None:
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
            return (await client.ask(["a"] * 2049))[0] == 413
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


def main(parser: ArgumentParser, arguments: list[str]) -> None:
    parser.add_argument("model", help="a classifier's folder, such as a run's model/")
    works = ["python", "start", "servers", "soak"]
    parser.add_argument("--only", nargs="+", choices=works, default=works)
    parser.add_argument("--rounds", type=int, default=6)
    parser.add_argument("--requests", type=int, default=50_000, help="in the soak")
    options = parser.parse_args(arguments)
    model = options.model
    if "python" in options.only:
        compare_in_python(model, options.rounds)
    if "start" in options.only:
        compare_starts(model, options.rounds)
    if "servers" in options.only:
        compare_servers(model, options.rounds)
    if "soak" in options.only:
        with server("tfbert.serve", model, "--precision", "float32") as served:
            served.wait_until_warm()
            asyncio.run(soak(model, served.port, served.process, options.requests))
