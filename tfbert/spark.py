"""Predictions for a Spark DataFrame."""

from collections.abc import Iterator
from typing import Any

from tfbert._api.batch_predictor import BatchPredictor
from tfbert._base.extras import require_extra
from tfbert._base.hardware import limit_cores

require_extra("spark", "pyspark", "tfbert.spark")

__all__ = ["predict"]


def predict(frame: Any, model: Any, text: str | list[str] | None = None, **options: Any) -> Any:
    """Return the frame's columns and the record's. The arguments are `BatchPredictor`'s."""
    from pyspark.sql.pandas.types import from_arrow_schema
    from pyspark.sql.types import StructType

    predictor = BatchPredictor(model, text, **options)
    added = from_arrow_schema(predictor.added_fields(frame.columns))

    def with_records(batches: Iterator[Any]) -> Iterator[Any]:
        from pyspark import TaskContext

        limit_cores(max(1, int(TaskContext.get().cpus())))
        return map(predictor, batches)

    return frame.mapInArrow(with_records, StructType([*frame.schema, *added]))
