import csv
import json
import random
import re

import keras
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import support
import transformers
from safetensors.numpy import load_file
from support import run_command, write_csv

import tfbert
from tfbert.__main__ import main

LABELS = ("=<b>good</b>", "Très bad")
QUICK = {"xla": "off", "precision": "float32", "max_steps": 2}


def weights(run):
    return load_file(run / "model" / "model.safetensors")


def history(run):
    return [json.loads(line) for line in (run / "history.jsonl").read_text().splitlines()]


@pytest.fixture(scope="module")
def finished(bert, own_cache, tmp_path_factory):
    """A run made by the command, with torch absent."""
    folder = tmp_path_factory.mktemp("run")
    for name, count in (("train", 100), ("dev", 30)):
        rows = [(i, *row) for i, row in enumerate(support.reviews(count, count, LABELS))]
        write_csv(folder / f"{name}.csv", ["id", "words", "mood"], rows)
    flags = "--train train.csv --eval dev.csv --out run"
    flags += " --epochs 12 --batch-size 16 --learning-rate 1e-2"
    result = run_command(
        "train",
        "--model",
        bert,
        *flags.split(),
        cwd=folder,
        without=["torch"],
        TFBERT_CACHE=str(own_cache),
    )
    assert result.returncode == 0, result.stderr
    return folder / "run", result


def test_train_learns_and_writes_the_run_folder(finished):
    run, result = finished
    metrics = json.loads((run / "metrics.json").read_text())

    assert metrics["eval"]["accuracy"] > 0.9
    assert f"{metrics['eval']['accuracy']:.4f}" in result.stdout
    assert (metrics["steps"], metrics["train_rows"], metrics["eval"]["rows"]) == (84, 100, 30)
    assert metrics["ran_with"].items() >= {"xla": True, "batching": "pack", "replicas": 1}.items()
    assert metrics["speed"]["train_compilations"] == 1
    assert all(value > 0 for value in metrics["speed"].values())
    assert history(run)[-1]["step"] == 84
    assert [line["epoch"] for line in history(run) if "eval" in line] == list(range(1, 13))
    assert "<b>good" not in (run / "report.html").read_text()


def test_train_says_what_it_does_and_nothing_else(finished):
    lines = finished[1].stderr.splitlines()
    to_check = {"Data", "Task", "Eval", "Unused", "Device", "Model", "Warning", "Plan"}
    events = {"Compiling", "Epoch", "Saved"}
    assert {line.split()[0] for line in lines} - {"Training"} == to_check | events
    assert lines[5].startswith("Device")
    assert re.search(r", XLA with.* kernels.*, batching pack$", lines[5])


def test_verbose_adds_the_routine_lines(shallow, reviews, tmp_path, capsys):
    flags = ["--model", shallow, "--train", reviews, "--out", tmp_path / "run", "--xla", "off"]

    assert main(["train", *map(str, flags), "--max-steps", "1", "--verbose"]) == 0

    topics = {line.split()[0] for line in capsys.readouterr().err.splitlines()}
    assert topics >= {"Tensors", "Batches", "Memory", "Truncated"}


def test_transformers_loads_the_model_and_agrees_with_predict(finished):
    run, _ = finished
    texts = ["the film was great", "poor plot"]
    _, loading = transformers.AutoModelForSequenceClassification.from_pretrained(
        run / "model", output_loading_info=True
    )
    assert not any(loading.values())
    expected = transformers.pipeline("text-classification", str(run / "model"))(texts)

    result = run_command(
        "predict",
        run,
        *texts,
        "--precision",
        "float32",
        without=["torch"],
        PYTHONIOENCODING="ascii",
    )

    records = [json.loads(line) for line in result.stdout.splitlines()]
    assert (
        [record["label"] for record in records]
        == [best["label"] for best in expected]
        == list(LABELS)
    )
    for record, best in zip(records, expected, strict=True):
        assert record["scores"][best["label"]] == pytest.approx(best["score"], abs=1e-5)


def test_evaluate_gives_the_runs_scores(finished, capsys):
    run, _ = finished
    assert main(["evaluate", str(run), "--data", str(run.parent / "dev.csv"), "--json"]) == 0
    expected = json.loads((run / "metrics.json").read_text())["eval"]
    assert json.loads(capsys.readouterr().out) == support.approximately(expected, rel=1e-3)


def test_predict_writes_a_record_for_each_row_in_each_format(finished, tmp_path, capsys):
    run, _ = finished
    texts = ["good " * 200, "", "awful", *(text for text, _ in support.reviews(20))]
    data = write_csv(
        tmp_path / "new.csv", ["note", "words"], [["some other prose", t] for t in texts]
    )
    model = tfbert.load(run, precision="float32")
    alone = [model.predict([text])[0]["scores"][LABELS[0]] for text in texts if text]
    for name in ("a.jsonl", "a.csv", "a.parquet"):
        arguments = [run, "--data", data, "--out", tmp_path / name, "--precision", "float32"]
        assert main(["predict", *map(str, arguments)]) == 0

    records = [json.loads(line) for line in (tmp_path / "a.jsonl").read_text().splitlines()]
    in_parquet = pq.read_table(tmp_path / "a.parquet").to_pylist()
    assert in_parquet == records
    rows = list(csv.DictReader((tmp_path / "a.csv").read_text().splitlines()))
    assert (records.pop(1)["label"], rows.pop(1)["label"]) == (None, "")
    np.testing.assert_allclose(
        [record["scores"][LABELS[0]] for record in records], alone, atol=1e-5
    )
    assert [row["label"] for row in rows] == [r["label"].replace("=", "'=") for r in records]
    notes = capsys.readouterr().err
    assert "no text in line 3" in notes
    assert "1 of 23 texts, at 130 tokens" in notes


def test_the_runs_config_repeats_it_exactly_once_a_damaged_program_is_dropped(
    finished, own_cache, tmp_path
):
    run, _ = finished
    for program in own_cache.glob("xla/*/*.pb"):
        program.write_bytes(program.read_bytes()[:5000])

    result = run_command(
        "train", run / "config.yaml", "--out", tmp_path / "again", TFBERT_CACHE=str(own_cache)
    )

    assert result.returncode == 0, result.stderr
    np.testing.assert_equal(weights(tmp_path / "again"), weights(run))


def test_a_run_is_replaced_only_on_request_and_only_by_a_whole_one(bert, reviews, tmp_path):
    class Interrupt(keras.callbacks.Callback):
        def on_train_begin(self, logs):
            raise KeyboardInterrupt

    out = tmp_path / "run"
    settings = {"model": bert, "train": reviews, "out": out, **QUICK}
    tfbert.fit(**settings)
    (out / "notes.txt").write_text("mine")
    before = {path: path.read_bytes() for path in out.rglob("*") if path.is_file()}
    with pytest.raises(tfbert.TfbertError, match="overwrite=True"):
        tfbert.fit(**settings)
    with pytest.raises(KeyboardInterrupt):
        tfbert.fit(**settings, overwrite=True, seed=1, callbacks=[Interrupt()])
    assert {path: path.read_bytes() for path in out.rglob("*") if path.is_file()} == before

    tfbert.fit(**settings | {"model": out}, overwrite=True)

    assert (out / "model/model.safetensors").read_bytes() != before[out / "model/model.safetensors"]
    assert (out / "notes.txt").read_text() == "mine"
    with pytest.raises(tfbert.TfbertError, match="is not a run"):
        tfbert.fit(**settings | {"out": _with_model_folder(tmp_path)}, overwrite=True)


def _with_model_folder(folder):
    (folder / "model").mkdir()
    return folder


def test_early_stopping_keeps_the_best_epoch(bert, tmp_path):
    # The scored labels are the wrong way round, so learning makes the score worse.
    train, wrong = support.reviews(64), support.reviews(20, 1, ("bad", "good"))
    settings = QUICK | {"max_steps": None, "epochs": 40, "learning_rate": 1e-2, "metric": "loss"}
    run = tfbert.fit(
        model=bert,
        train=train,
        eval=wrong,
        out=tmp_path,
        early_stopping=2,
        keep_best=True,
        **settings,
    )

    losses = [line["eval"]["loss"] for line in history(tmp_path) if "eval" in line]
    assert len(losses) == run.metrics["kept_epoch"] + 2 < 40
    assert run.metrics["eval"]["loss"] == min(losses)
    assert tfbert.load(run, precision="float32").evaluate(wrong)["loss"] == pytest.approx(
        min(losses), rel=1e-5
    )


def test_pair_regression_from_a_dataframe_in_buckets(checkpoint_of, tmp_path, capsys):
    rng = random.Random(0)
    rows = [(support.sentence(rng), support.sentence(rng), rng.random()) for _ in range(60)]
    frame = pd.DataFrame(rows, columns=["sentence1", "sentence2", "score"])
    settings = QUICK | {"batching": "bucket", "batch_size": 4}
    run = tfbert.fit(
        model=checkpoint_of("xlm-roberta"), train=frame, out=tmp_path / "a", **settings
    )
    model = tfbert.load(run)

    assert "6 rows are held out" in capsys.readouterr().err
    assert run.metrics["eval"].keys() == {"rows", "loss", "pearson", "spearman", "rmse"}
    assert model.predict(frame[:2]) == model.predict([row[:2] for row in rows[:2]])
    assert main(["predict", str(run.path), *rows[0][:2]]) == 0
    assert json.loads(capsys.readouterr().out) == model.predict([rows[0][:2]])[0]
    with pytest.raises(tfbert.TfbertError, match="trained on pairs"):
        model.predict(["one text"])
    assert (
        tfbert.fit(run.path / "config.yaml", out=tmp_path / "b").metrics["eval"]
        == run.metrics["eval"]
    )


def test_the_shipped_sample_trains_and_callbacks_can_stop_it(bert, tmp_path):
    class Stop(keras.callbacks.Callback):
        def on_train_batch_end(self, batch, logs):
            self.model.stop_training = batch == 2 and logs["loss"] > 0

    data = {"train": "sample:goemotions/dev.tsv", "label_names": "sample:goemotions/labels.txt"}
    settings = QUICK | {"max_steps": 50, "batching": "fixed", "max_length": 16}
    run = tfbert.fit(model=bert, out=tmp_path, callbacks=[Stop()], **data, **settings)

    assert (run.metrics["task"], run.metrics["steps"]) == ("multilabel", 3)
    (record,) = tfbert.load(run).predict(["thanks"])
    assert len(record["scores"]) == 28
    assert record["labels"] == [name for name, score in record["scores"].items() if score > 0.5]


def test_a_run_that_diverges_stops_with_the_cause(bert, reviews, tmp_path):
    with pytest.raises(tfbert.TfbertError, match="Lower `learning_rate`"):
        tfbert.fit(
            model=bert,
            train=reviews,
            out=tmp_path / "a",
            holdout=0,
            learning_rate=1e30,
            **QUICK | {"max_steps": 40},
        )
    assert not (tmp_path / "a" / "model").exists()


def test_a_few_texts_are_never_compiled_and_many_settle_on_few_shapes(bert):
    model, rng = tfbert.load(bert, precision="float32"), random.Random(0)
    predictor = model._model.predictor
    texts = [support.sentence(rng, most=120) for _ in range(1500)]
    eager = [model.predict(texts[i : i + 3])[0] for i in range(30)]
    assert not predictor.compiled

    compiled = model.predict(texts * 2)

    assert 1 <= len(predictor.compiled) == len(predictor._programs) <= 2
    for first, second in zip(eager, compiled, strict=False):
        assert first["scores"] == pytest.approx(second["scores"], abs=1e-5)
