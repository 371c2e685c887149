"""TFRecord, Arrow's stream, partitions, shards, and the types of ids."""

import datetime
import json
import random

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import support
import tensorflow as tf

import tfbert
from tfbert import predict
from tfbert._data.readers.shares import ShardFile, own_share
from tfbert._data.readers.sources import read_table
from tfbert._data.readers.table import Reading

FLAGS = ["--precision", "float32", "--xla", "off"]
ROWS = [
    {"id": number, "label": label, "text": f"{text} é", "weight": number / 2, "words": text.split()}
    for number, (text, label) in enumerate(support.reviews(30))
]


def rows_of(data, **reading):
    table = read_table(data, Reading(**reading))
    return pa.table(
        [table.typed(index) for index in range(len(table.names))], table.names
    ).to_pylist()


def write_tfrecord(path, rows, compression=""):
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for row in rows:
            example = tf.train.Example()
            features = example.features.feature
            features["id"].int64_list.value.append(row["id"])
            features["weight"].float_list.value.append(row["weight"])
            for name in ("text", "label"):
                features[name].bytes_list.value.append(row[name].encode())
            features["words"].bytes_list.value.extend(word.encode() for word in row["words"])
            writer.write(example.SerializeToString())
    return path


@pytest.mark.parametrize(("compression", "suffix"), [("", ""), ("GZIP", ".gz"), ("ZLIB", "")])
@pytest.mark.parametrize("stem", ["rows.tfrecord", "rows"])
def test_tensorflows_shards_are_read(stem, compression, suffix, tmp_path):
    for number, rows in enumerate((ROWS[:10], [], ROWS[10:])):
        write_tfrecord(tmp_path / f"{stem}-0000{number}-of-00003{suffix}", rows, compression)
    assert rows_of(tmp_path) == ROWS


@pytest.mark.parametrize("seed", range(10))
def test_a_damaged_tfrecord_is_refused(seed, tmp_path):
    path = write_tfrecord(tmp_path / "rows.tfrecord", ROWS)
    content = bytearray(path.read_bytes())
    place = random.Random(seed).randrange(12, len(content))
    content[place] ^= 1
    path.write_bytes(content[:-3] if seed == 0 else content)
    with pytest.raises(tfbert.TfbertError, match="damaged TFRecord"):
        rows_of(path)


def test_tensorflow_reads_the_predictions(shallow, tmp_path):
    data = write_tfrecord(tmp_path / "rows.tfrecord", [*ROWS, ROWS[0] | {"text": ""}])
    for out in ("out.tfrecord", "out.jsonl"):
        command = [str(shallow), "--data", str(data), "--text", "text", "--id", "id", *FLAGS]
        assert predict.main([*command, "--out", str(tmp_path / out)]) == 0

    *records, empty = map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())
    written = tf.data.TFRecordDataset(str(tmp_path / "out.tfrecord")).as_numpy_iterator()
    *found, last = (tf.train.Example.FromString(each).features.feature for each in written)
    for features, record in zip(found, records, strict=True):
        assert features["id"].int64_list.value == [record["id"]]
        assert features["label"].bytes_list.value == [record["label"].encode()]
        assert features["score_neutral"].float_list.value == pytest.approx(
            [record["scores"]["neutral"]]
        )
    assert (list(last), empty["label"]) == (["id"], None)


@pytest.mark.parametrize("kind", ["pyarrow", "reader", "polars", "duckdb"])
def test_arrows_stream_is_read(kind):
    table = pa.Table.from_pylist(ROWS)
    data = {
        "pyarrow": lambda: table,
        "reader": lambda: table.to_reader(7),
        "polars": lambda: pl.DataFrame(ROWS).with_columns(pl.col("label").cast(pl.Categorical)),
        "duckdb": lambda: duckdb.from_arrow(table),
    }[kind]()
    assert rows_of(data) == ROWS


def test_a_lone_column_is_read():
    assert rows_of(pl.Series(["a film", None])) == [{"0": "a film"}, {"0": None}]


def test_partitions_are_columns_and_never_splits(tmp_path):
    teams = ["dev", "train", "a b/c", None]
    rows = [row | {"team": teams[row["id"] % 4], "year": 2020 + row["id"] % 2} for row in ROWS]
    pq.write_to_dataset(pa.Table.from_pylist(rows), tmp_path, ["team", "year"])
    (tmp_path / "_SUCCESS").touch()
    assert sorted(rows_of(tmp_path), key=lambda row: row["id"]) == rows


@pytest.mark.parametrize("seed", range(20))
def test_shares_are_consecutive_and_never_empty(seed):
    rng = random.Random(seed)
    members = [
        ShardFile("", rng.choice([0, 1, 50, 10**6]), None) for _ in range(rng.randint(2, 12))
    ]
    jobs = rng.randint(2, len(members))
    shares = [list(own_share(members, job, jobs).row_groups) for job in range(jobs)]
    assert all(shares)
    assert [number for share in shares for number in share] == list(range(len(members)))


@pytest.mark.parametrize("form", ["files", "row groups", "cut"])
def test_a_shard_reads_only_its_own_part(form, tmp_path):
    table = pa.Table.from_pylist(ROWS).select(["label", "text"])
    if form == "row groups":
        path = tmp_path / "rows.parquet"
        pq.write_table(table, path, row_group_size=5)
    for number in range(3 if form != "row groups" else 0):
        header = table.column_names if form == "files" or number == 0 else None
        rows = map(dict.values, table[10 * number :][:10].to_pylist())
        path = support.write_csv(tmp_path / f"part-{number}.csv", header, list(rows))
    by_shard = [rows_of(tmp_path, shard=(job, 3)) for job in range(3)]
    assert [row for rows in by_shard for row in rows] == table.to_pylist()

    content = path.read_bytes()
    last = (
        pq.read_metadata(path).row_group(5).column(1).data_page_offset
        if form == "row groups"
        else 0
    )
    path.write_bytes(content[:last] + b"%PDF-" * 4 + content[last + 20 :])

    assert rows_of(tmp_path, shard=(1, 3)) == by_shard[1]
    with pytest.raises(tfbert.TfbertError):
        rows_of(tmp_path, shard=(2, 3))


def test_ids_keep_their_types(shallow, tmp_path):
    day = datetime.datetime(2026, 1, 2, 3, 4, 5, tzinfo=datetime.UTC)
    ids = {"n": pa.array([None, 7], pa.int16()), "at": [None, day], "key": ["007", "x"]}
    pq.write_table(pa.table({**ids, "text": ["", "good"]}), tmp_path / "in.parquet")
    flags = [word for name in ids for word in ("--id", name)]
    command = [str(shallow), "--data", str(tmp_path / "in.parquet"), "--text", "text", *flags]

    assert predict.main([*command, "--out", str(tmp_path / "out.parquet"), *FLAGS]) == 0

    assert pq.read_table(tmp_path / "out.parquet").select(list(ids)) == pa.table(ids)
    lines = support.write_lines(tmp_path / "in.jsonl", [{"a": 1, "b": "1", "text": "good"}])
    [record] = tfbert.load(shallow, xla="off").predict(lines, text="text", id=["a", "b"])
    assert (record["a"], record["b"]) == (1, "1")
