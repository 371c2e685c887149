"""The model that a command's flags describe."""

import argparse

from tfbert._config.command_line import LOADING, given
from tfbert._config.settings import PREDICTION_PRECISION, PREPROCESSING, checked
from tfbert._inference.loaded_model import Inference


def model_from_flags(options: argparse.Namespace) -> Inference:
    settings = given(options, LOADING)
    return Inference(
        checked("model", options.model),
        given(options, PREPROCESSING),
        device=settings.get("device", "auto"),
        precision=PREDICTION_PRECISION.check("precision", options.precision),
        xla=settings.get("xla", "auto"),
        revision=settings.get("revision"),
        memory_limit=settings.get("memory_limit"),
        pooling=settings.get("pooling"),
    )
