"""The files, or the Parquet row groups, that one of several jobs reads."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tfbert._data.readers.arrow import PARQUET, row_group_sizes
from tfbert._data.readers.file import File


class ShardFile(NamedTuple):
    """One of the files that make a table. It is not touched until it is opened."""

    name: str  # below their folder
    size: int
    open: Callable[[], File]


class JobShare(NamedTuple):
    row_groups: dict[int, list[int] | None]  # by the number of each member to read. None is all
    words: str  # empty if the files cannot be shared out, so that each job must read them all


def own_share(members: list[ShardFile], job: int, jobs: int) -> JobShare:
    whole = JobShare(dict.fromkeys(range(len(members))), "")
    if jobs == 1:
        return whole
    if len(members) >= jobs:
        own = _block([member.size for member in members], job, jobs)
        return JobShare(
            dict.fromkeys(own), f"files {own[0] + 1:,} to {own.stop:,} of {len(members):,}"
        )
    files = [member.open() for member in members]
    if not all(file.head(4) == PARQUET for file in files):
        return whole
    groups = [
        (number, group, rows)
        for number, file in enumerate(files)
        for group, rows in enumerate(row_group_sizes(file))
        if rows
    ]
    if len(groups) < jobs:
        return whole
    own = _block([rows for *_, rows in groups], job, jobs)
    by_member = defaultdict(list)
    for number, group, _ in groups[own.start : own.stop]:
        by_member[number].append(group)
    return JobShare({**by_member}, f"row groups {own[0] + 1:,} to {own.stop:,} of {len(groups):,}")


def _block(sizes: list[int], job: int, jobs: int) -> range:
    """Return one of `jobs` consecutive blocks of similar size. None is empty."""
    middles = np.cumsum(sizes) - np.divide(sizes, 2)
    starts = np.searchsorted(middles, np.arange(jobs) * sum(sizes) / jobs)
    spare = np.maximum.accumulate(np.clip(starts - np.arange(jobs), 0, len(sizes) - jobs))
    edges = [*(spare + np.arange(jobs)).tolist(), len(sizes)]
    return range(edges[job], edges[job + 1])
