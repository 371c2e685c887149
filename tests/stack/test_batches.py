"""Pickled models, and the function from one Arrow batch to another."""

import pickle
import subprocess
import sys

import pyarrow as pa
import pytest
import support
from support import in_full

import tfbert

QUICK = {"precision": "float32", "xla": "off"}
TEXTS = ["a good film", None, "the plot was awful", ""]


def test_a_model_pickles_before_and_after_use_and_loads_once(shallow, monkeypatch):
    monkeypatch.chdir(shallow.parent)
    model = tfbert.load(shallow.name, max_length=4, **QUICK)
    before = pickle.dumps(model)
    records = model.predict(TEXTS)
    monkeypatch.chdir("/")

    first, second = map(pickle.loads, (before, pickle.dumps(model)))

    assert first.predict(TEXTS) == records
    assert first._model is second._model


@pytest.mark.parametrize("head", ["text", "token", in_full("mlm"), in_full("embedder")])
def test_every_batch_has_one_schema_and_predicts_records(head, checkpoint_of, embedder):
    folder = embedder if head == "embedder" else checkpoint_of("bert", head, num_hidden_layers=1)
    texts = [text and f"{text} [MASK]" for text in TEXTS]
    batch = pa.record_batch({"id": range(4), "body": texts})
    predictor = pickle.loads(pickle.dumps(tfbert.BatchPredictor(folder, "body", **QUICK)))

    found = predictor(batch)

    expected = tfbert.load(folder, **QUICK).predict(batch, text="body", id=["id"])
    assert found.drop_columns("body").to_pylist() == support.approximately(expected, abs=1e-5)
    assert predictor(batch[:0]).schema == predictor(batch[1:2]).schema == found.schema
    assert (
        pickle.loads(pickle.dumps(predictor)).added_fields(["id", "body"]).names
        == found.schema.names[2:]
    )


def test_the_datas_own_columns_stay(shallow):
    predictor = tfbert.BatchPredictor(shallow, top_k=1, **QUICK)

    [row] = predictor(pa.table({"text": ["good"], "label": ["mine"]})).to_pylist()

    assert (row["label"], row["predicted_label"]) == ("mine", row["scores"][0][0])
    with pytest.raises(tfbert.TfbertError, match="Name 1 of them with `text`"):
        predictor(pa.table({"a": ["good"], "b": ["bad"]}))


def test_no_engine_is_imported_unless_used_and_a_missing_one_names_its_extra():
    code = """
import sys, tfbert
for name in ("fit", "load", "Index", "BatchPredictor"):
    getattr(tfbert, name)
engines = ("pyspark", "apache_beam", "ray", "mlflow", "faiss")
assert not set(engines) & set(sys.modules)
sys.modules.update(dict.fromkeys(engines))
for name in ("spark", "beam", "ray"):
    try:
        getattr(tfbert, name)
    except tfbert.TfbertError as error:
        print(error)
"""
    printed = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert [f".[{name}]" in printed.stdout for name in ("spark", "beam", "ray")] == [True] * 3
