"""One trial, in a process of its own. As a script, it is that process."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from tfbert._config import command_line
from tfbert._training.run_folder import RunFolder

_SECONDS_BETWEEN_LOOKS = 0.1


def run_trial(
    settings: dict[str, Any], folder: RunFolder, should_stop: Callable[[], bool]
) -> str | None:
    """Train, or go on. Returns why it failed, if it did. A stopped trial saves a checkpoint."""
    while folder.is_being_written and not should_stop():  # by the trial of a killed sweep
        time.sleep(_SECONDS_BETWEEN_LOOKS)
    log, is_stopped = folder.path.with_suffix(".log"), False
    with log.open("ab") as file:
        start = file.tell()
        with subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=file,
            stderr=file,
            env=os.environ | {"TF_CONFIG": "", "PYTHONPATH": os.pathsep.join(sys.path)},
        ) as child:
            assert child.stdin
            child.stdin.write(json.dumps(settings | {"out": str(folder.path)}).encode() + b"\n")
            child.stdin.flush()
            while child.poll() is None:
                if not is_stopped and (is_stopped := should_stop()):
                    child.terminate()
                time.sleep(_SECONDS_BETWEEN_LOOKS)
    if is_stopped or folder.metrics.exists():
        return None
    if child.returncode < 0:
        return f"its process was killed by {signal.Signals(-child.returncode).name}."
    lines = log.read_bytes()[start:].decode(errors="replace").strip().splitlines()
    return lines[-1].removeprefix("error: ") if lines else f"status {child.returncode}."


def _train() -> None:
    from tfbert._api.model import fit

    def stop_with_the_sweep() -> None:
        """The pipe closes when the sweep's process ends, however it does."""
        with suppress(OSError):
            os.read(0, 1)
        os.kill(os.getpid(), signal.SIGTERM)

    settings = json.loads(sys.stdin.readline())
    threading.Thread(target=stop_with_the_sweep, daemon=True).start()
    fit(**settings, resume=True)


if __name__ == "__main__":
    sys.exit(command_line.run(_train))
