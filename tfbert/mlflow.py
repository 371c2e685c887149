"""What `mlflow.pyfunc.load_model` calls. Logged models name this module, so it must not move."""

from typing import Any

from tfbert._api.model import load


class _PyfuncModel:
    def __init__(self, path: str) -> None:
        self._model = load(path)

    def predict(self, data: Any, params: dict[str, Any] | None = None) -> Any:
        """Return a DataFrame with a record in each row."""
        import pandas as pd

        records = self._model.predict([data] if isinstance(data, str) else data, **params or {})
        return pd.DataFrame(records, index=data.index if isinstance(data, pd.DataFrame) else None)


def _load_pyfunc(path: str) -> _PyfuncModel:
    return _PyfuncModel(path)
