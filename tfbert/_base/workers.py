"""The processes that train one run together, as TF_CONFIG names them. No framework."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfbert._base.errors import TfbertError, WorkerLost, listing

_JOBS = ("chief", "worker")
_EXAMPLE = '{"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}'

NamedArrays = Iterable[tuple[str, np.ndarray]]


@dataclass(frozen=True)
class Cluster:
    jobs: dict[str, list[str]]  # each one's addresses, the chief's first
    job: str
    index: int

    @property
    def addresses(self) -> list[str]:
        return [address for addresses in self.jobs.values() for address in addresses]

    @property
    def address(self) -> str:
        return self.jobs[self.job][self.index]


def read_cluster() -> Cluster | None:
    """Return the cluster in TF_CONFIG, or None if this process is alone."""

    def wrong(problem: str) -> TfbertError:
        return TfbertError(f"TF_CONFIG {problem}. Unset it, or set it like {_EXAMPLE}.")

    try:
        given = json.loads(os.environ.get("TF_CONFIG", "").strip() or "{}")
        jobs = given.get("cluster")
        if not jobs:
            return None
        jobs = {name: [*addresses] for name, addresses in jobs.items() if addresses}
        job = given["task"]["type"]
        index = int(given["task"]["index"])
    except (ValueError, TypeError, KeyError, AttributeError):
        raise wrong("is not JSON with a cluster and a task") from None
    # Kubeflow's other name for a chief.
    jobs = {name.replace("master", "chief"): addresses for name, addresses in jobs.items()}
    job = str(job).replace("master", "chief")
    others = jobs.keys() - _JOBS
    if others:
        raise wrong(f"has the job {listing(others)}, and tfbert has only a chief and workers")
    if len(jobs.get("chief", ())) > 1:
        raise wrong("has several chiefs")
    if not 0 <= index < len(jobs.get(job, ())):
        raise wrong(f"makes this process {job} {index}, which its cluster does not have")
    cluster = Cluster({name: jobs[name] for name in _JOBS if name in jobs}, job, index)
    addresses = cluster.addresses
    for address in addresses:
        port = re.fullmatch(r"\S+:(\d{1,5})", str(address))
        if not (port and 0 < int(port[1]) < 2**16) or addresses.count(address) > 1:
            raise wrong(f"has {listing([address])}, but each task needs a HOST:PORT of its own")
    return cluster if len(addresses) > 1 else None


class Workers:
    """One process alone. With several, each must make the same calls in the same order."""

    rank = 0
    count = 1
    strategy: Any = None

    @property
    def is_chief(self) -> bool:
        return self.rank == 0

    def sum(self, numbers: list[int]) -> list[int]:
        return numbers

    def gather(self, value: Any) -> list[Any]:
        """Every worker's `value`, which JSON must be able to hold."""
        return [value]

    def from_chief(self, value: Any) -> Any:
        return self.gather(value if self.is_chief else None)[0]

    def arrays_from_chief(self, arrays: NamedArrays) -> NamedArrays:
        return arrays

    def needing_all(self) -> AbstractContextManager[None]:
        """Around work that fails if a worker has died."""
        return nullcontext()

    @contextmanager
    def together(self) -> Iterator[None]:
        """A mistake that one worker finds in here stops them all, with its message."""
        try:
            yield
        except WorkerLost:
            raise
        except TfbertError as error:
            self.gather(str(error))
            raise
        for rank, message in enumerate(self.gather(None)):
            if message:
                raise TfbertError(f"on worker {rank}, {message}")


ALONE = Workers()
