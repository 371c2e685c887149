"""Read and write YAML configs."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

import yaml

from tfbert._base.errors import TfbertError, first_line
from tfbert._base.options import option
from tfbert._base.stored_formats import (
    ADDED_IN_3,
    BEGUN_RUN,
    CONFIG,
    Migrations,
    is_outdated,
    stamped,
    upgraded,
)
from tfbert._config.run_config import HELP, RULES, RunConfig, refuse_unknown


def make_config(file: str | os.PathLike[str] | None, overrides: Mapping[str, Any]) -> RunConfig:
    """Build a config from a YAML file, if one is given, and from settings that override it."""
    refuse_unknown(overrides, RULES)
    values = {**read_settings(file), **overrides}
    values = {name: value for name, value in values.items() if value is not None}
    for name in ("model", "train"):
        if name not in values:
            raise TfbertError(f"no {name} is given; set --{name} to {HELP[name]}.")
    if values.get("few_shot") is True:  # a tenth of a few rows scores nothing well
        values.setdefault("holdout", 0)
    return RunConfig(**values)


def read_settings(
    file: str | os.PathLike[str] | None,
    extra: tuple[str, ...] = (),
    migrations: Migrations = CONFIG,
) -> dict[str, Any]:
    """Return a YAML file's settings, unchecked. Its keys must be RunConfig's, or among `extra`."""
    if not file:
        return {}
    path = Path(file)
    # A config that was written by hand needs no version.
    values = upgraded(stamped(_load_yaml(path)), path, migrations)
    if "sweep" in values and "sweep" not in extra:
        raise TfbertError(f"{path} describes many runs. Give it to tfbert sweep.")
    refuse_unknown(values, [*RULES, *extra], f" in {path}")
    return values


def begun_run(file: Path, overrides: Mapping[str, Any]) -> RunConfig:
    """Return the config of the run that wrote `file`, with the rules that it began under."""
    return make_config(None, {**read_settings(file, migrations=BEGUN_RUN), **overrides})


def _load_yaml(path: Path) -> dict[str, Any]:
    try:
        values = yaml.safe_load(path.read_bytes())
    except OSError as error:
        raise TfbertError(
            f"cannot read the config {path}: {error.strerror}. Check the path."
        ) from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f", line {mark.line + 1}," if mark else ""
        problem = getattr(error, "problem", None) or first_line(error)
        raise TfbertError(f"{path}{where} is not valid YAML: {problem}. Correct it.") from None
    if not isinstance(values, dict):
        raise TfbertError(
            f"{path} is not a config, which holds lines like 'epochs: 3'. Give data with "
            f"{option('train')}."
        )
    return {str(name).replace("-", "_"): value for name, value in values.items()}


def to_yaml(config: RunConfig) -> str:
    """Return the text of a run's config.yaml, which lists every setting."""
    values = stamped({})
    for name in RULES:
        value = getattr(config, name)
        values[name] = list(value) if isinstance(value, tuple) else value
    return yaml.safe_dump(values, sort_keys=False, allow_unicode=True, default_flow_style=None)


class StoredRun(NamedTuple):
    """The config.yaml of a run that is to be resumed."""

    settings: dict[str, Any]
    is_outdated: bool

    @classmethod
    def read(cls, file: Path) -> Self:
        if not file.exists():
            return cls({}, is_outdated=False)
        return cls(read_settings(file, migrations=BEGUN_RUN), is_outdated(_load_yaml(file)))

    def under(self, given: dict[str, Any]) -> dict[str, Any]:
        """Return the `given` settings over the run's own.

        A RunConfig gives every setting. Where it leaves the choice to tfbert, an outdated run keeps
        the choice that it began with, which today's rules might not repeat.
        """
        if self.is_outdated:
            given = {
                name: value
                for name, value in given.items()
                if not (_is_left_open(value) or name in ADDED_IN_3)
            }
        if "precision" in self.settings and given.get("precision") == "auto":
            given = given | {"precision": self.settings["precision"]}
        return self.settings | given


def _is_left_open(value: Any) -> bool:
    """Return whether a setting's value leaves the choice to tfbert."""
    if isinstance(value, str):
        return value == "auto"
    return value is None or (isinstance(value, tuple) and not value)
