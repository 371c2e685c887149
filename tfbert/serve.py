"""Serve a trained model over HTTP. TFBERT_API_KEY, if it is set, is the key that clients need."""

import os
import re
import sys
from collections.abc import Sequence
from importlib.util import find_spec

from tfbert._base.errors import TfbertError
from tfbert._base.sizes import parse_size
from tfbert._config import command_line
from tfbert._settings.rules import SIZE, text, whole

__all__ = ["main"]

_PACKAGES = ("starlette", "uvicorn", "prometheus_client")
_NAME = text("NAME").where(re.compile(r"[\w.-]+").fullmatch, "letters, digits, dots and dashes")


def main(arguments: Sequence[str] | None = None) -> int:
    return command_line.run(lambda: _serve(arguments))


def _parser() -> command_line.Parser:
    parser = command_line.Parser("serve", __doc__)
    parser.add_argument("model", metavar="MODEL", help=command_line.MODEL_HELP)
    for name, rule, default, purpose in (
        ("host", text("HOST"), "127.0.0.1", "the address to listen at"),
        ("port", whole(below=65536), 8080, "the port to listen at; 0 takes a free one"),
        ("name", _NAME, "model", "the model's name in TensorFlow Serving's routes"),
        ("max_body", SIZE, "2MB", "the largest request"),
        ("max_batch", whole(least=1), 2048, "the most texts in a request"),
        ("max_queue", whole(least=1), 256, "the most requests that may be waiting or at work"),
    ):
        parser.add_checked(name, rule, f"{purpose} (default: {default})")
        parser.set_defaults(**{name: default})
    parser.add_record_options()
    parser.add_loading_settings()
    return parser


def _serve(arguments: Sequence[str] | None) -> None:
    options = _parser().parse(arguments)
    if not all(map(find_spec, _PACKAGES)):
        raise TfbertError(
            'the server needs the serve extra. Run pip install ".[serve]" in tfbert\'s folder.'
        )

    from tfbert._inference.loaded_model import LoadedModel
    from tfbert._inference.request import Request
    from tfbert._server.run import run_server
    from tfbert._server.service import Limits, Service

    model = LoadedModel(options.model, command_line.loading(options))
    body_bytes = parse_size(options.max_body)
    assert body_bytes
    limits = Limits(body_bytes, options.max_batch, options.max_queue)
    request = Request(**command_line.given(options, command_line.RECORD_OPTIONS))
    service = Service(model, options.name, limits, request)
    run_server(service, options.host, options.port, os.environ.get("TFBERT_API_KEY") or None)


if __name__ == "__main__":
    sys.exit(main())
