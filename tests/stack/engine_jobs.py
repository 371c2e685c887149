"""A script: predict the Parquet files in a folder on one engine, and kill a worker on the way."""

import json
import os
import sys
from pathlib import Path

import pyarrow.parquet as pq

import tfbert

engine, model, folder = sys.argv[1:]
data = f"{folder}/rows"
QUICK = {"precision": "float32", "xla": "off"}


def die_once():
    try:
        Path(folder, "killed").touch(exist_ok=False)
    except FileExistsError:
        return
    os.kill(os.getpid(), 9)


def on_spark():
    from pyspark.sql import SparkSession

    def dying(batches):
        for batch in batches:
            die_once()
            yield batch

    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
    builder = SparkSession.builder.master("local[1,3]").config("spark.ui.enabled", "false")
    scored = tfbert.spark.predict(builder.getOrCreate().read.parquet(data), model, "text", **QUICK)
    return scored.mapInArrow(dying, scored.schema).toArrow().to_pylist()


def on_ray():
    # Without a cluster's config in the home folder, Ray calls cloud metadata servers.
    Path(folder, "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    os.environ.update(HOME=folder, RAY_USAGE_STATS_ENABLED="0", RAY_worker_niceness="0")
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # so that it stays on loopback
    import ray

    class Dying(tfbert.ray.Predictor):
        def __call__(self, batch):
            found = super().__call__(batch)
            die_once()
            return found

    ray.init(
        num_cpus=2, include_dashboard=False, _node_ip_address="127.0.0.1", object_store_memory=10**8
    )
    rows = ray.data.from_arrow([pq.read_table(path) for path in Path(data).iterdir()])
    arguments = {"fn_constructor_args": (model,), "fn_constructor_kwargs": QUICK}
    return rows.map_batches(
        Dying, **arguments, compute=ray.data.ActorPoolStrategy(size=1)
    ).take_all()


def on_beam():
    import apache_beam as beam
    from apache_beam.ml.inference.base import RunInference

    class Failing(tfbert.beam.ModelHandler):
        """Beam's local runners start no new worker, but this one runs a failed bundle again."""

        def run_inference(self, *arguments):
            found = super().run_inference(*arguments)
            if not Path(folder, "killed").exists():
                Path(folder, "killed").touch()
                raise RuntimeError("a worker has failed")
            return found

    with beam.Pipeline("BundleBasedDirectRunner") as pipeline:
        (
            pipeline
            | beam.Create(pq.read_table(data).to_pylist())
            | RunInference(Failing(model, **QUICK))
            | beam.Map(lambda result: json.dumps(result.example | result.inference))
            | beam.io.WriteToText(f"{folder}/beam", shard_name_template="")
        )
    return list(map(json.loads, Path(folder, "beam").read_text().splitlines()))


if __name__ == "__main__":
    rows = {"spark": on_spark, "ray": on_ray, "beam": on_beam}[engine]()
    Path(folder, "out.json").write_text(json.dumps(rows))
