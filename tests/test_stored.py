"""What earlier releases wrote must keep opening."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import approximately, in_torch, reviews, torch_inputs

import tfbert
from tfbert._config.config_files import StoredRun

STORED = Path(__file__).parent / "stored"
RUNS = sorted(STORED.glob("run-*"))


@pytest.mark.parametrize("run", RUNS, ids=lambda run: run.name)
def test_a_stored_run_predicts_and_its_config_trains(run, tmp_path):
    texts, labels = zip(*reviews(40), strict=True)
    data = {"other words": texts[::-1], "words": texts, "mood": labels}
    reference, tokenizer = in_torch(run / "model")
    expected = reference(**torch_inputs(tokenizer, texts)).logits.softmax(-1)[:, 1].tolist()

    records = tfbert.load(run, precision="float32").predict(data)
    again = tfbert.fit(run / "config.yaml", model=run, train=data, xla="off", out=tmp_path)

    assert [record["scores"]["good"] for record in records] == pytest.approx(expected, abs=1e-5)
    stored = json.loads((run / "metrics.json").read_text())
    assert again.metrics["steps"] == stored["steps"]
    assert again.metrics.keys() >= stored.keys()


@pytest.mark.parametrize("run", sorted(STORED.glob("paused-*")), ids=lambda run: run.name)
def test_a_stored_checkpoint_goes_on(run, tmp_path, capsys):
    given = {"model": STORED / "run-1", "train": reviews(40)}
    whole = tfbert.fit(run / "config.yaml", out=tmp_path / "whole", **given)

    resumed = tfbert.fit(out=shutil.copytree(run, tmp_path / "run"), resume=True, **given)

    assert "from step 5 of 10" in capsys.readouterr().err
    assert resumed.metrics["eval"] == approximately(whole.metrics["eval"], rel=1e-4)


@pytest.mark.parametrize("export", sorted(STORED.glob("export-*")), ids=lambda path: path.name)
def test_a_stored_export_runs_and_can_be_replaced(export, tmp_path):
    import keras

    path = shutil.copytree(export, tmp_path / "export") / "model.keras"
    manifest = json.loads(path.with_name("model.keras.assets").joinpath("export.json").read_text())
    model = tfbert.load(STORED / "run-1")
    ids = np.array([[2, 5, 6, 3]])
    inputs = {
        "token_ids": ids,
        "padding_mask": np.ones_like(ids),
        "segment_ids": np.zeros_like(ids),
    }
    logits = keras.saving.load_model(path)(inputs)

    # Only files that a manifest records as an export's are ever replaced.
    replaced = model.export(path, overwrite=True)

    np.testing.assert_allclose(logits, model.keras_model(inputs), atol=1e-5)
    assert replaced.keys() >= manifest.keys()
    unchanged = manifest.keys() - {"format_version", "tfbert", "check"}
    assert {name: json.loads(json.dumps(replaced[name])) for name in unchanged} == {
        name: manifest[name] for name in unchanged
    }


@pytest.mark.parametrize("path", sorted(STORED.glob("keras-*/*.keras")), ids=lambda path: path.stem)
def test_a_saved_keras_model_gives_what_it_gave(path):
    import keras

    model = keras.saving.load_model(path)
    ids = np.array([[2, 5, 6, 3]])
    others = {"padding_mask": np.ones_like(ids), "segment_ids": np.zeros_like(ids)}

    outputs = model({name: others.get(name, ids) for name in model.input})

    expected = json.loads(path.with_name("outputs.json").read_text())[path.stem]
    np.testing.assert_allclose(np.ravel(outputs)[:8], expected, atol=1e-5)


def test_a_resumed_run_keeps_its_precision_when_given_auto():
    stored = StoredRun.read(STORED / "paused-2/config.yaml")
    assert stored.under({"precision": "auto"})["precision"] == "float32"


@pytest.mark.parametrize("index", sorted(STORED.glob("index-*")), ids=lambda path: path.name)
def test_a_stored_index_is_searched_and_updated(index, tmp_path, capsys):
    model = tfbert.load(STORED / "run-1", pooling="mean", precision="float32", xla="off")
    texts = [text for text, _ in reviews(8)]
    folder = shutil.copytree(index, tmp_path / "index")

    found = tfbert.Index.open(folder, model=STORED / "run-1", precision="float32").search("a film")
    tfbert.Index.build(model, [*texts, "a new text"], out=folder)

    ranked = model.rank("a film", texts)
    assert {hit["id"]: hit["score"] for hit in found} == pytest.approx(
        {own["index"]: own["score"] for own in ranked}, abs=1e-5
    )
    assert "1 documents to embed" in capsys.readouterr().err
