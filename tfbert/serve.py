"""Serve a trained model over HTTP. TFBERT_API_KEY, if it is set, is the key that clients need."""

import os
import re
import sys
from collections.abc import Sequence
from importlib.util import find_spec

from tfbert._base.errors import TfbertError
from tfbert._base.sizes import parse_size
from tfbert._config import command_line
from tfbert._config.rules import Rule

__all__ = ["main"]

_PACKAGES = ("starlette", "uvicorn", "prometheus_client")
_COUNT = Rule("", "whole", least=1)


def main(arguments: Sequence[str] | None = None) -> int:
    return command_line.run(lambda: _serve(arguments))


def _parser() -> command_line.Parser:
    parser = command_line.Parser("serve", __doc__)
    parser.add_argument("model", metavar="MODEL", help=command_line.MODEL_HELP)
    for flag, default, metavar, purpose in (
        ("--host", "127.0.0.1", "HOST", "the address to listen at"),
        ("--port", 8080, "N", "the port to listen at; 0 takes a free one"),
        ("--name", "model", "NAME", "the model's name in TensorFlow Serving's routes"),
        ("--max-body", "2MB", "SIZE", "the largest request"),
        ("--max-batch", 256, "N", "the most texts in a request"),
        ("--max-queue", 256, "N", "the most requests that may be waiting or at work"),
    ):
        help_text = f"{purpose} (default: {default})"
        parser.add_argument(flag, default=default, metavar=metavar, help=help_text)
    parser.add_threshold()
    parser.add_settings(command_line.LOADING, **command_line.AS_IN_TRAINING)
    parser.add_prediction_precision()
    return parser


def _serve(arguments: Sequence[str] | None) -> None:
    options = _parser().parse(arguments)
    port = Rule("", "whole", below=65536).check("port", options.port)
    body_bytes = parse_size(Rule("", "size").check("max_body", options.max_body))
    batch = _COUNT.check("max_batch", options.max_batch)
    queue = _COUNT.check("max_queue", options.max_queue)
    if not re.fullmatch(r"[\w.-]+", options.name):
        raise TfbertError("--name stands in a URL. Give letters, digits, dots and dashes.")
    if not all(map(find_spec, _PACKAGES)):
        raise TfbertError(
            'the server needs the serve extra. Run pip install ".[serve]" in tfbert\'s folder.'
        )

    from tfbert._inference.flags import model_from_flags
    from tfbert._server.run import run_server
    from tfbert._server.service import Limits, Service
    from tfbert._tasks.decisions import with_thresholds

    model = model_from_flags(options)
    if options.threshold:
        model.take_thresholds(with_thresholds(model.task, options.threshold))
    assert body_bytes
    service = Service(model, options.name, Limits(body_bytes, batch, queue))
    run_server(service, options.host, port, os.environ.get("TFBERT_API_KEY") or None)


if __name__ == "__main__":
    sys.exit(main())
