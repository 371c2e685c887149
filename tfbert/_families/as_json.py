"""An architecture as plain values, for the config of a saved Keras model."""

from dataclasses import replace
from typing import Any

from pydantic import TypeAdapter

from tfbert._families.architecture import Architecture, HeadLayers
from tfbert._families.heads import HeadClass

_BODY = TypeAdapter(Architecture)
_HEADS = TypeAdapter(list[tuple[HeadClass, HeadLayers]])


def architecture_to_json(architecture: Architecture) -> dict[str, Any]:
    body = _BODY.dump_python(replace(architecture, heads={}), mode="json")
    return body | {"heads": _HEADS.dump_python(list(architecture.heads.items()), mode="json")}


def architecture_from_json(values: dict[str, Any]) -> Architecture:
    body = _BODY.validate_python(values | {"heads": {}})
    return replace(body, heads=dict(_HEADS.validate_python(values["heads"])))
