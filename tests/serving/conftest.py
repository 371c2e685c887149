import socket
import threading
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import httpx
import pytest
import uvicorn

from tfbert._inference.loaded_model import LoadedModel
from tfbert._inference.request import Request
from tfbert._server.app import Application
from tfbert._server.service import Limits, Service

LIMITS = Limits(body_bytes=20_000, batch=80, queue=64)


class Served(NamedTuple):
    url: str
    client: httpx.Client
    service: Service


@contextmanager
def serving(
    folder, limits=LIMITS, api_key=None, is_warm=True, max_length=32, index=None, **settings
):
    settings |= {"max_length": max_length, "precision": "float32", "xla": "off"}
    request = settings.pop("request", Request())
    model = LoadedModel(folder, settings)
    service = Service(model, "model", limits, request, index)
    if is_warm:
        list(service.warm_up())
    application = Application(service, api_key).build()
    server = uvicorn.Server(uvicorn.Config(application, log_level="error", ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],))
        service.batcher.start()
        thread.start()
        try:
            with httpx.Client(base_url=url, timeout=120, trust_env=False) as client:
                yield Served(url, client, service)
        finally:
            server.should_exit = True
            thread.join()
            service.batcher.stop()


@pytest.fixture
def serve():
    """Return a function that serves a model from this process, until the test ends."""
    with ExitStack() as servers:
        yield lambda folder, **options: servers.enter_context(serving(folder, **options))


@pytest.fixture(scope="package")
def classifier(shallow):
    with serving(shallow) as served:
        yield served


@pytest.fixture(scope="package")
def vectors(embedder):
    with serving(embedder) as served:
        yield served
