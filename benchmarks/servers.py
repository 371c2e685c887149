"""Start a server on a free port of the loopback address."""

import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from time import sleep
from typing import NamedTuple

import httpx
import psutil

from benchmarks.timing import Stopwatch

ROUTE = "/v1/models/model:predict"
_CLIENT = httpx.Client(trust_env=False, timeout=60)


class Server(NamedTuple):
    port: int
    process: psutil.Process
    seconds_to_first_answer: float

    def wait_until_warm(self) -> None:
        while not _request("GET", self.port, "/health").json().get("warm", True):
            sleep(0.5)


@contextmanager
def server(module: str, *arguments: str, **environment: str) -> Iterator[Server]:
    """Run a module that takes --port, until it has answered a request or refused it."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", module, *arguments, "--port", str(port)]
    stopwatch = Stopwatch()
    with subprocess.Popen(command, env=os.environ | environment) as process:
        try:
            while process.poll() is None and not _answers(port):
                sleep(0.1)
            yield Server(port, psutil.Process(process.pid), stopwatch.seconds)
        finally:
            process.terminate()


def _request(method: str, port: int, route: str, body: object = None) -> httpx.Response:
    return _CLIENT.request(method, f"http://127.0.0.1:{port}{route}", json=body)


def _answers(port: int) -> bool:
    try:
        return _request("POST", port, ROUTE, {"instances": ["a fine film"]}).status_code != 503
    except httpx.TransportError:
        return False
