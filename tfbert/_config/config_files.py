"""Read and write YAML configs, among them those that older releases stored in run folders."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from tfbert._base.errors import TfbertError, first_line
from tfbert._config.settings import RULES, NotGiven, RunConfig, refuse_unknown

FORMAT_VERSION = 3
# What the first release always did, as values of the settings that came later.
_FIRST_RELEASE_RULES = {
    "few_shot": False,
    "head": "by_name",
    "layout": "plain",
    "missing_labels": "keep",
    "thousands": "none",
}
# The same for the first two.
_SECOND_RELEASE_RULES = {"holdout_by": "row", "repair_labels": "off", "largest_score": 0}

yaml.SafeDumper.add_representer(NotGiven, lambda dumper, word: dumper.represent_str(str(word)))


def make_config(file: str | os.PathLike[str] | None, overrides: Mapping[str, Any]) -> RunConfig:
    """Build a config from a YAML file, if one is given, and from settings that override it."""
    refuse_unknown(overrides, RULES)
    values = {**read_settings(file), **overrides}
    values = {name: value for name, value in values.items() if value is not None}
    for name in ("model", "train"):
        if name not in values:
            raise TfbertError(f"no {name} is given; set --{name} to {RULES[name].help}.")
    if values.get("few_shot") is True:  # a tenth of a few rows scores nothing well
        values.setdefault("holdout", 0)
    return RunConfig(**values)


def read_settings(
    file: str | os.PathLike[str] | None, extra: tuple[str, ...] = ()
) -> dict[str, Any]:
    """Return a YAML file's settings, unchecked. Its keys must be RunConfig's, or among `extra`."""
    if not file:
        return {}
    path = Path(file)
    values = _load_yaml(path)
    if not isinstance(values, dict):
        raise TfbertError(
            f"{path} is not a config, which holds lines like 'epochs: 3'. Give data with --train."
        )
    values = {str(name).replace("-", "_"): value for name, value in values.items()}
    version = values.pop("format_version", FORMAT_VERSION)
    require_format(version, FORMAT_VERSION, path)
    values = with_todays_encoding(values)
    if "sweep" in values and "sweep" not in extra:
        raise TfbertError(f"{path} describes many runs. Give it to tfbert sweep.")
    refuse_unknown(values, [*RULES, *extra], f" in {path}")
    return values


def _load_yaml(path: Path) -> Any:
    try:
        return yaml.safe_load(path.read_bytes())
    except OSError as error:
        raise TfbertError(
            f"cannot read the config {path}: {error.strerror}. Check the path."
        ) from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f", line {mark.line + 1}," if mark else ""
        problem = getattr(error, "problem", None) or first_line(error)
        raise TfbertError(f"{path}{where} is not valid YAML: {problem}. Correct it.") from None


def to_yaml(config: RunConfig) -> str:
    """Return the text of a run's config.yaml, which lists every setting."""
    values: dict[str, Any] = {"format_version": FORMAT_VERSION}
    for name in RULES:
        value = getattr(config, name)
        values[name] = list(value) if isinstance(value, tuple) else value
    return yaml.safe_dump(values, sort_keys=False, allow_unicode=True, default_flow_style=None)


def require_format(found: object, newest: int, path: Path) -> None:
    """Refuse a stored file whose `format_version` this release cannot read."""
    if found not in range(1, newest + 1):
        raise TfbertError(
            f"{path} has format_version {found!r}, and this tfbert reads up to {newest}. "
            "Upgrade tfbert."
        )


def with_todays_encoding(settings: dict[str, Any]) -> dict[str, Any]:
    """Formats 1 and 2 could limit the detection to western encodings."""
    return settings | {"encoding": None} if settings.get("encoding") == "western" else settings


def with_its_own_rules(stored: dict[str, Any]) -> dict[str, Any]:
    """Complete the config.yaml of an older run, so that it gets the rows and head it began with."""
    if not _is_from_older_release(stored):
        return stored
    stored = stored | _SECOND_RELEASE_RULES
    if _is_from_first_release(stored):
        return stored | _FIRST_RELEASE_RULES
    if stored.get("missing_labels") == "auto":
        stored["missing_labels"] = "keep_common"
    if stored.get("task") == "embedding" and not stored.get("label"):
        stored["label"] = ["none"]
    return stored


def over_stored_run(stored: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """Return the settings of a resumed run: those `given`, over those in its config.yaml.

    A RunConfig gives every setting. Where it leaves the choice to tfbert, an older run keeps the
    choice that it began with, which today's rules might not repeat.
    """
    if _is_from_older_release(stored):
        given = {
            name: value
            for name, value in given.items()
            if not (_is_left_open(value) or name in _SECOND_RELEASE_RULES)
        }
    if "precision" in stored and given.get("precision") == "auto":
        given = given | {"precision": stored["precision"]}
    return with_its_own_rules(stored) | given


def _is_from_older_release(stored: dict[str, Any]) -> bool:
    return bool(stored) and "holdout_by" not in stored


def _is_from_first_release(stored: dict[str, Any]) -> bool:
    """A run's config.yaml lists every setting, so one without `head` predates that setting."""
    return bool(stored) and "head" not in stored


def _is_left_open(value: Any) -> bool:
    """Return whether a setting's value leaves the choice to tfbert."""
    if isinstance(value, str):
        return value == "auto" or isinstance(value, NotGiven)
    return value is None or (isinstance(value, tuple) and not value)
