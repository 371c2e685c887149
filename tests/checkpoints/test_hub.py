"""Downloads, against a small hub on this machine."""

import hashlib
import http.server
import json
import re
import threading

import pytest
import torch
from support import in_torch, run_command

from tfbert._base import console
from tfbert._checkpoints.download_progress import showing_progress

COMMITS = {"main": "a" * 40, "old": "b" * 40}


@pytest.fixture
def hub(bert, tmp_path):
    """Serves the private model `me/tiny`. Its branch `old` has no safetensors."""
    torch.save(in_torch(bert)[0].state_dict(), tmp_path / "bin")
    files = {file.name: file.read_bytes() for file in bert.iterdir()}
    files |= {
        "pytorch_model.bin": (tmp_path / "bin").read_bytes(),
        "tf_model.h5": b"x",
        "a.md": b"y",
    }
    trees = {
        COMMITS["main"]: files,
        COMMITS["old"]: {k: v for k, v in files.items() if "safe" not in k},
    }
    fetched, is_stalled, is_over = [], threading.Event(), threading.Event()

    class Hub(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            if is_stalled.is_set():
                return is_over.wait()
            asked = re.search(r"me/tiny/(tree|resolve)/(\w+)/?([\w.]*)", self.path)
            if not asked or self.headers["Authorization"] != "Bearer secret":
                return self.answer(401, b"", {"X-Error-Code": "RepoNotFound"})
            if (commit := COMMITS.get(asked[2], asked[2])) not in trees:
                return self.answer(404, b"", {"X-Error-Code": "RevisionNotFound"})
            if asked[1] == "tree":
                tree = [{"type": "file", "path": n, "size": 1, "oid": "0"} for n in trees[commit]]
                return self.answer(200, json.dumps(tree).encode(), {})
            content = trees[commit][asked[3]]
            fetched.extend([asked[3]] * (self.command == "GET"))
            tag = hashlib.sha1(content).hexdigest()
            return self.answer(200, content, {"X-Repo-Commit": commit, "ETag": tag})

        do_HEAD = do_GET

        def answer(self, status, content, headers):
            self.send_response(status)
            for name, value in (headers | {"Content-Length": len(content)}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content * (self.command == "GET"))

        def log_message(self, *parts):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        home = {"HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path / "hub")}
        home |= {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "NO_PROXY": "127.0.0.1"}

        def run(*arguments, stalled=False, **environment):
            """Return the error, and the files that were downloaded."""
            fetched.clear()
            if stalled:
                is_stalled.set()
            result = run_command(*arguments, **home | {"HF_TOKEN": "secret"} | environment)
            run.log = result.stderr
            return result.stderr.partition("error: ")[2], set(fetched)

        yield run
        is_over.set()
        server.shutdown()


def test_revisions_tokens_the_cache_and_offline_mode(hub, reviews):
    # The model's labels are not the file's, which shows once it has been opened whole.
    opened, command = "is not one of the model's", ("evaluate", "me/tiny", "--data", reviews)
    small = {"config.json", "tokenizer.json", "tokenizer_config.json"}
    assert "HF_TOKEN" in hub(*command, HF_TOKEN="wrong")[0]
    assert "HF_HUB_OFFLINE is set" in hub(*command, HF_HUB_OFFLINE="1")[0]
    assert "no revision 'new'" in hub(*command, "--revision", "new")[0]
    assert hub("preview", reviews, "--model", "me/tiny") == ("", small)

    for flags, environment, downloads in [
        ((), {}, {"model.safetensors"}),
        ((), {}, set()),
        (("--revision", "old"), {}, {"pytorch_model.bin"}),
        (("--revision", "old"), {"HF_HUB_OFFLINE": "1"}, set()),
    ]:
        error, fetched = hub(*command, *flags, **environment)
        assert (opened in error, fetched) == (True, downloads), error


def test_a_stalled_hub_leaves_the_cache_and_an_unwritable_cache_the_hub(hub, reviews):
    opened, command = "is not one of the model's", ("evaluate", "me/tiny", "--data", reviews)
    error, fetched = hub(*command, HF_HUB_CACHE=str(reviews / "below a file"))
    assert opened in error
    assert "model.safetensors" in fetched
    assert hub.log.count("is full or read-only") == 1

    hub(*command)
    assert opened in hub(*command, stalled=True)[0]
    assert hub.log.count("no answer in 2 s, so the cached me/tiny is used") == 1
    error, _ = hub(*command, "--revision", "old", HF_HUB_ETAG_TIMEOUT="1")
    assert "cannot be reached" in error


def test_a_log_shows_a_downloads_progress(monkeypatch, capsys):
    monkeypatch.setattr(console, "_SECONDS_BETWEEN_PLAIN_LINES", 0)
    with showing_progress("the weights") as bar, bar(total=40 * 10**6, mininterval=0) as shown:
        shown.update(30 * 10**6)
    log = capsys.readouterr().err
    assert "the weights, 40 MB" in log
    assert "30/40  MB" in log
