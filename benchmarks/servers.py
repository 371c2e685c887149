"""Start a server on a free port of the loopback address."""

import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from time import sleep

import httpx
import psutil

from benchmarks.timing import Stopwatch

ROUTE = "/v1/models/model:predict"


@contextmanager
def server(module: str, *arguments: str) -> Iterator[tuple[int, psutil.Process]]:
    """Run a module that takes --port, and yield that port and its process once it is ready."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", module, *arguments, "--port", str(port)]
    stopwatch = Stopwatch()
    with subprocess.Popen(command) as process:
        try:
            while process.poll() is None and not _is_ready(port):
                sleep(0.2)
            print(f"{module}: ready after {stopwatch.seconds:.0f} s", flush=True)
            yield port, psutil.Process(process.pid)
        finally:
            process.terminate()


def _is_ready(port: int) -> bool:
    try:
        return httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success
    except httpx.TransportError:
        return False
