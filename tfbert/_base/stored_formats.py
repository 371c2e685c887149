"""The versions of all that tfbert stores, and the migrations from each to the next.

Version 2's files also say `format_version: 1`. So a migration from 1 runs on both, and may only
supply keys that are missing.
"""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from tfbert._base.errors import TfbertError

VERSION = 3
_KEY = "format_version"

StoredJson = dict[str, Any]
Migrations = Mapping[
    int, Callable[[StoredJson], StoredJson]
]  # by the version that each starts from


def stamped(content: Mapping[str, Any]) -> StoredJson:
    return {_KEY: VERSION, **content}


def upgraded(content: Any, path: Path, migrations: Migrations | None = None) -> StoredJson:
    """Return a stored file's content in today's form, without its version."""
    version = content.get(_KEY) if isinstance(content, dict) else None
    if type(version) is not int or not 1 <= version <= VERSION:
        raise TfbertError(
            f"{path} has {_KEY} {version!r}, and this tfbert reads up to {VERSION}. Upgrade tfbert."
        )
    content = {name: value for name, value in content.items() if name != _KEY}
    for start, migrate in sorted((migrations or {}).items()):
        if start >= version:
            content = migrate(content)
    return content


def is_outdated(content: StoredJson) -> bool:
    return content.get(_KEY, VERSION) != VERSION


def _config_from_2(settings: StoredJson) -> StoredJson:
    """Version 2 could limit the detection of encodings to western ones."""
    return settings | {"encoding": None} if settings.get("encoding") == "western" else settings


# What versions 1 and 2 always did, as values of the settings that the next one added.
_ADDED_IN_2 = {
    "few_shot": False,
    "head": "by_name",
    "layout": "plain",
    "missing_labels": "keep",
    "thousands": "none",
}
_TASKS_ON_PAIRS = ("classification", "multilabel", "regression", "ranking")
ADDED_IN_3 = {"holdout_by": "row", "repair_labels": "off", "largest_score": 0}


def _begun_run_from_2(settings: StoredJson) -> StoredJson:
    settings = _config_from_2(settings) | ADDED_IN_3
    if settings.get("missing_labels") == "auto":
        settings["missing_labels"] = "keep_common"
    is_plain_head = not settings.get("few_shot") and settings.get("task") in _TASKS_ON_PAIRS
    texts = settings.get("text")
    if is_plain_head and isinstance(texts, list) and len(texts) > 1:
        settings["prefix"] = ""  # a cross-encoder's own prompt was not read
    if settings.get("task") == "embedding" and not settings.get("label"):
        settings["label"] = ["none"]
    return settings


def _inference_config_from_2(entry: StoredJson) -> StoredJson:
    reading = entry.get("reading")
    return entry | {"reading": _config_from_2(reading)} if isinstance(reading, dict) else entry


# A config.yaml from which a new run starts. That run follows today's rules.
CONFIG: Migrations = {2: _config_from_2}
# The same file, for the run that wrote it. That run keeps the rows and the head that it began with.
BEGUN_RUN: Migrations = {1: lambda settings: _ADDED_IN_2 | settings, 2: _begun_run_from_2}
# The `tfbert` entry of a model's config.json.
INFERENCE_CONFIG: Migrations = {2: _inference_config_from_2}
