"""Predictions for Beam's `RunInference`."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

from tfbert._api.batch_predictor import BatchPredictor
from tfbert._base.errors import TfbertError
from tfbert._base.extras import require_extra
from tfbert._base.hardware import limit_cores

require_extra("beam", "apache_beam", "tfbert.beam")

from apache_beam.ml.inference import base  # noqa: E402  (after the message for a missing extra)

__all__ = ["ModelHandler"]

# Texts pack better in large batches. Beam still sends a smaller one when a bundle ends.
_BATCH_SIZES = {"min_batch_size": 1024, "max_batch_size": 4096}


class ModelHandler(base.ModelHandler[Any, base.PredictionResult, BatchPredictor]):
    """Elements are texts, pairs or dicts, and each result's `inference` is its record.

    `threads` is for each worker process. The other arguments are `BatchPredictor`'s.
    """

    def __init__(
        self,
        model: Any,
        text: str | list[str] | None = None,
        *,
        threads: int | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        self._predictor = BatchPredictor(model, text, **options)
        self._threads = threads

    def load_model(self) -> BatchPredictor:
        # A runner sets this for the processes that it starts, of which each core gets one.
        is_one_of_several = "CONTROL_API_SERVICE_DESCRIPTOR" in os.environ
        if self._threads or is_one_of_several:
            limit_cores(self._threads or 1)
        return self._predictor

    def run_inference(
        self, batch: Sequence[Any], model: BatchPredictor, inference_args: Any = None
    ) -> Iterator[base.PredictionResult]:
        return map(base.PredictionResult, batch, model.records(list(batch)))

    def validate_inference_args(self, inference_args: Any) -> None:
        if inference_args:
            raise TfbertError("inference_args are not read. Give those settings to ModelHandler.")

    def batch_elements_kwargs(self) -> dict[str, int]:
        return _BATCH_SIZES
