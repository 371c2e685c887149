"""Serve a trained model over HTTP. TFBERT_API_KEY, if it is set, is the key that clients need."""

import os
import re
import sys
from collections.abc import Sequence

from tfbert._base.errors import TfbertError
from tfbert._base.extras import require_extra
from tfbert._base.files import user_path
from tfbert._base.imports import will_need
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
    parser.add_argument("model", metavar="MODEL", help=f"{command_line.MODEL_HELP}; or an index")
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
    parser.add_reranking()
    parser.add_moved_model()
    parser.add_loading_settings()
    return parser


def _serve(arguments: Sequence[str] | None) -> None:
    options = _parser().parse(arguments)
    for package in _PACKAGES:
        require_extra("serve", package, "the server")

    from tfbert._inference.loaded_model import LoadedModel
    from tfbert._inference.request import Request
    from tfbert._search.reranker import Reranker
    from tfbert._search.searcher import Searcher
    from tfbert._search.store import is_index
    from tfbert._server.run import run_server
    from tfbert._server.service import Limits, ServedIndex, Service

    will_need("tfbert._engine")
    settings = command_line.loading(options)
    index = None
    if is_index(options.model):
        searcher = Searcher(user_path(options.model), options.moved, settings)
        model = searcher.retriever.model
        reranker = Reranker.open(options.rerank, options.candidates, model.runtime_settings)
        index = ServedIndex(searcher, reranker)
    elif options.rerank or options.candidates or options.moved:
        raise TfbertError("--rerank, --candidates and --model are for an index. Remove them.")
    else:
        model = LoadedModel(options.model, settings)
    body_bytes = parse_size(options.max_body)
    assert body_bytes
    limits = Limits(body_bytes, options.max_batch, options.max_queue)
    request = Request(**command_line.given(options, command_line.RECORD_OPTIONS))
    service = Service(model, options.name, limits, request, index)
    run_server(service, options.host, options.port, os.environ.get("TFBERT_API_KEY") or None)


if __name__ == "__main__":
    sys.exit(main())
