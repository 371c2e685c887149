"""From an Arrow batch to one with its records, whose schema does not depend on the rows."""

from threading import Lock

import pyarrow as pa

from tfbert._base.errors import TfbertError, listing
from tfbert._base.options import option
from tfbert._contracts.labels import Record
from tfbert._data.batching.tokens import chunks
from tfbert._data.columns.assignment import Names
from tfbert._data.columns.examples import Texts
from tfbert._data.readers.arrow import from_arrow
from tfbert._data.readers.records import FROM_PYTHON
from tfbert._data.readers.table import TEXT
from tfbert._inference.answerer import Answerer
from tfbert._inference.record_schema import record_schema

_PROBE = "a"


class BatchAnswerer:
    """Threads may share it."""

    def __init__(self, answerer: Answerer, text: Names) -> None:
        self._answerer = answerer
        self._text = text
        self._lock = Lock()
        self._schemas: dict[int, pa.Schema] = {}  # of the records, by the texts in a row

    def text_columns(self, names: list[str]) -> Names:
        """They follow from the names alone, since a guess from cells could differ by batch."""
        model = self._answerer.model
        wants_pairs = self._answerer.takes_pairs and (model.reads_pairs or model.is_cross_encoder)
        usual = ("text", "text_pair") if wants_pairs else ("text",)
        trained = tuple(model.trained_as.text[: len(usual)])
        only = tuple(names) if len(names) == len(usual) else ()
        for columns in [self._text] if self._text else [trained, usual, only]:
            if columns and all(names.count(name) == 1 for name in columns):
                return columns
        raise TfbertError(
            f"the data has the columns {listing(names, most=20)}. Name {len(usual)} of them with "
            f"{option('text')}."
        )

    def added_fields(self, names: list[str]) -> pa.Schema:
        """A field whose name is among the data's gets `predicted_` before it."""
        fields = []
        for field in self._schema(len(self.text_columns(names))):
            while field.name in names:
                field = field.with_name(f"predicted_{field.name}")
            fields.append(field)
        return pa.schema(fields)

    def __call__(self, batch: pa.RecordBatch | pa.Table) -> pa.RecordBatch | pa.Table:
        names = batch.schema.names
        records = self.records(batch.select(self.text_columns(names)))
        for field, column in zip(self.added_fields(names), records.columns, strict=True):
            batch = batch.append_column(field, column)
        return batch

    def records(self, texts: pa.RecordBatch | pa.Table) -> pa.RecordBatch:
        """`texts` has only the columns of text."""
        schema = self._schema(texts.num_columns)
        if not texts.num_rows:
            return pa.RecordBatch.from_pylist([], schema)
        table = from_arrow(pa.table(texts), "the batch", FROM_PYTHON)
        cells = self._answerer.model.task.columns.cells(table, list(range(texts.num_columns)))
        self._answerer.check(cells, table.at)
        return pa.RecordBatch.from_pylist(self._records(cells), schema)

    def _records(self, texts: Texts) -> list[Record]:
        answerer = self._answerer
        with self._lock, answerer.model.predicting(len(texts[0]) * answerer.runs) as predict:
            return [
                record
                for chunk in chunks(texts, answerer.runs)
                for record in answerer.records(answerer.outputs(chunk, predict), chunk)
            ]

    def _schema(self, texts: int) -> pa.Schema:
        if texts not in self._schemas:
            probe = (pa.chunked_array([[_PROBE]], TEXT),) * texts
            self._answerer.check(probe, str)
            self._schemas[texts] = record_schema(self._records(probe)[0])
        return self._schemas[texts]
