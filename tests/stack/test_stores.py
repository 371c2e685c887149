"""Data, models, outputs and runs at URLs."""

import io
import os
import signal

import keras
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import support

import tfbert
from tfbert import predict
from tfbert._data.readers.sources import read_table
from tfbert._data.readers.table import Reading

QUICK = {"precision": "float32", "xla": "off"}
FLAGS = ["--precision", "float32", "--xla", "off"]
TEXTS = [text for text, _ in support.reviews(40)]


def test_predict_reads_and_writes_a_store(s3, shallow, tmp_path):
    table = pa.table({"id": range(40), "text": TEXTS, "part": [0] * 20 + [1] * 20})
    pq.write_to_dataset(table, tmp_path / "rows", ["part"])
    s3.put(tmp_path / "rows", "rows/")
    s3.put(shallow, "model/")
    s3.requests.clear()
    command = [f"{s3.url}/model", "--data", f"{s3.url}/rows/", "--id", "id", "--id", "part", *FLAGS]

    assert predict.main([*command, "--shard", "1/2", "--out", f"{s3.url}/out.parquet"]) == 0

    assert not [path for _, path, _ in s3.requests if "part=0" in path]
    found = pq.read_table(io.BytesIO(s3.contents()["out.parquet"])).to_pylist()
    expected = tfbert.load(shallow, **QUICK).predict(table[20:], text="text", id=["id", "part"])
    assert found == support.approximately(expected, abs=1e-5)
    assert predict.main([*command, "--out", f"{s3.url}/rows/out.parquet"]) == 2


@pytest.mark.parametrize("name", ["a/rows.csv", "a", "a/*.csv", "*/r*"])
def test_a_file_a_folder_and_a_pattern(name, s3, reviews):
    s3.put(reviews.parent, "a/")
    expected = read_table(reviews.as_uri(), Reading())
    assert (
        read_table(f"{s3.url}/{name.replace('rows', 'reviews')}", Reading()).columns
        == expected.columns
    )


@pytest.mark.parametrize("method", ["GET", "PUT"])
def test_a_failing_store_leaves_no_output(method, s3, shallow, tmp_path, capsys):
    pq.write_table(pa.table({"text": TEXTS}), tmp_path / "rows.parquet")
    s3.put(tmp_path)
    s3.refuses = lambda own, path: own == method and path.endswith(("parquet", "jsonl"))

    command = [str(shallow), "--data", f"{s3.url}/rows.parquet", "--out", f"{s3.url}/out.jsonl"]
    assert predict.main([*command, *FLAGS]) == 2

    s3.refuses = None
    assert list(s3.contents()) == ["rows.parquet"]
    assert "Check the URL, the connection and your credentials" in capsys.readouterr().err


def test_a_run_in_a_store_resumes_on_another_machine(s3, shallow, tmp_path, capsys):
    settings = {"model": shallow, "train": support.reviews(60), "max_steps": 6, **QUICK}
    settings |= {"batch_size": 8, "checkpoint_every": 1}
    url = f"{s3.url}/run"
    whole = tfbert.fit(out=tmp_path / "whole", **settings)

    def fail_then_stop(batch, logs):
        s3.refuses = (lambda method, path: method == "PUT") if batch == 1 else None
        if batch == 3:
            os.kill(os.getpid(), signal.SIGINT)

    stopper = keras.callbacks.LambdaCallback(on_train_batch_end=fail_then_stop)
    with pytest.raises(KeyboardInterrupt):
        tfbert.fit(out=url, callbacks=[stopper], **settings)
    with pytest.raises(tfbert.TfbertError, match="has not finished"):
        tfbert.load(url)
    with pytest.raises(tfbert.TfbertError, match="already holds a run"):
        tfbert.fit(out=url, **settings)
    tfbert.fit(out=url, resume=True)

    printed = capsys.readouterr().err
    assert "the next checkpoint tries again" in printed
    assert f"--out {url} --resume" in printed
    assert "from step 4 of 6" in printed
    stored = s3.contents()
    weights = "model/model.safetensors"
    assert stored[f"run/{weights}"] == (whole.path / weights).read_bytes()
    assert len([name for name in stored if name.endswith(".zip")]) == 2
    assert (
        os.environ["AWS_SECRET_ACCESS_KEY"].encode()
        not in b"".join(stored.values()) + printed.encode()
    )
    assert tfbert.load(url).labels == ("bad", "good")

    s3.refuses = lambda method, path: method == "PUT" and path.endswith("safetensors")
    with pytest.raises(tfbert.TfbertError, match="The finished run is in"):
        tfbert.fit(out=url, overwrite=True, **settings | {"max_steps": 1})
    s3.refuses = None
    assert "run/metrics.json" not in s3.contents()
    assert s3.contents()[f"run/{weights}"] == stored[f"run/{weights}"]


@pytest.mark.parametrize(
    "url", ["s3://key:hush/x@bucket/a.csv", "s3://bucket/a.csv?secret_key=hush"]
)
def test_credentials_in_a_url_are_refused_and_not_repeated(url, shallow, tmp_path):
    with pytest.raises(tfbert.TfbertError, match="has credentials") as refusal:
        tfbert.fit(model=shallow, train=url, out=tmp_path / "run")
    assert "hush" not in str(refusal.value)
    assert not (tmp_path / "run").exists()


def test_what_must_be_local_says_so(shallow):
    with pytest.raises(tfbert.TfbertError, match="must be on this machine"):
        tfbert.load(shallow).save("gs://bucket/model")
