"""A child process: make one contender, then answer the parent's requests, a JSON line each."""

import json
import os
import sys
import traceback
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from tfbert._base.errors import TfbertError, first_line
from tfbert.parity._spec import Spec


def main(name: str, spec_path: str) -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever a library prints goes to the log
    with suppress(OSError):  # if memory runs out, the system should pick this process
        Path("/proc/self/oom_score_adj").write_text("1000")
    module = {"tfbert": "ours", "torch": "pytorch", "keras": "keras_stock"}[name.split("-")[0]]
    contender = None

    def report(**reply: object) -> None:
        print(json.dumps(reply), file=replies, flush=True)

    for line in sys.stdin:
        method, arguments = json.loads(line)
        try:
            if contender is None:
                kind = import_module(f"{__package__}.{module}").Contender
                contender = kind(name, Spec.read(Path(spec_path)), lambda n: report(progress=n))
            report(result=getattr(contender, method)(**arguments))
        except Exception as error:  # the parent shows any failure, with its reason
            traceback.print_exc()
            if isinstance(error, TfbertError):
                report(error=str(error), is_mistake=True)
            else:
                report(error=f"{type(error).__name__}: {first_line(error)}", is_mistake=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
