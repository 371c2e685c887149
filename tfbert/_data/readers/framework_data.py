"""Tensors and data sets of other libraries, as plain Python. It imports none of them."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from tfbert._base.errors import TfbertError

_INFINITE = -1  # as the cardinality of a tf.data.Dataset


def as_plain(data: Any) -> Any:
    """Return rows or a dict of columns for a library's data, and anything else as it is."""
    if hasattr(data, "as_numpy_iterator"):
        return _dataset_rows(data)
    if hasattr(data, "with_format") and hasattr(data, "features"):  # Hugging Face's
        return data.with_format(None)
    if _is_tensor(data):
        return data.numpy()
    if isinstance(data, Mapping):
        if any(hasattr(value, "with_format") for value in data.values()):
            raise TfbertError('this data set has several splits. Give one, as in data["train"].')
        return {name: each.numpy() if _is_tensor(each) else each for name, each in data.items()}
    if isinstance(data, tuple) and any(map(_is_tensor, data)):
        return as_plain(_columns(data))
    return data


def class_names_of(data: Any) -> dict[str, tuple[str, ...]]:
    """Return the names that a Hugging Face data set gives to the numbers in its columns."""
    names = {}
    features = getattr(data, "features", None) if hasattr(data, "with_format") else None
    for column, feature in (features or {}).items():
        classes = getattr(getattr(feature, "feature", feature), "names", None)
        if classes:
            names[column] = tuple(classes)
    return names


def _is_tensor(value: Any) -> bool:
    return hasattr(value, "numpy") and hasattr(value, "dtype")


def _columns(element: Any) -> dict[Any, Any]:
    """Name the parts of (features, labels), as Keras has them, or number those of any tuple."""
    if isinstance(element, Mapping):
        return dict(element)
    if not isinstance(element, tuple):
        return {"text": element}
    if len(element) == 2:
        features, labels = element
        label_columns = dict(labels) if isinstance(labels, Mapping) else {"label": labels}
        return _columns(features) | label_columns
    return dict(enumerate(element))


def _dataset_rows(data: Any) -> Iterator[dict[Any, Any]]:
    if data.cardinality() == _INFINITE:
        raise TfbertError("this tf.data.Dataset repeats for ever. Remove repeat(), and set epochs.")
    specs = _columns(data.element_spec).values()
    is_batched = all(spec.shape.rank for spec in specs) and not _holds_words(data)
    for element in (data.unbatch() if is_batched else data).as_numpy_iterator():
        yield {name: np.asarray(value).tolist() for name, value in _columns(element).items()}


def _holds_words(data: Any) -> bool:
    specs = _columns(data.element_spec)
    return any(specs[name].shape.rank == 1 for name in ("tokens", "words") if name in specs)
