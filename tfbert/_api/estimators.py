"""`fit` and `load` as scikit-learn estimators."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted

from tfbert._api.fit import fit
from tfbert._api.model import Model, load
from tfbert._base.errors import TfbertError
from tfbert._settings.shared import RUNTIME


class _TextEstimator(BaseEstimator):
    """X holds texts, or pairs of texts. `settings` are any further ones of `tfbert.fit`."""

    def __init__(
        self,
        model: str | os.PathLike[str] = "sentence-transformers/all-MiniLM-L6-v2",
        *,
        epochs: int = 3,
        batch_size: int = 32,
        learning_rate: float | None = None,
        max_length: int | None = None,
        seed: int = 42,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        self.model = model
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.max_length = max_length
        self.seed = seed
        self.settings = settings

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.one_d_array = True
        tags.input_tags.two_d_array = False  # which means one of numbers
        tags.target_tags.multi_output = True
        if tags.classifier_tags:
            tags.classifier_tags.multi_label = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the model's files, and so needs no folder."""
        state = super().__getstate__()
        return {name: value for name, value in state.items() if name != "_loaded"}

    def _fit(self, texts: Any, targets: np.ndarray, weights: Any, task: str) -> Self:
        columns = _text_columns(texts)
        check_consistent_length(columns["text"], targets, weights)
        by_label = targets.reshape(len(targets), -1).T
        labels = {f"label_{number}": values.tolist() for number, values in enumerate(by_label)}
        settings = self.get_params(deep=False)
        settings = {"holdout": 0, "head": "new"} | settings | dict(settings["settings"] or {})
        del settings["settings"]
        with tempfile.TemporaryDirectory() as folder:
            run = fit(
                train=columns | labels,
                text=list(columns),
                label=list(labels),
                task=task,
                sample_weight=weights,
                out=Path(folder, "run"),
                **settings,
            )
            saved = run.path / "model"
            files = filter(Path.is_file, saved.rglob("*"))
            self.files_ = {file.relative_to(saved).as_posix(): file.read_bytes() for file in files}
        self._loaded: tuple[Model, Any] | None = None
        return self

    def _records(self, texts: Any) -> list[dict[str, Any]]:
        check_is_fitted(self, "files_")
        if getattr(self, "_loaded", None) is None:
            folder = tempfile.TemporaryDirectory()  # it lasts as long as the model
            for name, content in self.files_.items():
                Path(folder.name, name).parent.mkdir(exist_ok=True)
                Path(folder.name, name).write_bytes(content)
            runtime = {
                name: value for name, value in (self.settings or {}).items() if name in RUNTIME
            }
            self._loaded = load(folder.name, **runtime), folder
        assert self._loaded
        columns = _text_columns(texts)
        return self._loaded[0].predict(columns, text=list(columns)) if len(columns["text"]) else []


class TextClassifier(ClassifierMixin, _TextEstimator):
    """Fine-tunes a classifier. A matrix of 0 and 1 as y makes it multi-label."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        y = _targets(y, dtype=None)
        check_classification_targets(y)
        if type_of_target(y) == "multiclass-multioutput":
            raise ValueError("a matrix as y must hold 0 and 1. Fit a classifier for each column.")
        self.is_multilabel_ = y.ndim == 2 and y.shape[1] > 1
        if self.is_multilabel_:
            self.classes_ = np.arange(y.shape[1])
            return self._fit(X, y, sample_weight, "multilabel")
        self.classes_, indices = np.unique(y.ravel(), return_inverse=True)
        return self._fit(X, indices, sample_weight, "classification")

    def predict_proba(self, X: Any) -> np.ndarray:
        """An empty text gets NaN."""
        records = self._records(X)
        unknown = dict.fromkeys(self.classes_.tolist(), np.nan)
        scores = [record["scores"] or unknown for record in records]
        return np.array([list(each.values()) for each in scores]).reshape(-1, len(self.classes_))

    def predict(self, X: Any) -> np.ndarray:
        """An empty text gets None, which makes the result an array of objects."""
        records = self._records(X)
        is_null = [record["scores"] is None for record in records]
        if self.is_multilabel_:
            names = [f"label_{number}" for number in self.classes_]
            found = np.array([[n in (r["labels"] or ()) for n in names] for r in records], int)
            found = found.reshape(-1, len(names))
        else:
            found = self.classes_[[int(record["label"] or 0) for record in records]]
        if any(is_null):
            found = found.astype(object)
            found[is_null] = None
        return found


class TextRegressor(RegressorMixin, _TextEstimator):
    """Fine-tunes a regression of one number for each text, or of several."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        return self._fit(X, _targets(y, dtype=np.float64), sample_weight, "regression")

    def predict(self, X: Any) -> np.ndarray:
        """An empty text gets NaN."""
        records = self._records(X)
        assert self._loaded
        names = self._loaded[0].labels
        if len(names) < 2:
            return np.array([record["value"] for record in records], float)
        unknown = dict.fromkeys(names, np.nan)
        rows = [list((record["values"] or unknown).values()) for record in records]
        return np.array(rows).reshape(-1, len(names))


def _targets(y: Any, dtype: Any) -> np.ndarray:
    if y is None:
        raise ValueError("this estimator requires y to be passed, but the target y is None")
    dense = y.toarray() if sparse.issparse(y) else y
    return check_array(dense, dtype=dtype, ensure_2d=False, input_name="y")


def _text_columns(texts: Any) -> dict[str, list[str]]:
    array = np.asarray(texts, object)
    if array.ndim == 0 or array.ndim > 2 or array.size > 2 * len(array):
        raise TfbertError("X must hold a text in each row, or a pair. Give a list, or one column.")
    columns = array.T if array.ndim == 2 else [array]
    return dict(zip(("text", "text_pair"), map(list, columns), strict=False))
