"""A child process: make one side, then answer the parent's requests, a JSON line each."""

import json
import os
import sys
import traceback
from contextlib import suppress
from pathlib import Path
from pkgutil import resolve_name
from typing import TextIO

from pydantic import validate_call

from tfbert._base.errors import TfbertError, first_line
from tfbert._base.keras_hook import stop_watching
from tfbert.parity._baselines import BASELINES
from tfbert.parity._json import to_plain
from tfbert.parity._process import OnProgress
from tfbert.parity._spec import Spec

# By framework. Only one of these is imported, so that the process holds only that framework.
_CLASSES = {
    "tfbert": "ours:TfbertSide",
    "torch": "pytorch:TorchSide",
    "keras": "keras_stock:KerasSide",
    "onnxruntime": "onnx_runtime:OnnxRuntimeSide",
    "openvino": "open_vino:OpenVinoSide",
}


def main(name: str, spec_path: str) -> None:
    if name != "tfbert":
        stop_watching()  # a baseline gets none of tfbert's settings
    replies = _take_standard_output()
    with suppress(OSError):  # if memory runs out, the system should end this process
        Path("/proc/self/oom_score_adj").write_text("1000")

    def reply(**content: object) -> None:
        print(json.dumps(content), file=replies, flush=True)

    side = None
    for line in sys.stdin:
        method_name, arguments = json.loads(line)
        try:
            if side is None:  # made here, so that a failure to start is a reply too
                spec = Spec.read(Path(spec_path))
                side = _make_side(name, spec, lambda step: reply(progress=step))
            # validate_call turns the JSON arguments into the types that the method declares.
            method = validate_call(getattr(side, method_name))
            reply(result=to_plain(method(**arguments)))
        except TfbertError as error:
            traceback.print_exc()
            reply(error=str(error), is_user_error=True)
        except Exception as error:  # the parent shows any failure, with its reason
            traceback.print_exc()
            reply(error=f"{type(error).__name__}: {first_line(error)}", is_user_error=False)


def _take_standard_output() -> TextIO:
    """Return the pipe to the parent, and send whatever a library prints to the log instead."""
    pipe = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    return pipe


def _make_side(name: str, spec: Spec, on_progress: OnProgress) -> object:
    framework = BASELINES[name].framework if name in BASELINES else "tfbert"
    return resolve_name(f"{__package__}.{_CLASSES[framework]}")(name, spec, on_progress)


if __name__ == "__main__":
    main(*sys.argv[1:])
