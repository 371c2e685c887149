import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
import support
import yaml

import tfbert
from tfbert.__main__ import main
from tfbert._base.stored_formats import stamped
from tfbert._experiments import sweep
from tfbert._experiments.trial import run_trial
from tfbert._training.run_folder import RunFolder

STORED = Path(__file__).parent.parent / "stored"


def config(folder, section, **settings):
    settings = {"model": "absent", "train": "absent.csv"} | settings | {"sweep": section}
    path = folder / "sweep.yaml"
    path.write_text(yaml.safe_dump(settings))
    return str(path)


def trials(out):
    return json.loads((out / "sweep.json").read_text())["trials"]


@pytest.mark.full
def test_a_real_sweep_outlives_a_kill_and_a_failed_trial(shallow, reviews, tmp_path, capsys):
    settings = {"model": str(shallow), "train": str(reviews), "eval": str(reviews), "xla": "off"}
    settings |= {"metric": "loss", "epochs": 30, "learning_rate": 0.01, "precision": "float32"}
    out = tmp_path / "out"
    file = config(tmp_path, {"freeze_layers": [1, 9, 0]}, **settings)
    command = ["sweep", file, "--out", str(out)]
    last = out / "trial-003/history.jsonl"
    with subprocess.Popen([sys.executable, "-m", "tfbert", *command]) as first:
        while first.poll() is None and not (last.exists() and last.stat().st_size):
            time.sleep(0.01)
        first.kill()
    finished = (out / "trial-001/metrics.json").read_bytes()

    assert main(command) == 0

    assert [trial["state"] for trial in trials(out)] == ["complete", "failed", "complete"]
    assert "freeze_layers is 9, but the model has 1" in trials(out)[1]["error"]
    assert (out / "trial-001/metrics.json").read_bytes() == finished
    assert "from step" in (out / "trial-003.log").read_text()
    assert [json.loads(line)["step"] for line in last.open()] == list(range(2, 61, 2))
    assert "in row 2: freeze_layers 0." in capsys.readouterr().out
    assert tfbert.load(out / "trial-003").labels == ("bad", "good")


def test_pruning_ends_a_real_trial_early(shallow, reviews, tmp_path, monkeypatch, capsys):
    """Three fake trials set a median that no real one can reach, so one process is enough."""
    epochs = 1000
    real_rate = 0.001

    def run_one_real_trial(settings, folder, should_stop):
        if settings["learning_rate"] == real_rate:
            return run_trial(settings, folder, should_stop)
        write_fake_run(folder, settings, {"loss": 0.0}, should_stop)
        return None

    monkeypatch.setattr(sweep, "run_trial", run_one_real_trial)
    settings = {"model": str(shallow), "train": str(reviews), "eval": str(reviews), "xla": "off"}
    settings |= {"metric": "loss", "epochs": epochs, "precision": "float32"}
    section = {"learning_rate": [0.1, 0.2, 0.3, real_rate], "prune": True}
    out = tmp_path / "out"

    assert main(["sweep", config(tmp_path, section, **settings), "--out", str(out)]) == 0

    assert [trial["state"] for trial in trials(out)] == ["complete"] * 3 + ["pruned"]
    assert "3 complete, 1 pruned" in capsys.readouterr().err
    pruned = RunFolder(out / "trial-004")
    assert 1 <= pruned.lines()[-1]["epoch"] < epochs
    assert not pruned.metrics.exists()
    assert not pruned.is_being_written


def write_fake_run(folder, settings, scores, should_stop):
    """Write a run's files without training: two epochs with `scores`, unless it is stopped."""
    (metric,) = scores
    folder.path.mkdir(exist_ok=True)
    folder.history.touch()
    folder.config.write_text(yaml.safe_dump(settings | {"metric": metric, "eval": "e"}))
    folder.log({"step": 1, "epoch": 1, "loss": 1.0, "eval": scores})
    if should_stop():
        return
    folder.log({"step": 2, "epoch": 2, "loss": 1.0, "eval": scores})
    folder.metrics.write_text(json.dumps(stamped({"eval": scores})))


class FakeTrials:
    """Stands in for `run_trial`, with an accuracy that peaks at a learning rate of 0.01."""

    def __init__(self):
        self.started = []  # each trial's settings
        self.interrupt_after = None  # once so many have started, Ctrl-C comes, one time

    def __call__(self, settings, folder, should_stop):
        if len(self.started) == self.interrupt_after:
            self.interrupt_after = None
            raise KeyboardInterrupt
        self.started.append(settings)
        accuracy = 1 - abs(settings["learning_rate"] - 0.01) + settings["seed"] / 1e4
        write_fake_run(folder, settings, {"accuracy": accuracy}, should_stop)


@pytest.fixture
def fake_trials(monkeypatch):
    fake = FakeTrials()
    monkeypatch.setattr(sweep, "run_trial", fake)
    return fake


def test_a_grid_runs_each_trial_once_and_may_get_more_seeds(fake_trials, tmp_path, capsys):
    out = tmp_path / "a?b"
    section = {"learning_rate": [0.1, "1e-2", 0.05], "seed": [1, 2], "text": [["a", "b"]]}
    command = ["sweep", config(tmp_path, section), "--out", str(out), "--json"]
    fake_trials.interrupt_after = 3
    assert main(command) == 130
    assert main(command) == 0
    best = json.loads(capsys.readouterr().out)["best"]
    config(tmp_path, section | {"seed": [1, 2, 3]})
    assert main([*command, "--memory-limit", "4GiB"]) == 0

    runs = [(settings["learning_rate"], settings["seed"]) for settings in fake_trials.started]
    assert sorted(runs) == [(rate, seed) for rate in (0.01, 0.05, 0.1) for seed in (1, 2, 3)]
    assert best["settings"] == {"learning_rate": 0.01, "text": ["a", "b"]}
    assert best["mean"] == pytest.approx(1.00015)
    assert best["runs"] == ["trial-003", "trial-004"]
    assert (out / "sweep.db").exists()
    assert main([*command, "--epochs", "9"]) == 2
    assert "epochs was None and is now 9" in capsys.readouterr().err


def test_a_search_prunes_and_draws_the_same_after_a_stop(fake_trials, tmp_path):
    section = {"learning_rate": {"low": 1e-4, "high": 0.5, "log": True}, "batch_size": [4, 8]}
    file = config(tmp_path, section | {"seed": [1, 2], "trials": 12})
    assert main(["sweep", file, "--out", str(tmp_path / "whole")]) == 0
    fake_trials.interrupt_after = len(fake_trials.started) + 5
    statuses = [main(["sweep", file, "--out", str(tmp_path / "broken")]) for _ in range(2)]

    assert statuses == [130, 0]
    found = trials(tmp_path / "whole")
    assert trials(tmp_path / "broken") == found
    first = [trial for trial in found if trial["seed"] == 1]
    second = [trial for trial in found if trial["seed"] == 2]
    complete = [trial for trial in first if trial["state"] == "complete"]
    assert len(first) == 12
    assert 0 < len(second) == len(complete) < 12


@pytest.mark.parametrize(("choices", "count"), [(2, 2), (11, 9)])
def test_a_search_tries_as_many_distinct_settings_as_it_can(choices, count, fake_trials, tmp_path):
    rates = [0.01 * (1 + i) for i in range(choices)]
    file = config(tmp_path, {"learning_rate": rates, "trials": 9, "prune": False})
    assert main(["sweep", file, "--out", str(tmp_path / "out")]) == 0
    tried = [settings["learning_rate"] for settings in fake_trials.started]
    assert len(set(tried)) == len(tried) == count


@pytest.mark.parametrize("stored", sorted(STORED.glob("sweep-*")), ids=lambda path: path.name)
def test_a_stored_sweep_resumes(stored, fake_trials, tmp_path):
    out = shutil.copytree(stored, tmp_path / "out")
    assert main(["sweep", config(tmp_path, {"learning_rate": [0.1, 0.01]}), "--out", str(out)]) == 0
    assert [settings["learning_rate"] for settings in fake_trials.started] == [0.01]
    assert [trial["state"] for trial in trials(out)] == ["complete"] * 2


@pytest.mark.parametrize(
    ("section", "message"),
    [
        (None, "has nothing to sweep"),
        ({"learning_rat": [1]}, "Did you mean 'learning_rate'"),
        ({"epochs": [1, 0]}, "epochs is 0"),
        ({"epochs": 3}, "give a list"),
        ({"epochs": {"low": 1, "high": 3}}, "add trials"),
        ({"warmup": {"low": 0, "high": 0.3, "log": True}, "trials": 3}, "starts at 0"),
        ({"metric": ["loss", "mcc"]}, "cannot be swept"),
        ({"micro_batches": [1, 64]}, "a step has only 32"),
    ],
)
def test_a_mistake_is_named_before_any_trial(section, message, tmp_path, capsys):
    assert main(["sweep", config(tmp_path, section), "--out", str(tmp_path / "out")]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_a_folder_of_other_things_is_left_alone(tmp_path, capsys):
    file = config(tmp_path, {"seed": [1]})
    assert main(["sweep", file, "--out", str(tmp_path)]) == main(["train", file]) == 2
    notes = capsys.readouterr().err
    assert "is not empty" in notes
    assert "Give it to tfbert sweep" in notes
    assert support.run_command("sweep", "--help", without=["optuna", "tensorflow"]).returncode == 0
