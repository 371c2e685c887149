"""Time how long /health and a short request wait beside a costly one.

It serves the given classifier, then an embedder and a model that answers questions.
"""

import json
import socket
import sys
from argparse import ArgumentParser
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from time import sleep
from typing import Any

import httpx
import psutil

from benchmarks.servers import ROUTE, server
from benchmarks.timing import seconds_of

OTHER_MODELS = (
    "sentence-transformers/all-MiniLM-L6-v2",
    "distilbert/distilbert-base-cased-distilled-squad",
)
MOST_SECONDS = {"/health": 1, "a short request": 2}
SENTENCE = "The company said that its sales in Finland rose during the quarter. "


def main(parser: ArgumentParser, arguments: list[str]) -> None:
    parser.add_argument("model", help="a classifier's folder, such as a run's model/")
    options = parser.parse_args(arguments)
    for model in (options.model, *OTHER_MODELS):
        with server("tfbert.serve", model) as served:
            served.wait_until_warm()
            beside_costly_requests(served.port, served.process)


def text_of(size: int) -> str:
    return SENTENCE * (size // len(SENTENCE))


def post(url: str, route: str, body: Any) -> int:
    content = json.dumps(body, separators=(",", ":"))
    return httpx.post(url + route, content=content, timeout=600, trust_env=False).status_code


def stall(port: int) -> str:
    head = f"POST {ROUTE} HTTP/1.1\r\nHost: x\r\nContent-Length: 100\r\n\r\n{{"
    with ExitStack() as stack:
        for _ in range(256):
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", port)))
            connection.sendall(head.encode())
        sleep(3)
    return "closed"


def cases(url: str, port: int, task: str) -> dict[str, Callable[[], object]]:
    predict = partial(post, url, ROUTE)
    found: dict[str, Callable[[], object]] = {
        "300,000 numbers": partial(predict, {"instances": [1] * 300_000}),
        "256 stalled uploads": partial(stall, port),
    }
    if task == "qa":
        for size in (1_900_000, 400_000):
            body = {"instances": [["What rose?", text_of(size)]]}
            found[f"a context of {size:,} bytes"] = partial(predict, body)
        return found
    texts = [f"{number} {text_of(7000)}" for number in range(256)]
    found["256 texts of 7 KB"] = partial(predict, {"instances": texts})
    if task == "embedding":
        query = {"query": text_of(119_000), "texts": [text[:80] for text in texts]}
        found["a query of 119 KB"] = partial(post, url, "/rerank", query)
    return found


def beside_costly_requests(port: int, process: psutil.Process) -> None:
    url = f"http://127.0.0.1:{port}"
    with httpx.Client(base_url=url, timeout=600, trust_env=False) as client:
        task = client.get("/info").json()["task"]
        short = {"instances": [["What rose?", SENTENCE] if task == "qa" else SENTENCE]}
        probes = {
            "/health": lambda: client.get("/health").raise_for_status(),
            "a short request": lambda: client.post(ROUTE, json=short).raise_for_status(),
        }
        for title, case in cases(url, port, task).items():
            longest = dict.fromkeys(probes, 0.0)
            memory = 0
            with ThreadPoolExecutor(1) as pool:
                costly = pool.submit(case)
                while not (costly.done() and memory):
                    for name, probe in probes.items():
                        longest[name] = max(longest[name], seconds_of(probe))
                    memory = max(memory, process.memory_info().rss)
            waits = ", ".join(f"{name} {seconds:.2f} s" for name, seconds in longest.items())
            print(f"{task}, beside {title} ({costly.result()}): {waits}, {memory / 1e6:,.0f} MB")
            if any(longest[name] > most for name, most in MOST_SECONDS.items()):
                sys.exit("a request waited too long")
