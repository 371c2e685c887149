"""`tfbert.BatchPredictor`, on which the adapters for Spark, Beam and Ray stand."""

import os
from collections.abc import Mapping
from dataclasses import fields
from functools import cached_property
from typing import Any

import pyarrow as pa

from tfbert._api.model import Model
from tfbert._base.errors import TfbertError, listing
from tfbert._base.options import naming_keywords
from tfbert._config.run_config import LOADING, checked, refuse_unknown
from tfbert._inference.arrow_batches import BatchAnswerer
from tfbert._inference.loaded_model import LoadedModel
from tfbert._inference.request import Request, answerer_for
from tfbert._inference.shared_models import ModelAddress

_REQUEST = tuple(field.name for field in fields(Request) if field.name != "truncation_side")


class BatchPredictor:
    """Maps an Arrow batch or table to one that has the fields of its rows' records too.

    It pickles, and each process loads the model once. `text` names the column or the pair of them.
    `options` are those of `tfbert.load` and of `Model.predict`.
    """

    @naming_keywords()
    def __init__(
        self,
        model: str | os.PathLike[str] | Model,
        text: str | list[str] | None = None,
        **options: Any,
    ) -> None:
        refuse_unknown(options, (*_REQUEST, *LOADING, "precision"))
        self._request = Request(**{name: options.pop(name) for name in _REQUEST if name in options})
        if isinstance(model, Model) and options:
            raise TfbertError(
                f"the model is loaded already. Give {listing(options)} to tfbert.load."
            )
        loaded = model._model if isinstance(model, Model) else LoadedModel(model, options)
        self._address = ModelAddress.of(loaded)
        self._text = checked("text", text or ())

    @naming_keywords()
    def __call__(self, batch: pa.RecordBatch | pa.Table) -> pa.RecordBatch | pa.Table:
        return self._answerer(batch)

    @naming_keywords()
    def added_fields(self, columns: list[str]) -> pa.Schema:
        """Those that every batch with these columns gains. It runs the model on one word."""
        return self._answerer.added_fields(columns)

    @naming_keywords()
    def records(self, rows: list[Any]) -> list[dict[str, Any]]:
        """The records of texts, pairs or dicts, any of which may be None."""
        first = next((row for row in rows if row is not None), "")
        if isinstance(first, Mapping):
            present = dict.fromkeys(name for row in rows for name in row or ())
            names = self._answerer.text_columns(list(present))
            columns = [[(row or {}).get(name) for row in rows] for name in names]
        elif isinstance(first, str | bytes):
            columns = [rows]
        else:
            columns = [[row[place] if row else None for row in rows] for place in range(len(first))]
        texts = pa.table(columns, names=list(map(str, range(len(columns)))))
        return self._answerer.records(texts).to_pylist(maps_as_pydicts="strict")

    def __getstate__(self) -> dict[str, Any]:
        return {name: own for name, own in vars(self).items() if name != "_answerer"}

    @cached_property
    def _answerer(self) -> BatchAnswerer:
        return BatchAnswerer(answerer_for(self._address.load(), self._request), self._text)
