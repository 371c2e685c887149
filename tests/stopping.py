"""For tests that stop a run, and compare it with an unbroken one."""

import json
import signal
import sys

# A command that signals itself at the Nth call of a function.
_KILLED = """
import os, pkgutil, sys
from tfbert.__main__ import main

_, target, calls, number, *arguments = sys.argv
owner, _, name = target.rpartition(".")
owner, left = pkgutil.resolve_name(owner), [int(calls)]
original = getattr(owner, name)

def counted(*args, **kwargs):
    left[0] -= 1
    if not left[0]:
        os.kill(os.getpid(), int(number))
    return original(*args, **kwargs)

setattr(owner, name, counted)
sys.exit(main(arguments))
"""


def killing_itself(target, calls, number=signal.SIGKILL):
    return [sys.executable, "-c", _KILLED, target, str(calls), str(int(number))]


def flags(settings):
    return [str(word) for k, v in settings.items() for word in (f"--{k.replace('_', '-')}", v)]


def history(run):
    lines = map(json.loads, (run / "history.jsonl").read_text().splitlines())
    return [{name: value for name, value in line.items() if name != "seconds"} for line in lines]


def assert_same(run, unbroken):
    assert history(run) == history(unbroken)
    weights = (folder / "model/model.safetensors" for folder in (run, unbroken))
    assert next(weights).read_bytes() == next(weights).read_bytes()
    assert not list(run.rglob("*.partial"))
