"""Spark, Beam and Ray against `tfbert predict`, from Parquet to Parquet on the same cores.

Each time is that of a whole process, the engine's start included. Memory is the peak of all its
processes, and is given for a tenth of the rows too.
"""

import os
import shutil
import sys
import tempfile
from argparse import SUPPRESS, ArgumentParser
from contextlib import suppress
from pathlib import Path

import psutil
import pyarrow as pa
import pyarrow.parquet as pq

import tfbert
from benchmarks.tables import print_table
from benchmarks.timing import Cost, Stopwatch
from tfbert._base.cache import cache_root
from tfbert._base.hardware import usable_cores
from tfbert._data.readers.sources import read_table
from tfbert._data.readers.table import Reading

_FILES = 8


def on_spark(model: str, data: str, out: str) -> None:
    from pyspark.sql import SparkSession

    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
    builder = SparkSession.builder.master(f"local[{usable_cores()}]")
    spark = builder.config("spark.ui.enabled", "false").getOrCreate()
    tfbert.spark.predict(spark.read.parquet(data), model).write.parquet(out)


def on_beam(model: str, data: str, out: str) -> None:
    import apache_beam as beam
    from apache_beam.ml.inference.base import RunInference

    schema = pa.schema({"id": pa.int64(), "label": pa.string(), "confidence": pa.float64()})
    with beam.Pipeline("FnApiRunner") as pipeline:
        (
            pipeline
            | beam.io.ReadFromParquet(f"{data}/*")
            | RunInference(tfbert.beam.ModelHandler(model))
            | beam.Map(lambda result: result.example | result.inference)
            | beam.io.WriteToParquet(f"{out}/part", schema)
        )


def on_ray(model: str, data: str, out: str) -> None:
    # Without a cluster's config in the home folder, Ray calls cloud metadata servers.
    home = Path(out).parent
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    os.environ.update(HOME=str(home), TFBERT_CACHE=str(cache_root()), RAY_USAGE_STATS_ENABLED="0")
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # so that it stays on loopback
    import ray

    # Reading and writing need a slot beside the model's, though they use little of a core.
    ray.init(num_cpus=usable_cores() + 1, include_dashboard=False, object_store_memory=1 << 28)
    # Ray reads small files into one block, which would keep only one actor busy.
    rows = ray.data.read_parquet(data).repartition(_FILES)
    rows.map_batches(
        tfbert.ray.Predictor,
        fn_constructor_args=(model,),
        batch_format="pyarrow",
        batch_size=8192,
        compute=ray.data.ActorPoolStrategy(size=usable_cores()),
        num_cpus=1,
    ).write_parquet(out)


ENGINES = {"spark": on_spark, "beam": on_beam, "ray": on_ray}


def _write_rows(folder: Path, count: int) -> None:
    """A number makes each tweet distinct, since a repeated text is predicted only once."""
    tweets = read_table("data/sentiment140/train.csv", Reading()).strings(5).to_pylist()
    texts = [f"{tweets[row % len(tweets)]} {row}" for row in range(count)]
    table = pa.table({"id": range(count), "text": texts})
    folder.mkdir()
    for number in range(_FILES):
        part = table[count * number // _FILES : count * (number + 1) // _FILES]
        pq.write_table(part, folder / f"{number}.parquet")


def _cost(side: str, model: str, data: Path, out: Path) -> Cost:
    shutil.rmtree(out, ignore_errors=True)
    command = ["benchmarks", "engines", model, "--job", side, data, out]
    if side not in ENGINES:
        command = [
            "tfbert.predict",
            model,
            "--data",
            data,
            "--id",
            "id",
            "--out",
            out / "all.parquet",
        ]
    stopwatch = Stopwatch()
    child = psutil.Popen([sys.executable, "-m", *command], stdout=sys.stderr)
    peak = 0
    while child.poll() is None:
        with suppress(psutil.Error):
            used = (own.memory_info() for own in [child, *child.children(recursive=True)])
            peak = max(peak, sum(own.rss - own.shared for own in used))
            child.wait(0.5)
    seconds = stopwatch.seconds
    assert pq.read_table(out).num_rows == pq.read_table(data).num_rows
    return Cost(seconds, peak / 2**30)


def main(parser: ArgumentParser, arguments: list[str]) -> None:
    parser.add_argument("model", help="the folder of a classifier of single texts")
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=list(ENGINES))
    parser.add_argument("--job", nargs=3, help=SUPPRESS)
    options = parser.parse_args(arguments)
    model = str(Path(options.model).resolve())
    if options.job:
        engine, data, out = options.job
        ENGINES[engine](model, data, out)
        return
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        _write_rows(folder / "few", options.rows // 10)
        _write_rows(folder / "all", options.rows)
        costs = {
            side: [_cost(side, model, folder / data, folder / "out") for data in ("few", "all")]
            for side in ("tfbert predict", *options.engines)
        }
    few_alone, all_alone = costs["tfbert predict"]
    steady = all_alone.seconds - few_alone.seconds
    print_table(
        [
            {
                "Engine": side,
                "Seconds": f"{whole.seconds:.0f}",
                "Share of the rate": f"{all_alone.seconds / whole.seconds:.0%}",
                "Without the start": f"{steady / (whole.seconds - few.seconds):.0%}",
                "Peak GiB: a tenth, all": f"{few.peak_gib:.2f}, {whole.peak_gib:.2f}",
            }
            for side, (few, whole) in costs.items()
        ]
    )
