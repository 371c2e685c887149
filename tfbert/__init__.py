"""Fine-tune and run BERT-family models on TensorFlow and Keras 3, with PyTorch's results.

The names in `__all__` and the commands are public. Everything else is private.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING, Any

from tfbert._base.keras_hook import watch_for_keras as _watch_for_keras

if TYPE_CHECKING:
    from tfbert._api.batch_predictor import BatchPredictor
    from tfbert._api.estimators import TextClassifier, TextRegressor
    from tfbert._api.fit import fit
    from tfbert._api.index import Index
    from tfbert._api.model import Model, load
    from tfbert._api.tokenizer import Tokenizer
    from tfbert._base.errors import TfbertError
    from tfbert._config.run_config import RunConfig
    from tfbert._keras.dataset import dataset
    from tfbert._keras.encoder import Encoder
    from tfbert._keras.export import export_keras
    from tfbert._keras.optimizer import AdamW
    from tfbert._training.train import Run

__version__ = "0.1.0"
__all__ = [
    "AdamW",
    "BatchPredictor",
    "Encoder",
    "Index",
    "Model",
    "Run",
    "RunConfig",
    "TextClassifier",
    "TextRegressor",
    "TfbertError",
    "Tokenizer",
    "dataset",
    "export_keras",
    "fit",
    "load",
]
_ADAPTERS = ("spark", "beam", "ray")
_HOMES = {
    "AdamW": "_keras.optimizer",
    "BatchPredictor": "_api.batch_predictor",
    "Encoder": "_keras.encoder",
    "Index": "_api.index",
    "Model": "_api.model",
    "Run": "_training.train",
    "RunConfig": "_config.run_config",
    "TextClassifier": "_api.estimators",
    "TextRegressor": "_api.estimators",
    "TfbertError": "_base.errors",
    "Tokenizer": "_api.tokenizer",
    "dataset": "_keras.dataset",
    "export_keras": "_keras.export",
    "fit": "_api.fit",
    "load": "_api.model",
}

_watch_for_keras()


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `--help` does not wait for NumPy and Arrow.
    if name in _ADAPTERS:
        return _import_module(f"tfbert.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'tfbert' has no attribute {name!r}")
    return getattr(_import_module(f"tfbert.{_HOMES[name]}"), name)
