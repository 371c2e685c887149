"""The server's life: it listens at once, warms up, and on SIGTERM finishes what it has accepted."""

import ipaddress
import signal
import socket
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import uvicorn

from tfbert._base.console import say, stage, warn
from tfbert._base.errors import TfbertError
from tfbert._server.app import Application
from tfbert._server.service import Service

_BACKLOG = 2048
_IDLE_SECONDS = 75  # longer than a balancer's usual 60, so that it closes a connection first


def run_server(service: Service, host: str, port: int, api_key: str | None) -> None:
    config = uvicorn.Config(
        Application(service, api_key).build(),
        access_log=False,
        log_level="error",
        lifespan="off",
        ws="none",
        timeout_keep_alive=_IDLE_SECONDS,
    )
    server = uvicorn.Server(config)
    with _listening(host, port) as listener, ThreadPoolExecutor(1) as pool:
        address, port = listener.getsockname()[:2]
        url = f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
        _announce(service, url)
        if api_key is None and not ipaddress.ip_address(address).is_loopback:
            warn(
                f"the server is open at {address} with no key, so whoever can reach it can use it. "
                "Set TFBERT_API_KEY."
            )

        def stop(*_: object) -> None:
            server.should_exit = True

        # uvicorn raises a signal again once it has finished, which would end this process early.
        before = signal.signal(signal.SIGTERM, stop)
        warming = pool.submit(_warm_up, service, server, url)
        service.batcher.start()
        try:
            server.run([listener])
        finally:
            stop()
            service.batcher.stop()
            signal.signal(signal.SIGTERM, before)
        warming.result()
    say("Stopped", "every accepted request was answered")


def _listening(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except (OSError, TypeError) as error:
        reason = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise TfbertError(
            f"cannot listen at {host}, port {port}: {reason}. Choose another --host or --port."
        ) from None
    # Otherwise an answer's body waits 40 ms for the client to acknowledge its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _announce(service: Service, url: str) -> None:
    limits = service.limits
    say("Listening", f"at {url}; /health answers 503 until the model is ready")
    say(
        "Limits",
        f"{limits.body_bytes:,} bytes and {limits.batch:,} texts in a request; {limits.queue:,} "
        f"requests at once; {service.model.max_length} tokens in a text",
    )


def _warm_up(service: Service, server: uvicorn.Server, url: str) -> None:
    try:
        with stage("Warming", "a shape that holds any text"):
            if not _finishes(service.warm_up(), server):
                return
        say("Ready", f"{url}/v1/models/{service.name}:predict")
        if _finishes(service.add_warm_shapes(), server):
            say("Warm", "every shape is compiled")
    except BaseException:
        server.should_exit = True
        raise


def _finishes(work: Iterator[None], server: uvicorn.Server) -> bool:
    """Do `work`, unless the server is told to stop between two of its parts."""
    return not any(server.should_exit for _ in work)
