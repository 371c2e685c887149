"""The Arrow types of records, which do not depend on the rows at hand."""

from typing import Any

import numpy as np
import pyarrow as pa

from tfbert._inference.answerer import TopScores
from tfbert._inference.null_records import shape_of

# An item of each list in a record that does not hold texts.
_ITEMS = {
    "entities": {"label": "", "start": 0, "end": 0, "text": "", "score": 0.0},
    "fills": [{"token": "", "score": 0.0}],
    "embedding": np.float32(0),
    "embedding_pair": np.float32(0),
}
_WEIGHTED_WORD = {"start": 0, "end": 0, "text": "", "weight": 0.0}


def record_schema(record: dict[str, Any]) -> pa.Schema:
    shape = shape_of(record)
    schema = pa.Table.from_pylist([_typed_sample(shape)]).schema
    if isinstance(shape.get("scores"), TopScores):
        return with_types(schema, {"scores": pa.map_(pa.string(), pa.float64())})
    return schema


def with_types(schema: pa.Schema, types: dict[str, pa.DataType]) -> pa.Schema:
    return pa.schema((field.name, types.get(field.name, field.type)) for field in schema)


def _typed_sample(record: dict[str, Any]) -> dict[str, Any]:
    """Return a record without nulls and empty lists, which show no type."""
    sample = dict(record)
    for name, value in record.items():
        if value is None:  # a label that is withheld
            sample[name] = ""
        elif isinstance(value, list):
            is_explanation = name.startswith("words") and "tags" not in record
            sample[name] = [_WEIGHTED_WORD if is_explanation else _ITEMS.get(name, "")]
    return sample
