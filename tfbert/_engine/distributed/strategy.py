"""The tf.distribute strategy that joins a run's devices, and a sum over them."""

from collections.abc import Callable
from functools import cache
from typing import Any

import tensorflow as tf

from tfbert._base.workers import Workers
from tfbert._engine.runtime import Runtime


def strategy_for(runtime: Runtime, workers: Workers) -> tf.distribute.Strategy | None:
    """Return the strategy over all workers or local devices, or None if there is one device."""
    if workers.strategy:
        return workers.strategy
    devices = tuple(device.name for device in tf.config.list_logical_devices(runtime.device))
    return _mirrored(devices) if len(devices) > 1 else None


@cache
def _mirrored(devices: tuple[str, ...]) -> tf.distribute.Strategy:
    """Cached, since a second strategy would reuse the first one's keys for its all-reduces."""
    return tf.distribute.MirroredStrategy(list(devices))


def summed(
    strategy: tf.distribute.Strategy,
    before: Callable[[int], list[tf.Tensor]],
    after: Callable[[int, list[tf.Tensor]], Any],
) -> Any:
    """Sum the tensors that `before` gives over all replicas, and pass the sums to `after`.

    Both run on each local device, and are given its number. Return the first device's result.
    """
    count = len(strategy.extended.worker_devices)
    numbers = strategy.experimental_distribute_values_from_function(
        lambda context: context.replica_id_in_sync_group % count
    )

    @tf.autograph.experimental.do_not_convert
    def on_replica(local: int) -> Any:
        return after(local, tf.distribute.get_replica_context().all_reduce("SUM", before(local)))

    return strategy.experimental_local_results(strategy.run(on_replica, (numbers,)))[0]
