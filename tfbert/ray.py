"""Predictions for Ray Data's `map_batches`."""

from typing import Any

from tfbert._api.batch_predictor import BatchPredictor
from tfbert._base.extras import require_extra
from tfbert._base.hardware import limit_cores

require_extra("ray", "ray", "tfbert.ray")

__all__ = ["Predictor"]


class Predictor:
    """Adds the record's columns to each batch. The arguments are `BatchPredictor`'s."""

    def __init__(self, model: Any, text: str | list[str] | None = None, **options: Any) -> None:
        import ray

        if ray.is_initialized() and ray.get_runtime_context().get_actor_id():
            limit_cores(
                max(1, int(ray.get_runtime_context().get_assigned_resources().get("CPU", 1)))
            )
        self._predictor = BatchPredictor(model, text, **options)

    def __call__(self, batch: Any) -> Any:
        from ray.data.block import BlockAccessor

        return self._predictor(
            BlockAccessor.for_block(BlockAccessor.batch_to_block(batch)).to_arrow()
        )
