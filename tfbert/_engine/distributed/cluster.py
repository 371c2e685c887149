"""Workers that talk through MultiWorkerMirroredStrategy's sums."""

import io
import json
import os
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import tensorflow as tf

from tfbert._base.console import fail, stage
from tfbert._base.errors import TfbertError, WorkerLost
from tfbert._base.options import option
from tfbert._base.private_names import has_started, limit_waits, other_threads_running
from tfbert._base.worker_port import VARIABLE, closed_to_strangers
from tfbert._base.workers import Cluster, NamedArrays, Workers
from tfbert._engine.distributed.strategy import summed

_SECONDS_TO_JOIN = 600
_SECONDS_OF_SILENCE = 30  # after which a worker counts as dead
_BROKEN = (
    *(tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.CancelledError),
    *(tf.errors.DeadlineExceededError, tf.errors.UnknownError),
)

_joined: dict[str, "ClusterWorkers"] = {}  # TensorFlow joins once in a process


def join(cluster: Cluster, device: str) -> Workers:
    if repr(cluster) not in _joined:
        _joined[repr(cluster)] = ClusterWorkers(cluster, device)
    return _joined[repr(cluster)]


class ClusterWorkers(Workers):
    def __init__(self, cluster: Cluster, device: str) -> None:
        self.rank = cluster.addresses.index(cluster.address)
        self.count = len(cluster.addresses)
        resolver = tf.distribute.cluster_resolver.SimpleClusterResolver(
            tf.train.ClusterSpec(cluster.jobs), task_type=cluster.job, task_id=cluster.index
        )
        if has_started():
            raise TfbertError(
                "TensorFlow has already run in this process, so it cannot join the workers in "
                "TF_CONFIG. Call tfbert.fit before anything else that uses TensorFlow."
            )
        _require_free_port(cluster.address)
        if device == "cpu":
            tf.config.set_visible_devices([], "GPU")
        leader = f"/job:{next(iter(cluster.jobs))}/task:0"
        limit_waits(leader, 2 * _SECONDS_TO_JOIN, _SECONDS_OF_SILENCE)
        others = f"the other {self.count - 1} in TF_CONFIG"
        joining = stage("Joining", f"{others}, as worker {self.rank}")
        with closed_to_strangers(cluster), joining, _giving_up(others), other_threads_running():
            self.strategy = tf.distribute.MultiWorkerMirroredStrategy(resolver, _communication())
            self._each_step = tf.function(self._sum, autograph=False)
            self.gather(None)

    def sum(self, numbers: list[int]) -> list[int]:
        with self.needing_all():
            return self._each_step(np.array(numbers, np.float64)).numpy().astype(int).tolist()

    def gather(self, value: Any) -> list[Any]:
        return [json.loads(message) for message in self._exchange(json.dumps(value).encode())]

    def arrays_from_chief(self, arrays: NamedArrays) -> NamedArrays:
        for name, array in arrays if self.is_chief else ():
            file = io.BytesIO()
            np.savez(file, **{name: array}, allow_pickle=False)
            self._exchange(file.getvalue())
            yield name, array
        while message := self._exchange(b"")[0]:
            yield from np.load(io.BytesIO(message), allow_pickle=False).items()

    @contextmanager
    def needing_all(self) -> Iterator[None]:
        try:
            yield
        except _BROKEN:
            raise WorkerLost(
                "another worker has died or cannot be reached; its own output may say why. Start "
                f"all workers again with {option('resume', True)}. Their number may change."
            ) from None

    def _exchange(self, message: bytes) -> list[bytes]:
        """Return every worker's message, by way of a sum in float64, which every device can do.

        Each worker writes its bytes into its own part of an array of zeros.
        """
        sizes = np.eye(self.count)[self.rank] * len(message)
        with self.needing_all():
            sizes = self._sum(sizes).numpy().astype(np.int64)
            starts = np.cumsum([0, *(sizes + 3) // 4])
            words = np.zeros(starts[-1] + 1)
            own = np.frombuffer(message + b"\0" * (-len(message) % 4), "<u4")
            words[starts[self.rank] : starts[self.rank + 1]] = own
            words = self._sum(words).numpy().astype("<u4")
        return [words[starts[i] :].view(np.uint8)[:n].tobytes() for i, n in enumerate(sizes)]

    def _sum(self, numbers: Any) -> tf.Tensor:
        def own(local: int) -> list[tf.Tensor]:
            return [tf.identity(numbers) if local == 0 else tf.zeros_like(numbers)]

        return summed(self.strategy, own, lambda local, sums: sums[0])


def _communication() -> Any:
    """Choose NCCL for GPUs. By default, the strategy sums over gRPC even between them."""
    experimental = tf.distribute.experimental
    ways = experimental.CommunicationImplementation
    way = ways.NCCL if tf.config.get_visible_devices("GPU") else ways.AUTO
    return experimental.CommunicationOptions(implementation=way)


def _require_free_port(address: str) -> None:
    try:
        socket.create_server(("localhost", int(address.rpartition(":")[2]))).close()
    except OSError as error:
        raise TfbertError(
            f"this worker cannot listen at {address}: {os.strerror(error.errno or 0)}. Stop the "
            "process that has the port, or give another one in TF_CONFIG."
        ) from None


@contextmanager
def _giving_up(others: str) -> Iterator[None]:
    """Exit if joining takes too long. TensorFlow waits in C++, where no exception can reach it."""

    def give_up() -> None:
        fail(
            f"not all of {others} joined within {_SECONDS_TO_JOIN} s. Check that they have "
            "started, have as many GPUs as this one, and can reach each other's ports. One that "
            f"calls from another address than TF_CONFIG's needs its network in {VARIABLE}."
        )
        sys.stderr.flush()
        os._exit(1)

    timer = threading.Timer(_SECONDS_TO_JOIN, give_up)
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
