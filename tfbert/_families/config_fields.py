"""A config.json, read with transformers' defaults and checked field by field."""

import math
from collections.abc import Mapping
from typing import Any

from tfbert._base.errors import TfbertError, listing

# These change the model in every family. A family's own such fields are refused in its file.
UNSUPPORTED_FIELDS = ("quantization_config", "is_causal", "per_layer_config")
# From transformers' names to ours.
_ACTIVATIONS = {
    "gelu": "gelu",
    "gelu_python": "gelu",
    "gelu_new": "gelu_tanh",
    "gelu_fast": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
    "gelu_accurate": "gelu_tanh",
    "silu": "silu",
    "swish": "silu",
    "relu": "relu",
    "tanh": "tanh",
}
_MOST_LAYERS = 1000
_LARGEST_SIZE = 100_000_000


class ConfigFields:
    def __init__(self, config: Mapping[str, Any], source: str) -> None:
        self._config = config
        self._source = source

    def with_defaults(self, defaults: Mapping[str, Any]) -> "ConfigFields":
        return ConfigFields({**defaults, **self._config}, self._source)

    def overridden(self, fields: Mapping[str, Any]) -> "ConfigFields":
        return ConfigFields({**self._config, **fields}, self._source)

    def without(self, name: str) -> "ConfigFields":
        config = {key: value for key, value in self._config.items() if key != name}
        return ConfigFields(config, self._source)

    def spelling(self, name: str, alias: str) -> str:
        """Return the name to read a field by. In transformers, its alias wins if both are set."""
        return alias if alias in self._config else name

    def get(self, name: str, default: Any = None) -> Any:
        return self._config.get(name, default)

    def choice(self, name: str, *known: Any) -> Any:
        """Return one of the `known` values. The first is the default."""
        value = self.get(name, known[0])
        if value not in known:
            raise self.refuse(name, f"tfbert has {listing(known)}")
        return value

    def token_id(self, name: str, default: int) -> int:
        value = self._unless_null(name, default)
        if type(value) is not int or not 0 <= value < self.get("vocab_size", _LARGEST_SIZE):
            raise self.refuse(name, "it must be one token id")
        return value

    def count(self, name: str, default: int) -> int:
        value = self.get(name, default)
        most = _MOST_LAYERS if name.endswith("layers") else _LARGEST_SIZE
        if type(value) is not int or not 1 <= value <= most:
            raise self.refuse(name, f"it must be a whole number from 1 to {most:,}")
        return value

    def optional_count(self, name: str) -> int | None:
        return None if self.get(name) is None else self.count(name, 0)

    def num_heads(self, name: str, width: int) -> int:
        heads = self.count(name, 12)
        if width % heads:
            raise self.refuse(name, f"it must divide the model's width, {width}")
        return heads

    def fraction(self, name: str, default: float) -> float:
        value = self._unless_null(name, default)
        if type(value) not in (int, float) or not 0 <= value < 1:
            raise self.refuse(name, "it must be a number from 0 up to, but not, 1")
        return float(value)

    def number(self, name: str, default: float, least: float = -math.inf) -> float:
        value = self._unless_null(name, default)
        if type(value) not in (int, float) or not math.isfinite(value):
            raise self.refuse(name, "it must be a number")
        if value < least:
            raise self.refuse(name, f"it must be {least} or more")
        return float(value)

    def pad_id(self, default: int) -> int | None:
        value = self.get("pad_token_id", default)
        if value is not None and (type(value) is not int or value < 0):
            raise self.refuse("pad_token_id", "it must be a token id")
        return value

    def activation(self, name: str) -> str:
        value = str(self.get(name, "gelu"))
        if value not in _ACTIVATIONS:
            raise self.refuse(name, f"tfbert has {listing(_ACTIVATIONS, most=20)}")
        return _ACTIVATIONS[value]

    def refuse_if_set(self, *names: str) -> None:
        for name in names:
            if self.get(name):
                raise self.refuse(name, "tfbert does not support that")

    def refuse(self, name: str, reason: str) -> TfbertError:
        """Return the error for a field's value, which the caller raises."""
        return TfbertError(
            f"the config of {self._source} sets {name} to {listing([self.get(name)])}, "
            f"but {reason}. Correct it, or choose another checkpoint."
        )

    def _unless_null(self, name: str, default: Any) -> Any:
        value = self.get(name)
        return default if value is None else value
