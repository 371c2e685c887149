"""OpenAI's embeddings."""

import base64
from typing import Any, Literal

import numpy as np

from tfbert._base.errors import TfbertError
from tfbert._inference.request import Request
from tfbert._server.endpoint import Body, Endpoint, HttpRequest, Protocol
from tfbert._server.service import Reply, Service
from tfbert._server.validation import SEND_TEXTS

_ERROR_TYPES = {429: "rate_limit_error", 500: "server_error", 503: "server_error"}


class _EmbeddingsBody(Body):
    input: str | list[str] | list[int] | list[list[int]]
    encoding_format: Literal["float", "base64"] | None = None
    dimensions: int | None = None
    model: str | None = None
    user: str | None = None


async def _embeddings(service: Service, call: HttpRequest) -> Reply:
    request = _EmbeddingsBody.model_validate_json(call.body)
    texts: list[Any] = [request.input] if isinstance(request.input, str) else request.input
    if not all(isinstance(text, str) for text in texts):
        raise TfbertError(
            f"input holds token ids, which are those of OpenAI's models. {SEND_TEXTS}"
        )
    found = await service.embeddings(texts, Request(), request.dimensions, normalize=True)
    encode = _as_base64 if request.encoding_format == "base64" else _as_numbers
    body = {
        "object": "list",
        "data": [
            {"object": "embedding", "index": index, "embedding": encode(vector)}
            for index, vector in enumerate(found.values)
        ],
        "model": service.name,
        "usage": {"prompt_tokens": found.tokens, "total_tokens": found.tokens},
    }
    return Reply(body, found.truncated)


async def _models(service: Service, call: HttpRequest) -> Reply:
    model = {"id": service.name, "object": "model", "created": 0, "owned_by": "tfbert"}
    return Reply({"object": "list", "data": [model]})


def _as_numbers(vector: np.ndarray) -> object:
    return vector.tolist()


def _as_base64(vector: np.ndarray) -> object:
    return base64.b64encode(vector.astype("<f4").tobytes()).decode()


def _error_body(status: int, message: str) -> dict[str, Any]:
    kind = _ERROR_TYPES.get(status, "invalid_request_error")
    return {"error": {"message": message, "type": kind, "param": None, "code": None}}


PROTOCOL = Protocol(
    endpoints=(
        Endpoint("POST", "/v1/embeddings", _embeddings),
        Endpoint("POST", "/embeddings", _embeddings),
        Endpoint("GET", "/v1/models", _models),
    ),
    invalid_status=400,
    error_body=_error_body,
)
