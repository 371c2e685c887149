"""Bad input ends with status 2 and one short message, before TensorFlow loads."""

import http.server
import threading
from pathlib import Path

import pytest
from support import run_command, write_csv

from tfbert.__main__ import main
from tfbert._config.config_files import make_config, to_yaml
from tfbert._config.run_config import RunConfig
from tfbert._experiments.space import read_space

FRAMEWORKS = ("tensorflow", "keras", "torch")
CONFIGS = sorted(Path(__file__).parents[2].glob("configs/**/*.yaml"))


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--train review.csv", "no file review.csv. Did you mean 'reviews.csv'?"),
        ("--eval nowhere.csv", "no file nowhere.csv"),
        ("--text txet", "no column 'txet'"),
        ("--label lable", "Did you mean 'label'?"),
        ("--epoch 2", "Did you mean '--epochs'?"),
        ("typo.yaml", "unknown setting 'learning_rte' in typo.yaml. Did you mean 'learning_rate'?"),
        ("--batch-size 0", "batch_size is '0'; give a whole number of 1 or more"),
        ("--precision half", "one of auto, float32"),
        ("--metric pearson", "classification has no metric 'pearson'"),
        ("--train one.csv", "one class only"),
        ("--eval one.csv", "line 2: the label 'same' is not one of the model's: bad, good"),
        ("--class-weights god=2", "the label 'god' is not one of"),
        ("--revision v1", "has no revisions"),
        ("--max-length 131", "positions for 130 tokens"),
        ("--model ./nowhere/at/all", "no folder"),
        ("--out reviews.csv/run", "not a folder"),
    ],
)
def test_a_mistake_in_train(flags, words, bert, reviews, tmp_path):
    write_csv(tmp_path / "one.csv", ["text", "label"], [["a film", "same"]] * 3)
    (tmp_path / "typo.yaml").write_text("learning_rte: 1e-4")

    result = run_command(
        "train",
        "--model",
        bert,
        "--train",
        reviews,
        *flags.split(),
        cwd=tmp_path,
        without=FRAMEWORKS,
    )

    assert (result.returncode, result.stdout) == (2, ""), result.stderr
    message = result.stderr.splitlines()[-1]
    assert message.startswith("error: ")
    assert words in message
    assert len(message) < 350
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize("command", ["train", "evaluate", "predict", "preview", "parity"])
def test_help_needs_no_heavy_library(command):
    result = run_command(
        command, "--help", without=(*FRAMEWORKS, "transformers", "numpy", "pyarrow")
    )
    assert (result.returncode, result.stderr) == (0, "")
    assert "--max-length" in result.stdout


@pytest.mark.parametrize(
    ("serving", "words"), [(True, "Check the name"), (False, "cannot be reached")]
)
def test_a_hub_that_lacks_the_model_or_is_down(serving, words, tmp_path):
    class Missing(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_error(404)

    with http.server.HTTPServer(("127.0.0.1", 0), Missing) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path)}
        if not serving:
            server.shutdown()
            server.server_close()
        result = run_command(
            "predict", "no/model", "a", without=FRAMEWORKS, NO_PROXY="127.0.0.1", **hub
        )
        server.shutdown()
    assert result.returncode == 2
    assert words in result.stderr
    assert len(result.stderr.splitlines()) == 1


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("trian", "Did you mean 'train'?"),
        ("predict {bert}", "give either texts"),
        ("predict {bert} --data {data} --out {data}", "would be lost"),
        ("predict {bert} a --out a.xlsx", ".jsonl, .csv, .parquet"),
        ("predict {bert} a b c --pair", "two for each pair"),
        ("evaluate {bert}", "--data"),
        ("evaluate {bert} --data {data}", "'good' is not one of the model's"),
        ("train --model {bert} --train {data} --device gpu", "gpu extra"),
        ("parity --model {bert} --train {data} --out o --stages sped", "Did you mean 'speed'?"),
        ("parity --model {bert} --train {data} --out o --holdout 0", "needs scores"),
    ],
)
def test_other_mistakes(arguments, words, bert, reviews, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tensorflow.config.get_visible_devices", lambda kind: [])
    assert main([word.format(bert=bert, data=reviews) for word in arguments.split()]) == 2
    assert words in capsys.readouterr().err.splitlines()[-1]
    assert [path.name for path in tmp_path.iterdir()] == ["reviews.csv"]


def test_parity_without_torch_says_how_to_install_it(bert, reviews, tmp_path):
    result = run_command(
        "parity", "--model", bert, "--train", reviews, "--out", tmp_path, without=FRAMEWORKS
    )
    assert result.returncode == 2
    assert 'pip install ".[parity]"' in result.stderr


def test_a_label_cannot_steer_the_terminal(bert, tmp_path, capsys):
    path = write_csv(tmp_path / "a.csv", ["text", "label"], [["a film", "\x1b[2J[red]"]] * 3)
    assert main(["train", "--model", str(bert), "--train", str(path)]) == 2
    assert "\\u001b[2J[red]" in capsys.readouterr().err


@pytest.mark.parametrize("path", CONFIGS, ids=lambda path: path.stem)
def test_shipped_configs_are_valid_and_name_their_data(path):
    if "sweep" in path.stem:
        assert len(read_space(str(path), {}).grid) > 1
    else:
        assert make_config(path, {"epochs": "7"}).epochs == 7
    assert "# Data: " in path.read_text()


def test_a_config_survives_yaml(tmp_path):
    config = RunConfig(
        model="m", train="t", text=["no", "1"], xla="off", header="yes", learning_rate=1e-5
    )
    (tmp_path / "c.yaml").write_text(to_yaml(config))
    assert make_config(tmp_path / "c.yaml", {}) == config
