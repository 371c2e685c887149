"""A run that is stopped in any way ends as an unbroken one does."""

import errno
import os
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest
import support
import tensorflow as tf
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file
from stopping import assert_same, flags, history, killing_itself
from support import sampled

import tfbert
from tfbert.__main__ import main
from tfbert._base import signals
from tfbert._contracts import save
from tfbert._engine.prediction.predictor import Predictor
from tfbert._engine.training.trainer import Trainer
from tfbert._training import full_disk

# The eval labels are the wrong way round, so the best epoch lies before most of the stops.
SETTINGS = {"epochs": 4, "batch_size": 8, "learning_rate": 3e-3, "log_every": 3, "metric": "loss"}
SETTINGS |= {"checkpoint_every": 4, "precision": "float32"}
STEPS = 4 * 7


@pytest.fixture(scope="module")
def settings(shallow, tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    rows = {"train": support.reviews(52), "eval": support.reviews(20, 1, ("bad", "good"))}
    files = {n: support.write_csv(folder / f"{n}.csv", ["text", "label"], rows[n]) for n in rows}
    return SETTINGS | files | {"model": shallow}


@pytest.fixture(scope="module")
def unbroken(settings, tmp_path_factory):
    return tfbert.fit(**settings, out=tmp_path_factory.mktemp("unbroken")).path


class At(keras.callbacks.Callback):
    def __init__(self, step, action):
        super().__init__()
        self.left, self.action = step, action

    def on_train_batch_end(self, batch, logs):
        self.left -= 1
        if not self.left:
            self.action()


def stopped(out, step, number=signal.SIGINT, **settings):
    with pytest.raises(KeyboardInterrupt if number == signal.SIGINT else SystemExit):
        tfbert.fit(**settings, out=out, callbacks=[At(step, lambda: signal.raise_signal(number))])
    return out


@pytest.fixture(scope="module")
def half_done(settings, tmp_path_factory):
    return stopped(tmp_path_factory.mktemp("half"), 10, **settings)


@pytest.fixture
def paused(half_done, tmp_path):
    return shutil.copytree(half_done, tmp_path / "run")


@pytest.mark.full
def test_a_real_process_is_killed_again_and_again(settings, unbroken, tmp_path):
    out, seen = tmp_path / "run", []
    for target, calls in [
        ("tfbert._training.run_folder:RunFolder.log", 1),  # before any checkpoint
        ("numpy.lib.format.write_array", 170),  # in the middle of the third save
        (
            "tfbert._training.run_folder:RunFolder.log",
            4,
        ),  # past a checkpoint and some lines of history
        ("tfbert._training.results.run_report", 1),  # with the model written, and no metrics
    ]:
        command = ["train", *flags(settings), "--out", out, "--resume"]
        done = subprocess.run([*killing_itself(target, calls), *command])
        assert done.returncode == -signal.SIGKILL
        seen.append(sorted(file.name for file in (out / "checkpoints").glob("*step*")))

    assert seen[0] == []
    assert seen[1][0].endswith(".partial")
    assert seen[1][1:] == ["step-00000004.zip", "step-00000008.zip"]
    assert (out / "model").exists()
    assert main(["train", "--out", str(out), "--resume"]) == 0
    assert_same(out, unbroken)
    assert history(out)[-1]["step"] == STEPS
    assert len(list(out.glob("checkpoints/step-*"))) == 2


def test_signals_save_at_once_and_all_state_goes_on(settings, tmp_path, capsys, monkeypatch):
    settings = settings | {"checkpoint_every": None, "xla": "off", "precision": "float16"}
    settings |= {"keep_best": True, "early_stopping": 2, "micro_batches": 3, "batching": "bucket"}
    settings |= {"tensorboard": True, "learning_rate": 2e-2, "epochs": 9, "max_length": 16}
    whole = tfbert.fit(**settings, out=tmp_path / "whole")
    assert whole.metrics["kept_epoch"] == history(whole.path)[-1]["epoch"] - 2
    out = tmp_path / "a run"
    logits = Predictor.outputs

    stopped(out, whole.metrics["steps"] - 3, signal.SIGTERM, **settings)
    assert f"tfbert train --out '{out}' --resume" in capsys.readouterr().err
    with monkeypatch.context() as patch:  # and then while it scores

        def interrupted(*arguments):
            signal.raise_signal(signal.SIGINT)
            return logits(*arguments)

        patch.setattr(Predictor, "outputs", interrupted)
        assert main(["train", "--out", str(out), "--resume"]) == 130
    assert f"from step {whole.metrics['steps'] - 3} " in capsys.readouterr().err
    run = tfbert.fit(out=out, resume=True)

    assert_same(out, whole.path)
    assert run.metrics["eval"] == whole.metrics["eval"]
    assert not list(out.glob("checkpoints/step-*"))
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    (events,) = out.glob("tensorboard/*")
    events = [tf.compat.v1.Event.FromString(e.numpy()) for e in tf.data.TFRecordDataset(events)]
    logged = [e.step for e in events for v in e.summary.value if v.tag == "train/learning_rate"]
    assert logged == [line["step"] for line in history(out)]


def test_an_echo_of_ctrl_c_is_not_a_second_one(monkeypatch):
    monkeypatch.setattr(signals, "monotonic", iter([10, 10.01, 12]).__next__)
    with signals.deferred() as heard:
        signal.raise_signal(signal.SIGINT)
        signal.raise_signal(signal.SIGINT)
        assert heard.received == signal.SIGINT
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)


def test_a_damaged_checkpoint_gives_way_to_the_one_before(paused, unbroken, capsys):
    content = bytearray((newest := paused / "checkpoints/step-00000010.zip").read_bytes())
    content[len(content) // 2] ^= 1
    newest.write_bytes(content)

    tfbert.fit(out=paused, resume=True)

    notes = capsys.readouterr().err
    assert "step-00000010.zip is damaged" in notes
    assert "from step 8 of 28" in notes
    assert_same(paused, unbroken)
    before = (paused / "metrics.json").read_bytes()
    assert main(["train", "--out", str(paused), "--resume"]) == 0
    assert "finished already" in capsys.readouterr().err
    assert (paused / "metrics.json").read_bytes() == before


def test_a_change_is_refused_by_name(paused, settings, tmp_path):
    rows = support.reviews(52)
    rows[7] = rows[7][0], "good"
    relabelled = support.write_csv(tmp_path / "other.csv", ["text", "label"], rows)
    other = shutil.copytree(settings["model"], tmp_path / "model")
    tensors = load_file(other / "model.safetensors")
    tensors["bert.pooler.dense.bias"] += 1
    save_file(tensors, other / "model.safetensors")
    before = {file: file.read_bytes() for file in paused.rglob("*") if file.is_file()}

    for change, message in [
        ({"learning_rate": 0.1, "seed": 1}, "learning_rate was 0.003 and is now 0.1; seed was 42"),
        ({"train": relabelled}, ": the training data changed"),
        ({"eval": relabelled}, ": the eval data changed"),
        ({"model": other}, ": the starting model changed"),
        ({"overwrite": True}, "Give one"),
        ({"resume": False, **settings}, "add resume=True or overwrite=True"),
        ({"out": tmp_path / "nothing"}, "holds no run to resume"),
        ({"out": None}, "needs the run's folder"),
    ]:
        with pytest.raises(tfbert.TfbertError, match=message):
            tfbert.fit(**{"out": paused, "resume": True} | change)
    assert {file: file.read_bytes() for file in paused.rglob("*") if file.is_file()} == before


def full(file, *arguments, **options):
    file.write(b"half")
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def no_room_for_the_model(*arguments, **options):
    raise SafetensorError(
        "Error while serializing: I/O error: No space left on device (os error 28)"
    )


def test_a_model_that_does_not_fit_is_written_by_a_resume(settings, tmp_path, monkeypatch, capsys):
    settings = settings | {"checkpoint_every": None, "keep_best": True, "early_stopping": 1}
    settings |= {"xla": "off"}
    whole, out = tfbert.fit(**settings, out=tmp_path / "whole"), tmp_path / "run"
    assert whole.metrics["kept_epoch"] < history(whole.path)[-1]["epoch"] < settings["epochs"]
    with monkeypatch.context() as patch:
        patch.setattr(save, "save_file", no_room_for_the_model)
        with pytest.raises(tfbert.TfbertError, match=r"No space left.*--resume"):
            tfbert.fit(**settings, out=out)
    monkeypatch.delattr(Trainer, "step")

    run = tfbert.fit(out=out, resume=True)

    assert_same(out, whole.path)
    assert run.metrics["eval"] == whole.metrics["eval"]
    assert run.metrics["kept_epoch"] == whole.metrics["kept_epoch"]


def test_with_no_room_for_a_checkpoint_either_the_run_waits(paused, unbroken, capsys):
    with pytest.MonkeyPatch.context() as patch:

        class FillsTheDisk(keras.callbacks.Callback):
            def on_train_end(self, logs):
                patch.setattr(save, "save_file", no_room_for_the_model)
                patch.setattr(np.lib.format, "write_array", full)
                patch.setattr(full_disk, "sleep", lambda seconds: patch.undo())

        tfbert.fit(out=paused, resume=True, callbacks=[FillsTheDisk()])

    assert "Free some space, and the run will continue" in capsys.readouterr().err
    assert_same(paused, unbroken)


def test_a_closed_log_loses_nothing_and_a_hang_up_saves(paused, unbroken):
    hanging_up = killing_itself("tfbert._training.run_folder:RunFolder.log", 2, signal.SIGHUP)
    command = [*hanging_up, "train", "--out", paused, "--resume"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        process.stderr.close()

    assert process.returncode == 128 + signal.SIGHUP
    assert (paused / "checkpoints/step-00000015.zip").exists()
    assert_same(tfbert.fit(out=paused, resume=True).path, unbroken)


def test_a_hang_up_stays_ignored_under_nohup():
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    with signals.as_exceptions(), signals.deferred() as heard:
        signal.raise_signal(signal.SIGHUP)
    signal.signal(signal.SIGHUP, before)
    assert heard.received is None


def test_callbacks_get_each_epochs_mean_loss_even_after_a_resume(settings, paused, tmp_path):
    def losses(**arguments):
        steps, epochs = [], []
        callback = keras.callbacks.LambdaCallback(
            on_train_batch_end=lambda batch, logs: steps.append(logs["loss"]),
            on_epoch_end=lambda epoch, logs: epochs.append(logs["loss"]),
        )
        tfbert.fit(**arguments, callbacks=[callback])
        return steps, epochs

    steps, epochs = losses(**settings, out=tmp_path / "whole")

    sizes = [8] * 6 + [4]
    assert epochs == pytest.approx(np.average(np.reshape(steps, (4, 7)), axis=1, weights=sizes))
    assert losses(out=paused, resume=True)[1] == epochs[1:]


def test_a_checkpoint_without_room_leaves_the_last_and_the_run_goes_on(
    paused, unbroken, settings, monkeypatch, capsys
):
    before = {file: file.read_bytes() for file in paused.glob("checkpoints/*")}
    monkeypatch.setattr(np.lib.format, "write_array", full)
    moved = shutil.copy(settings["train"], paused.parent)

    run = tfbert.fit(out=paused, resume=True, train=moved)

    assert "was not saved: No space left" in capsys.readouterr().err
    assert {file: file.read_bytes() for file in paused.glob("checkpoints/*")} == before
    assert_same(run.path, unbroken)


def test_two_processes_cannot_write_one_run(paused):
    others = []

    def start_another():
        others.append(support.run_command("train", "--out", paused, "--resume"))
        with ThreadPoolExecutor(1) as pool, pytest.raises(tfbert.TfbertError, match="another proc"):
            pool.submit(tfbert.fit, paused / "config.yaml", out=paused, overwrite=True).result()

    tfbert.fit(out=paused, resume=True, callbacks=[At(1, start_another)])

    assert others[0].returncode == 2
    assert "another process is writing" in others[0].stderr


def test_running_out_shrinks_the_step_and_goes_back(paused, unbroken, monkeypatch, capsys):
    step = Trainer.step

    def too_large(trainer, *parts):
        if len(parts) == 1 and trainer.state["step"] == 13:
            next(iter(trainer.state.values())).assign_add(
                1 + 0 * next(iter(trainer.state.values()))
            )
            raise tf.errors.ResourceExhaustedError(None, None, "out of memory")
        return step(trainer, *parts)

    monkeypatch.setattr(Trainer, "step", too_large)
    run = tfbert.fit(out=paused, resume=True)

    notes = capsys.readouterr().err
    assert "ran out of memory with whole steps; trying 2 micro-batches" in notes
    assert "from step 12 of 28" in notes
    assert run.config.micro_batches == run.metrics["ran_with"]["micro_batches"] == 2
    expected = [line["loss"] for line in history(unbroken)]
    assert [line["loss"] for line in history(paused)] == pytest.approx(expected, rel=1e-4)


@pytest.mark.full
def test_a_real_lack_of_memory_is_survived_to_the_end(bert, tmp_path):
    data = support.write_csv(tmp_path / "rows.csv", ["text", "label"], support.reviews(512))
    given = {"model": bert, "train": data, "batch_size": 512, "batching": "fixed", "holdout": 0}
    given |= {"max_steps": 2, "precision": "float32", "out": tmp_path / "run"}

    done = support.run_command("train", *flags(given), TF_CPU_BFC_MEM_LIMIT_IN_MB="80")

    assert "ran out of memory with whole steps" in done.stderr
    assert done.returncode == 0, done.stderr


def test_a_run_that_replaces_its_own_starting_model_can_resume(settings, unbroken, tmp_path):
    settings = settings | {"xla": "off", "max_steps": 6, "lora_rank": 2}
    whole = tfbert.fit(**settings | {"model": unbroken}, out=tmp_path / "whole")
    out = shutil.copytree(unbroken, tmp_path / "run")

    stopped(out, 3, **settings | {"model": out}, overwrite=True)

    assert_same(out / ".replaced", unbroken)
    assert_same(tfbert.fit(out=out, resume=True).path, whole.path)
    assert not (out / ".replaced").exists()
    assert tfbert.fit(out=out, resume=True).metrics["steps"] == 6


@pytest.mark.parametrize(
    "kind", sampled(["embedding", "mlm", "qa", "few-shot", "student"], "embedding")
)
def test_other_kinds_of_run_resume_exactly(kind, shallow, embedder, reviews, tmp_path):
    pairs = support.write_lines(tmp_path / "pairs.jsonl", support.searched(20))
    questions = support.write_lines(tmp_path / "questions.jsonl", support.questions(20))
    rows = [(text, support.LABELS[i % 3]) for i, (text, _) in enumerate(support.reviews(20))]
    three_classes = support.write_csv(tmp_path / "three.csv", ["text", "label"], rows)
    own = {
        "embedding": {"task": "embedding", "train": pairs, "micro_batches": 2},
        "mlm": {"task": "mlm", "train": pairs, "text": 0},
        "qa": {"train": questions},
        "few-shot": {"model": embedder, "train": reviews, "few_shot": True},
        "student": {"train": three_classes, "teacher": shallow, "unlabelled": reviews},
    }
    settings = {"model": shallow, "max_steps": 7, "batch_size": 8, "log_every": 1, "xla": "off"}
    settings |= {"precision": "float32"} | own[kind]
    whole = tfbert.fit(**settings, out=tmp_path / "whole")

    out = stopped(tmp_path / "run", 4, **settings)

    assert_same(tfbert.fit(out=out, resume=True).path, whole.path)
