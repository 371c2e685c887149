"""Whether columns that one file knew by number mean the same in another."""

from tfbert._base.errors import TfbertError
from tfbert._base.options import option
from tfbert._data.columns.profiles import profile
from tfbert._data.columns.token_ids import holds_ids
from tfbert._data.readers.header import NUMBER
from tfbert._data.readers.table import Table


def positions_hold_text(table: Table, names: tuple[str, ...]) -> bool:
    for name in filter(str.isdecimal, names):
        column = profile(table, table.require(name, "text"))
        if column.holds_dates:
            return False
        if column.is_prose or column.is_list or holds_ids(table, column.index):
            continue
        if column.is_bookkeeping or column.share(NUMBER) > 0.9:
            return False
        others = (profile(table, index) for index in range(len(table.names)))
        prose = (other for other in others if other.is_prose and not other.is_bookkeeping)
        prose_names = (table.name_of(other.index) for other in prose)
        likelier = [other for other in prose_names if other not in names]
        if not likelier:
            continue
        if column.could_be_label or set(column.cells) <= set(table.reading.model_labels):
            return False
        raise TfbertError(
            f"{table.source} could be read as the texts in {name}, but {likelier[0]} has the "
            f"sentences. Say which you mean with {option('text', name)} or "
            f"{option('text', likelier[0])}."
        )
    return True
