"""Two processes on loopback, or two devices, against one device."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack

import pytest
import support
from safetensors.numpy import load_file
from stopping import assert_same, flags, history, killing_itself

import tfbert
from tfbert._base.workers import read_cluster
from tfbert.parity._tolerances import TOLERANCES

# 49 rows, so an epoch's last step has one example for two replicas.
SETTINGS = {"max_steps": 20, "batch_size": 8, "learning_rate": 3e-3, "log_every": 1}
SETTINGS |= {"precision": "float32", "class_weights": "good=3", "clip_norm": 0.3}
PLAIN = [sys.executable, "-m", "tfbert"]
LOG = "tfbert._training.progress:Progress.line"

WITH_A_CALLBACK = """
import json, sys, tfbert
from tfbert._engine import keras

tfbert.fit(**json.loads(sys.argv[1]), callbacks=[keras.callbacks.Callback()])
"""
TWO_DEVICES = """
import json, sys
from tfbert._engine import tf
import tfbert

two = [tf.config.LogicalDeviceConfiguration()] * 2
tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], two)
for settings in json.loads(sys.argv[1]):
    tfbert.fit(**settings)
"""


@pytest.fixture(scope="module")
def settings(shallow, tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    rows = {"train": support.reviews(49), "eval": support.reviews(21, 1)}
    files = {n: support.write_csv(folder / f"{n}.csv", ["text", "label"], rows[n]) for n in rows}
    return SETTINGS | files | {"model": shallow}


@pytest.fixture(scope="module")
def alone(settings, tmp_path_factory):
    return tfbert.fit(**settings, out=tmp_path_factory.mktemp("alone")).path


@pytest.fixture(scope="module")
def together(settings, tmp_path_factory):
    out = tmp_path_factory.mktemp("together")
    chief = [
        sys.executable,
        "-c",
        WITH_A_CALLBACK,
        json.dumps(settings | {"out": out / "a"}, default=str),
    ]
    commands = chief, [*PLAIN, "train", *flags(settings), "--out", out / "b"]
    assert [status for status, _ in launch(*commands)] == [0, 0]
    assert not (out / "b").exists()
    return out / "a"


def launch(*commands):
    """Each worker's exit status and messages."""
    with ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server(("localhost", 0))) for _ in commands]
        cluster = {"worker": [f"localhost:{server.getsockname()[1]}" for server in servers]}
    with ExitStack() as stack:
        workers = []
        for index, command in enumerate(commands):
            config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
            options = {"stderr": subprocess.PIPE, "env": os.environ | {"TF_CONFIG": config}}
            workers.append(subprocess.Popen(command, text=True, **options))
            stack.callback(workers[-1].kill)
        messages = [worker.communicate(timeout=300)[1] for worker in workers]
    return [(worker.returncode, text) for worker, text in zip(workers, messages, strict=True)]


def metrics(run):
    return json.loads((run / "metrics.json").read_text())


def assert_alike(run, alone, start):
    ours, theirs = history(run), history(alone)
    for name in ("step", "learning_rate", "loss", "gradient_norm"):
        expected = pytest.approx([line[name] for line in theirs], rel=TOLERANCES["loss"])
        assert [line[name] for line in ours] == expected
    assert metrics(run)["eval"] == support.approximately(
        metrics(alone)["eval"], rel=TOLERANCES["loss"]
    )
    first, ours, theirs = (
        load_file(f / "model.safetensors") for f in (start, run / "model", alone / "model")
    )
    for name in (n for n in first if not re.search(r"key.bias|classifier|^pooler", n)):
        error = support.relative_error(ours[name] - first[name], theirs[name] - first[name])
        assert error < TOLERANCES["updates"], name


def test_two_workers_give_one_devices_run(together, alone, shallow):
    assert_alike(together, alone, shallow)
    assert len(history(together)) == 20
    assert (
        metrics(together)["ran_with"]["replicas"] == metrics(together)["ran_with"]["workers"] == 2
    )


@pytest.mark.full
def test_a_run_outlives_its_workers(settings, together, alone, shallow, tmp_path):
    out = tmp_path / "run"
    command = ["train", *flags(settings), "--out", out, "--resume"]
    elsewhere = [*command, "--out", tmp_path / "no shared disk"]

    chief, other = launch([*PLAIN, *command], [*killing_itself(LOG, 5), *elsewhere])
    assert (chief[0], other[0]) == (1, -signal.SIGKILL)
    assert "another worker has died" in chief[1]
    assert "Traceback" not in chief[1]
    fewer = shutil.copytree(out, tmp_path / "fewer")
    stopped = launch([*PLAIN, *command], [*killing_itself(LOG, 6, signal.SIGTERM), *elsewhere])
    assert [status for status, _ in stopped] == [128 + signal.SIGTERM] * 2
    assert "from step 5 of 20" in stopped[1][1]
    resumed = launch([*PLAIN, *command], [*PLAIN, "train", "--resume", *elsewhere[-2:]])

    assert [status for status, _ in resumed] == [0, 0]
    assert "from step 11 of 20" in resumed[0][1]
    assert_same(out, together)
    assert_alike(tfbert.fit(out=fewer, resume=True).path, alone, shallow)


@pytest.mark.full
def test_workers_that_differ_refuse_to_start(settings, tmp_path):
    data = support.write_csv(tmp_path / "other.csv", ["text", "label"], support.reviews(49, 7))
    command = [*PLAIN, "train", *flags(settings), "--out", tmp_path / "run"]

    for status, messages in launch(command, [*command, "--train", data, "--seed", "1"]):
        assert status == 2
        assert "worker 1 differs from the chief in seed (1, not 42), the training data." in messages
    (status, messages), _ = launch(command, [*command, "--train", tmp_path / "absent.csv"])
    assert status == 2
    assert "on worker 1, " in messages
    assert not (tmp_path / "run").exists()


@pytest.mark.full
def test_two_devices_give_one_devices_run(settings, alone, checkpoint_of, embedder, tmp_path):
    shallow, t5, tagger = settings["model"], checkpoint_of("t5"), checkpoint_of("bert", "token")
    short = {"max_steps": 3, "batch_size": 4, "xla": "off", "precision": "float32", "log_every": 1}
    tags = support.write_lines(tmp_path / "tags.jsonl", support.tagged(9))
    texts = support.write_lines(tmp_path / "texts.jsonl", support.rewritten(9))
    pairs = support.write_lines(tmp_path / "pairs.jsonl", support.searched(13))
    filler = checkpoint_of("bert", "mlm")
    jobs = {
        "vectors": short | {"model": embedder, "train": pairs, "eval": pairs, "task": "embedding"},
        "masks": short | {"model": filler, "train": settings["train"], "task": "mlm"},
        "split": settings | {"micro_batches": 2},
        "half": settings | {"precision": "float16", "xla": "off"},
        "tags": short | {"model": tagger, "train": tags, "eval": tags, "max_length": 12},
        "texts": short | {"model": t5, "train": texts, "holdout": 0.1, "max_target_length": 4},
    }
    given = json.dumps([job | {"out": tmp_path / name} for name, job in jobs.items()], default=str)

    subprocess.run([sys.executable, "-c", TWO_DEVICES, given], check=True)

    assert {metrics(tmp_path / name)["ran_with"]["replicas"] for name in jobs} == {2}
    assert_alike(tmp_path / "split", alone, shallow)
    for name, start in (("tags", tagger), ("texts", t5), ("vectors", embedder), ("masks", filler)):
        assert_alike(
            tmp_path / name, tfbert.fit(**jobs[name], out=tmp_path / name / "one").path, start
        )
    half, whole = history(tmp_path / "half"), history(alone)
    assert half[0]["loss"] == pytest.approx(whole[0]["loss"], rel=0.01)
    assert half[-1]["loss_scale"] > 1
    assert half[-1]["skipped_steps"] < 10


@pytest.mark.parametrize(
    ("cluster", "task", "message"),
    [
        ({"worker": ["a:1", "b:1"]}, None, "not JSON with a cluster and a task"),
        ({"worker": ["a:1", "b:1"]}, ("worker", 2), "worker 2, which its cluster does not have"),
        ({"worker": ["a:1"], "ps": ["b:1"]}, ("worker", 0), "has the job ps"),
        ({"worker": ["a:1", "a:1"]}, ("worker", 0), "a HOST:PORT of its own"),
        ({"worker": ["a:1", "b"]}, ("worker", 0), "a HOST:PORT of its own"),
    ],
)
def test_a_wrong_cluster_is_named(cluster, task, message, monkeypatch):
    task = task and dict(zip(("type", "index"), task, strict=True))
    monkeypatch.setenv("TF_CONFIG", json.dumps({"cluster": cluster, "task": task}))
    with pytest.raises(tfbert.TfbertError, match=message):
        read_cluster()


def test_a_chief_comes_first_and_one_task_is_no_cluster(monkeypatch):
    config = {"cluster": {"worker": ["a:1"], "master": ["b:1"]}}
    config["task"] = {"type": "worker", "index": 0}
    monkeypatch.setenv("TF_CONFIG", json.dumps(config))
    assert read_cluster().addresses == ["b:1", "a:1"]
    monkeypatch.setenv("TF_CONFIG", json.dumps(config | {"cluster": {"worker": ["a:1"]}}))
    assert read_cluster() is None


def test_shards_join_to_the_whole(alone, tmp_path):
    for number in range(3):
        rows = [(f"{number}-{i}", text) for i, (text, _) in enumerate(support.reviews(4 + number))]
        support.write_csv(tmp_path / f"part-{number}.csv", ["id", "text"], rows)
    model, data = tfbert.load(alone, precision="float32"), str(tmp_path / "part-*.csv")
    whole = model.predict(data, id="id")

    for count in (2, 4, 15):
        joined = [r for k in range(count) for r in model.predict(data, id="id", shard=(k, count))]
        assert [record["id"] for record in joined] == [record["id"] for record in whole]
        scores = [[record["scores"]["good"] for record in side] for side in (joined, whole)]
        assert scores[0] == pytest.approx(scores[1], abs=1e-5)
    for shard, message in (((2, 2), "from 0 to N - 1"), ("x", "K/N"), ((0, 16), "fewer shards")):
        with pytest.raises(tfbert.TfbertError, match=message):
            model.predict(data, shard=shard)
