"""Python's and JSON's records become columns without losing a value."""

from collections import OrderedDict

import numpy as np
import pytest

from tfbert._base.errors import TfbertError
from tfbert._data.readers.records import from_python


def column(records, name):
    table = from_python(records)
    return table.typed(table.find(name)).to_pylist()


def test_a_dotted_key_and_a_nested_field_share_a_column():
    records = [
        {"user.name": "flat"},
        {"user": {"name": "nested"}},
        {"user.name": "both", "user": {"name": "both"}},
    ]
    assert column(records, "user.name") == ["flat", "nested", "both"]


def test_two_values_for_one_column_are_refused():
    with pytest.raises(TfbertError, match=r"'user\.name'.*Rename one"):
        from_python([{"user.name": "flat", "user": {"name": "nested"}}])


def test_any_nested_mapping_gives_columns():
    assert column([{"meta": OrderedDict(label="good")}], "meta.label") == ["good"]


def test_an_array_of_one_number_is_that_number():
    records = [{"label": np.array(1)}, {"label": np.array(0.5)}, {"label": np.array(np.nan)}]
    assert column(records, "label") == ["1", "0.5", None]


def test_whole_numbers_keep_their_type_where_the_first_record_lacks_them():
    assert column([{"text": "a"}, {"text": "b", "id": 7}], "id") == [None, 7]
