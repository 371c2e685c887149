"""What is wrong with a request's JSON, found at a cost that its size cannot raise."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from pydantic import ValidationError
from pydantic_core import from_json

from tfbert._base.errors import TfbertError, clip
from tfbert._server.service import Refusal

SEND_TEXTS = "Send texts, and not token ids; in LangChain, set check_embedding_ctx_length=False."
_VALUES_IN_A_ROW = 5  # an object with two texts, each an object with its Base64
_VALUES_BESIDE_THE_ROWS = 64


def require_few_values(body: bytes, most_rows: int) -> None:
    """Validation tries each value in every form that a protocol has, so they are counted first."""
    most = most_rows * _VALUES_IN_A_ROW + _VALUES_BESIDE_THE_ROWS
    if len(body) <= most:
        return
    try:
        values = list(islice(_values(from_json(body)), most + 1))
    except ValueError:  # validation names the fault, before it tries any form
        return
    if len(values) <= most:
        return
    if sum(isinstance(value, str) for value in values) > most_rows:
        raise Refusal(413, f"the request has too many texts. Send up to {most_rows:,} at once.")
    raise TfbertError(f"the request has over {most:,} values, of which few are texts. {SEND_TEXTS}")


def _values(value: Any) -> Iterator[Any]:
    yield value
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _values(each)


def explained(error: ValidationError, invalid_status: int) -> tuple[int, str]:
    """Return a status and a message, which quotes none of the request's texts."""
    faults = error.errors(include_input=False)
    first = faults[0]
    if first["type"] == "json_invalid":
        return 400, f"{first['msg']}. Send one JSON object, in UTF-8."
    field = first["loc"][0] if first["loc"] else "the request"
    is_missing = first["type"] == "missing" and len(first["loc"]) == 1
    problem = f"{clip(str(field))} {'is missing' if is_missing else 'has the wrong form'}"
    # An object that lacks one form's fields was not meant as that form.
    other_forms = {fault["loc"][:-1] for fault in faults if fault["type"] == "missing"} - {()}
    for fault in faults:
        if fault["type"] == "extra_forbidden" and fault["loc"][:-1] not in other_forms:
            problem = f"the field {clip(repr(fault['loc'][-1]))} is unknown"
            break
    return invalid_status, f"{problem}. See tfbert's docs/serving.md."
