"""Where results and progress go, and what happens when they cannot."""

import io
import os
import signal
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
from rich.console import Console

from tfbert._base import console
from tfbert._config import command_line
from tfbert._inference.writers import write_records

RECORD = '{"label": "good"}\n'


def write(path):
    write_records([[{"label": "good"}]], path)


def test_a_replaced_file_keeps_its_mode_and_a_link_stays_a_link(tmp_path):
    target, link = tmp_path / "private.jsonl", tmp_path / "latest.jsonl"
    target.write_text("old")
    target.chmod(0o640)
    link.symlink_to(target)

    write(link)

    assert link.is_symlink()
    assert target.read_text() == RECORD
    assert stat.S_IMODE(target.stat().st_mode) == 0o640


def test_a_named_pipe_is_written_and_not_replaced(tmp_path):
    pipe = tmp_path / "pipe.jsonl"
    os.mkfifo(pipe)
    with ThreadPoolExecutor(1) as pool:
        read = pool.submit(pipe.read_text)
        write(pipe)
    assert read.result() == RECORD
    assert pipe.is_fifo()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_the_old_file_and_no_other(tmp_path, number):
    out = tmp_path / "out.jsonl"
    out.write_text("old")

    def chunks():
        yield [{"label": "good"}]
        signal.raise_signal(number)

    before = signal.signal(number, signal.SIG_DFL)
    with pytest.raises(SystemExit, match=str(128 + number)):
        command_line.run(lambda: write_records(chunks(), out))
    signal.signal(number, before)

    assert list(tmp_path.iterdir()) == [out]
    assert out.read_text() == "old"


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_standard_output_gets_a_message(reviews):
    with Path("/dev/full").open("w") as full:
        command = [sys.executable, "-m", "tfbert", "preview", reviews]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 2
    assert done.stderr.splitlines() == [
        "error: cannot write to standard output: No space left on device. Free some space, or "
        "send it elsewhere."
    ]


def test_threads_share_the_progress_display(monkeypatch):
    monkeypatch.setattr(console, "_console", Console(file=io.StringIO(), force_terminal=True))
    stderr = sys.stderr

    def count(_):
        with console.counter("Predicting", 2) as advance:
            advance(1)
            advance(1)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(count, range(300)))

    assert "Predicting" in console._console.file.getvalue()
    assert sys.stderr is stderr


def test_a_program_with_its_own_logging_gets_a_line_of_progress_now_and_then(monkeypatch):
    clock = SimpleNamespace(perf_counter=lambda: 0.0)
    lines = []
    monkeypatch.setattr(console, "time", clock)
    monkeypatch.setattr(console._log, "last_write", 0.0)
    monkeypatch.setattr(console, "say", lambda topic, text: lines.append(text))

    with console.progress("Predicting", 40) as update:
        for second in range(40):
            clock.perf_counter = partial(float, second)
            update(second, "texts")

    assert lines == ["15/40  texts", "30/40  texts"]
