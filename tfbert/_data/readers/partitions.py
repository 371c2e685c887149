"""Hive's partitions: folders such as `lang=en`, which give a column to the files in them."""

import re
from dataclasses import dataclass, replace
from typing import Self
from urllib.parse import unquote

import pyarrow as pa

from tfbert._data.readers.table import TEXT, Table

_MISSING = "__HIVE_DEFAULT_PARTITION__"
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def partition_values(name: str) -> dict[str, str | None]:
    """`name` is a file's, below the data set's folder."""
    pairs = (folder.split("=", 1) for folder in name.split("/")[:-1] if "=" in folder)
    return {unquote(key): None if value == _MISSING else unquote(value) for key, value in pairs}


def without_partitions(name: str) -> str:
    """Only a partition that is named `split` stays, as the folder of a split would."""
    *folders, file = name.split("/")
    return "/".join([*(own for own in folders if "=" not in own or own.startswith("split=")), file])


@dataclass(frozen=True)
class Partitions:
    keys: tuple[str, ...]
    integers: frozenset[str]

    @classmethod
    def of(cls, names: list[str]) -> Self:
        values = list(map(partition_values, names))
        keys = tuple(dict.fromkeys(key for own in values for key in own))
        integers = (
            key for key in keys if all(_INTEGER.fullmatch(own.get(key) or "0") for own in values)
        )
        return cls(keys, frozenset(integers))

    def added_to(self, table: Table, name: str) -> Table:
        """A column that the file has too stays as it is there."""
        values = partition_values(name)
        for key in self.keys:
            if key not in table.names:
                cells = pa.repeat(pa.scalar(values.get(key), TEXT), len(table))
                table = table.with_column(key, pa.chunked_array([cells]))
                table = replace(table, integers=table.integers | self.integers & {key})
        return table
