"""Downloads, against a small hub on this machine."""

import hashlib
import http.server
import json
import re
import threading

import pytest
import torch
from support import in_torch, run_command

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
    fetched = []

    class Hub(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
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

        def run(*arguments, **environment):
            """Return the error, and the files that were downloaded."""
            fetched.clear()
            result = run_command(*arguments, **home | {"HF_TOKEN": "secret"} | environment)
            return result.stderr.partition("error: ")[2], set(fetched)

        yield run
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
