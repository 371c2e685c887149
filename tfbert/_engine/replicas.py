"""A step on several devices. Each has a whole trainer, and only their sums cross between them."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import tensorflow as tf

from tfbert._base.workers import Workers
from tfbert._data.batching.batch import layout_of
from tfbert._engine.optimizer import Tensors
from tfbert._engine.runtime import Runtime
from tfbert._engine.trainer import MicroBatch, Trainer
from tfbert._families.family import Arrays
from tfbert._memory.plan import MemoryPlan
from tfbert._specs.job import Job


def strategy_for(runtime: Runtime, workers: Workers) -> tf.distribute.Strategy | None:
    """None for one device."""
    if workers.strategy:
        return workers.strategy
    devices = tuple(device.name for device in tf.config.list_logical_devices(runtime.device))
    return _mirrored(devices) if len(devices) > 1 else None


@cache
def _mirrored(devices: tuple[str, ...]) -> tf.distribute.Strategy:
    """A second one in a process would number its sums as the first did, and they would clash."""
    return tf.distribute.MirroredStrategy(list(devices))


def summed(
    strategy: tf.distribute.Strategy,
    before: Callable[[int], list[tf.Tensor]],
    after: Callable[[int, list[tf.Tensor]], Any],
) -> Any:
    """On each local device, by its number: `before`, a sum over all replicas, and `after`.

    Returns the first device's result.
    """
    count = len(strategy.extended.worker_devices)
    numbers = strategy.experimental_distribute_values_from_function(
        lambda context: context.replica_id_in_sync_group % count
    )

    @tf.autograph.experimental.do_not_convert
    def on_replica(local: int) -> Any:
        return after(local, tf.distribute.get_replica_context().all_reduce("SUM", before(local)))

    return strategy.experimental_local_results(strategy.run(on_replica, (numbers,)))[0]


class Replicated(Trainer):
    """The first device's trainer, which leads those of this process's other devices.

    XLA cannot compile a reduction on a CPU, so that lies between two compiled programs.
    """

    def __init__(
        self,
        job: Job,
        runtime: Runtime,
        tensors: Arrays,
        memory: MemoryPlan,
        strategy: tf.distribute.Strategy,
        rank: int,
    ) -> None:
        count = len(strategy.extended.worker_devices)
        self._others = [
            Trainer(job, replace(runtime, index=index), dict(tensors), memory)
            for index in range(1, count)
        ]
        super().__init__(job, runtime, tensors, memory)
        self._strategy, own = strategy, count * memory.micro_batches
        self.share = range(rank * own, (rank + 1) * own)
        self._whole_step = tf.function(self._on_all, autograph=False)

    @property
    def replicas(self) -> list[Trainer]:
        return [self, *self._others]

    def step(self, *parts: MicroBatch) -> Tensors:
        self.layouts.add(layout_of(parts[0][0]))
        return self._call(self._whole_step, parts)

    def restore(self, arrays: Iterable[tuple[str, np.ndarray]]) -> None:
        states = [replica.state for replica in self.replicas]
        for name, array in arrays:
            for state in states:
                state[name].assign(array)

    def _on_all(self, parts: tuple[MicroBatch, ...]) -> Tensors:
        def accumulate(local: int) -> list[tf.Tensor]:
            replica, count = self.replicas[local], self.memory.micro_batches
            for part in parts[local * count :][:count]:
                replica._program(*part)
            return [variable.read_value() for variable in replica._sums.values()]

        def apply(local: int, sums: list[tf.Tensor]) -> Tensors:
            replica = self.replicas[local]
            for variable, value in zip(replica._sums.values(), sums, strict=True):
                variable.assign(value, read_value=False)
            return replica._finish()

        return summed(self._strategy, accumulate, apply)
