"""Fine-tune and run BERT-family models on TensorFlow and Keras 3, with PyTorch's results.

The names in `__all__` and the commands are public. Everything else is private.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tfbert._api.model import Model, Run, fit, load
    from tfbert._base.errors import TfbertError
    from tfbert._config.run_config import RunConfig

__version__ = "0.1.0"
__all__ = ["Model", "Run", "RunConfig", "TfbertError", "fit", "load"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `--help` does not wait for NumPy and Arrow.
    if name not in __all__:
        raise AttributeError(f"module 'tfbert' has no attribute {name!r}")
    home = {"RunConfig": "_config.run_config", "TfbertError": "_base.errors"}.get(
        name, "_api.model"
    )
    return getattr(_import_module(f"tfbert.{home}"), name)
