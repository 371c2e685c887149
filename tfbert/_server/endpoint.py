"""What a protocol's file declares."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict

from tfbert._server.service import Reply, Service


class Body(BaseModel):
    """A request's JSON. A number is never taken for a text."""

    model_config = ConfigDict(strict=True, extra="forbid")


class OpenBody(Body):
    """For a protocol whose own server ignores unknown fields, which its clients rely on."""

    model_config = ConfigDict(extra="ignore")


class HttpRequest(NamedTuple):
    body: bytes
    path: dict[str, str]  # the route's parameters


class Endpoint(NamedTuple):
    method: str
    route: str
    answer: Callable[[Service, HttpRequest], Awaitable[Reply]]


@dataclass(frozen=True)
class Protocol:
    endpoints: tuple[Endpoint, ...]
    invalid_status: int  # for a request that is JSON, but not what the route or the model takes
    error_body: Callable[[int, str], Any]  # from a status and a message
