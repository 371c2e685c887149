"""The records of rows that have no text to predict from."""

from collections.abc import Iterable

from tfbert._contracts.labels import Record


class NullRecord(Record):
    """Every field is None. A table's writer takes its columns and their types from `shape`."""

    def __init__(self, shape: Record) -> None:
        super().__init__(dict.fromkeys(shape))
        self.shape = shape


def nulled(records: list[Record], are_null: Iterable[bool]) -> list[Record]:
    rows = zip(records, are_null, strict=True)
    return [NullRecord(shape_of(record)) if is_null else record for record, is_null in rows]


def after(ids: Record, record: Record) -> Record:
    """Return a record that begins with copied cells."""
    if not isinstance(record, NullRecord):
        return ids | record
    joined = NullRecord(ids | record.shape)
    joined.update(ids)
    return joined


def shape_of(record: Record) -> Record:
    return record.shape if isinstance(record, NullRecord) else record
