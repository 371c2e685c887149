"""Run one trial of a sweep in a process of its own. Run as a module, this is that process."""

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

from tfbert._base.processes import start_module
from tfbert._config import command_line
from tfbert._training.run_folder import RunFolder

_POLL_SECONDS = 0.1


def run_trial(
    settings: dict[str, Any], folder: RunFolder, should_stop: Callable[[], bool]
) -> str | None:
    """Train or resume the run in `folder`. Return why it failed, or None if it did not.

    `should_stop` is asked many times a second. A trial that it stops saves a checkpoint.
    """
    while folder.is_being_written and not should_stop():  # by the trial of a killed sweep
        time.sleep(_POLL_SECONDS)
    log_path = folder.path.with_suffix(".log")
    # A trial trains alone, and imports from wherever this process does.
    environment = {"TF_CONFIG": "", "PYTHONPATH": os.pathsep.join(sys.path)}
    with log_path.open("ab") as log:
        log_start = log.tell()
        with start_module(__name__, stdout=log, stderr=log, environment=environment) as child:
            request = json.dumps(settings | {"out": str(folder.path)})
            print(request, file=child.stdin, flush=True)
            was_stopped = _wait_or_stop(child, should_stop)
    if was_stopped or folder.metrics.exists():
        return None
    output = log_path.read_bytes()[log_start:].decode(errors="replace")
    return _describe_failure(child.returncode, output)


def _wait_or_stop(child: subprocess.Popen[str], should_stop: Callable[[], bool]) -> bool:
    """Wait for the child to end. Return whether it was told to stop."""
    while child.poll() is None:
        if should_stop():
            child.terminate()
            child.wait()
            return True
        time.sleep(_POLL_SECONDS)
    return False


def _describe_failure(status: int, output: str) -> str:
    if status < 0:
        return f"its process was killed by {signal.Signals(-status).name}."
    lines = output.strip().splitlines()
    if lines:
        return lines[-1].removeprefix("error: ")
    return f"status {status}."


def _stop_when_the_sweep_ends() -> None:
    """Wait for standard input to close, as it does however the sweep's process ends."""
    with suppress(OSError):
        os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


def _train() -> None:
    from tfbert._api.fit import fit

    settings = json.loads(sys.stdin.readline())
    threading.Thread(target=_stop_when_the_sweep_ends, daemon=True).start()
    fit(**settings, resume=True)


if __name__ == "__main__":
    sys.exit(command_line.run(_train))
