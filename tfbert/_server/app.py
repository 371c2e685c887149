"""The web application: the key, the limits, and clients that leave. It logs no texts."""

import asyncio
import hmac
from collections.abc import Awaitable, Callable
from time import perf_counter

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import ValidationError
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from tfbert._base.console import warn
from tfbert._base.errors import TfbertError
from tfbert._server import (
    embeddings_inference,
    hosted_inference,
    index_search,
    openai_embeddings,
    tensorflow_serving,
)
from tfbert._server.endpoint import Endpoint, HttpRequest, Protocol
from tfbert._server.service import Refusal, Reply, Service
from tfbert._server.validation import explained, require_few_values

_PROTOCOLS = (
    tensorflow_serving.PROTOCOL,
    embeddings_inference.PROTOCOL,
    hosted_inference.PROTOCOL,
    openai_embeddings.PROTOCOL,
    index_search.PROTOCOL,
)
_HEALTH_ROUTES = ("/health", "/", "/ping")  # the last is SageMaker's
_SECONDS_FOR_A_BODY = 30
_BYTES_ALWAYS_TAKEN = 1 << 16  # of a body, however many others are arriving
_CLIENT_LEFT = 499  # nginx's status, which only the metrics see
_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "5"},
}


class Application:
    def __init__(self, service: Service, api_key: str | None) -> None:
        self._service = service
        self._api_key = api_key
        self._accepted = 0  # requests that are waiting or at work
        self._arriving: dict[int, int] = {}  # the bytes so far of each request that is being sent
        service.metrics.queue.set_function(lambda: self._accepted + len(self._arriving))

    def build(self) -> Starlette:
        routes = [Route(route, self._health) for route in _HEALTH_ROUTES]
        routes.append(Route("/metrics", self._metrics))
        for protocol in _PROTOCOLS:
            for endpoint in protocol.endpoints:
                handler = self._handler(protocol, endpoint)
                routes.append(Route(endpoint.route, handler, methods=[endpoint.method]))
        return Starlette(routes=routes, exception_handlers={HTTPException: _no_such_route})

    async def _health(self, request: Request) -> Response:
        if self._service.is_ready:
            return JSONResponse({"status": "ready", "warm": self._service.is_warm})
        return JSONResponse({"status": "warming up"}, 503)

    async def _metrics(self, request: Request) -> Response:
        text = generate_latest(self._service.metrics.registry)
        return Response(text, media_type=CONTENT_TYPE_LATEST)

    def _handler(
        self, protocol: Protocol, endpoint: Endpoint
    ) -> Callable[[Request], Awaitable[Response]]:
        metrics = self._service.metrics

        async def handle(request: Request) -> Response:
            start = perf_counter()
            try:
                body, truncated = await self._answer(endpoint, request)
                headers = {"X-Truncated": str(truncated)} if truncated else None
                response = JSONResponse(body, headers=headers)
            except Exception as error:
                status, message = _explained(error, protocol)
                body = protocol.error_body(status, message)
                response = JSONResponse(body, status, _HEADERS.get(status))
            metrics.requests.labels(endpoint.route, response.status_code).inc()
            metrics.seconds.labels(endpoint.route).observe(perf_counter() - start)
            return response

        return handle

    async def _answer(self, endpoint: Endpoint, request: Request) -> Reply:
        service = self._service
        self._require_key(request)
        if endpoint.method == "GET":
            return await endpoint.answer(service, HttpRequest(b"", request.path_params))
        if not service.is_ready:
            raise Refusal(503, "the model is warming up. Wait until /health answers 200.")
        body = await self._body(request)  # a stalled upload must hold no place in the queue
        if self._accepted >= service.limits.queue:
            raise Refusal(429, f"{service.limits.queue:,} requests are waiting. Try again shortly.")
        require_few_values(body, service.limits.batch)
        self._accepted += 1
        try:
            call = HttpRequest(body, request.path_params)
            return await _unless_left(request, endpoint.answer(service, call))
        finally:
            self._accepted -= 1

    def _require_key(self, request: Request) -> None:
        if self._api_key is None:
            return
        scheme, _, key = request.headers.get("authorization", "").partition(" ")
        is_right = hmac.compare_digest(key.encode("latin-1"), self._api_key.encode())
        if scheme.lower() != "bearer" or not is_right:
            raise Refusal(401, "the API key is missing or wrong. Send Authorization: Bearer KEY.")

    async def _body(self, request: Request) -> bytes:
        limit = self._service.limits.body_bytes
        too_large = f"the request has over {limit:,} bytes. Send fewer or shorter texts."
        if int(request.headers.get("content-length", 0)) > limit:
            raise Refusal(413, too_large)
        body = bytearray()
        self._arriving[id(request)] = 0
        try:
            async with asyncio.timeout(_SECONDS_FOR_A_BODY):
                async for chunk in request.stream():
                    body += chunk
                    if len(body) > limit:
                        raise Refusal(413, too_large)
                    self._arriving[id(request)] = len(body)
                    if len(body) > _BYTES_ALWAYS_TAKEN:
                        self._require_room_for_uploads()
        except TimeoutError:
            raise Refusal(408, f"the request took over {_SECONDS_FOR_A_BODY} s to send.") from None
        finally:
            del self._arriving[id(request)]
        return bytes(body)

    def _require_room_for_uploads(self) -> None:
        limits = self._service.limits
        if sum(self._arriving.values()) > limits.queue * limits.body_bytes:
            raise Refusal(429, "many large requests are arriving. Try again shortly.")


async def _unless_left(request: Request, answering: Awaitable[Reply]) -> Reply:
    """Once the body is read, all that can still arrive is the news that the client has left."""
    answer = asyncio.ensure_future(answering)
    leaving = asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait((answer, leaving), return_when=asyncio.FIRST_COMPLETED)
        if not answer.done():
            raise ClientDisconnect
        return answer.result()
    finally:
        answer.cancel()
        leaving.cancel()


def _explained(error: Exception, protocol: Protocol) -> tuple[int, str]:
    if isinstance(error, Refusal):
        return error.status, str(error)
    if isinstance(error, TfbertError):
        return protocol.invalid_status, str(error)
    if isinstance(error, ClientDisconnect):
        return _CLIENT_LEFT, "the client has left."
    if isinstance(error, ValidationError):
        return explained(error, protocol.invalid_status)
    warn(f"a request failed with {type(error).__name__}.")  # its message might quote a text
    return 500, f"the server failed on this request, with {type(error).__name__}."


async def _no_such_route(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    return JSONResponse({"error": error.detail}, error.status_code, error.headers)
