"""The whole harness, child processes and all, on a tiny model."""

import json
import re

import pytest
import support

from tfbert.parity import _accuracy, _harness
from tfbert.parity.__main__ import main


@pytest.fixture(scope="module")
def flags(shallow, tmp_path_factory):
    data = tmp_path_factory.mktemp("data") / "<b>.csv"
    support.write_csv(data, ["text", "label"], support.reviews(200))
    settings = "--max-length 32 --batch-size 8 --epochs 4 --learning-rate 1e-2 --precision float32"
    pace = "--rounds 2 --round-seconds 0.05 --race-seconds 0.01"
    return ["--model", str(shallow), "--train", str(data), *settings.split(), *pace.split()]


@pytest.fixture(scope="module", autouse=True)
def probe_the_machine_once():
    """Only the first command starts a process to ask for the device, which never changes here."""
    probe = _harness._probe_machine
    answers = []

    def first_answer(workspace):
        if not answers:
            answers.append(probe(workspace))
        return answers[0]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_harness, "_probe_machine", first_answer)
        yield


@pytest.fixture
def in_children(tmp_path, monkeypatch):
    """Run some code at the start of one side's process."""

    def plant(name, code):
        (tmp_path / "sitecustomize.py").write_text(
            f"import sys\nif {name!r} in sys.orig_argv:\n    {code}"
        )
        monkeypatch.setenv("PYTHONPATH", str(tmp_path))

    return plant


def report(out):
    return json.loads((out / "report.json").read_text())


@pytest.mark.full
def test_an_interrupted_run_resumes_to_a_whole_report(
    flags, in_children, tmp_path, monkeypatch, capsys
):
    def interrupt(*_):
        raise KeyboardInterrupt

    flags = [*flags, "--xla", "off"]
    out = tmp_path / "out"
    baselines = "torch-posted,torch-default,torch-tuned,keras-stock"
    arguments = [*flags, "--out", str(out), "--seeds", "2", "--contenders", baselines]
    in_children("torch-default", "import os; os.kill(os.getpid(), 9)")
    with monkeypatch.context() as patch:
        patch.setattr(_accuracy, "_fine_tune_both", interrupt)
        assert main(arguments) == 130
    partial = report(out)
    assert (partial["verdict"], partial["unfinished"]) == ("inconclusive", ["accuracy"])
    assert "roughly" in capsys.readouterr().err

    assert main(arguments) == 0

    whole = report(out)
    assert (whole["verdict"], whole["first_divergence"]) == ("match", None)
    assert whole["stages"]["speed"] == partial["stages"]["speed"]
    sides = whole["contenders"]
    assert "memory" in sides.pop("torch-default")["failed"]
    assert sides.keys() == {"tfbert", "torch-posted", "torch-tuned", "keras-stock"}
    for entry in sides.values():
        rates = (f"{work}_tokens_per_second" for work in ("train", "predict"))
        assert all(entry[key] > 0 for key in (*rates, "peak_memory_bytes", "job_seconds"))
    assert sides["tfbert"]["scores"] == sides["torch-tuned"]["scores"] == [1, 1]
    for name in ("torch-posted", "torch-tuned"):
        turns = whole["stages"]["speed"]["rivals"][name]["train"]["turns"]
        assert len({sum(turn["tokens"] for turn in side) for side in turns}) == 1
    html = (out / "report.html").read_text()
    assert html.count("<img") == 7
    assert not re.search("<b>|https?://", html)
    assert capsys.readouterr().out.strip() in (out / "report.md").read_text()
    assert main([*arguments, "--seed", "1"]) == 2
    assert "another job (seed" in capsys.readouterr().err
    assert main([*flags, "--out", str(out), "--stages", "accuracy", "--seeds", "1"]) == 3


def test_a_defect_ends_with_status_1_and_its_stage(flags, in_children, optimized, tmp_path, capsys):
    code = "import tfbert._engine.training.optimizer as o; o.is_decayed = lambda *_: True"
    in_children("tfbert", code)

    assert main([*flags, "--out", str(tmp_path / "out"), "--stages", "numerics"]) == 1

    assert report(tmp_path / "out")["first_divergence"] == "optimizer_steps"
    assert capsys.readouterr().out.startswith("Differs: the first stage to diverge is optimizer")
