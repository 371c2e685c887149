"""A checkpoint's JSON files."""

import json
from pathlib import Path
from typing import Any

from tfbert._base.errors import TfbertError, first_line
from tfbert._checkpoints.formats.stored import AGAIN


def read_json(path: Path) -> dict[str, Any]:
    return _read(path, dict)


def read_json_list(path: Path) -> list[Any]:
    return _read(path, list)


def _read(path: Path, kind: type) -> Any:
    try:
        return kind(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError, RecursionError) as error:
        raise TfbertError(f"{path} is damaged ({first_line(error)}). {AGAIN}") from None
