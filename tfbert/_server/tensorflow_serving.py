"""TensorFlow Serving's REST API. Its predictions are `predict`'s records."""

import base64

from tfbert._base.errors import TfbertError
from tfbert._server.batcher import TextRow
from tfbert._server.endpoint import Body, Endpoint, HttpRequest, Protocol
from tfbert._server.service import Refusal, Reply, Service

_VERSION = "1"
_DTYPES = {str: "DT_STRING", float: "DT_FLOAT", int: "DT_INT64", bool: "DT_BOOL"}


class _Bytes(Body):
    b64: str


_GivenText = str | _Bytes | None


class _NamedTexts(Body):
    """By the names in the SavedModel's signature."""

    text: _GivenText
    text_pair: _GivenText = None


class _NamedColumns(Body):
    text: list[_GivenText]
    text_pair: list[_GivenText] | None = None


_Instance = _GivenText | list[_GivenText] | _NamedTexts


class _InstancesBody(Body):
    signature_name: str = "serving_default"
    instances: list[_Instance] | None = None
    inputs: list[_Instance] | _NamedColumns | None = None


async def _status(service: Service, call: HttpRequest) -> Reply:
    _require_model(service, call)
    state = "AVAILABLE" if service.is_ready else "LOADING"
    status = {"error_code": "OK", "error_message": ""}
    return Reply(
        {"model_version_status": [{"version": _VERSION, "state": state, "status": status}]}
    )


async def _metadata(service: Service, call: HttpRequest) -> Reply:
    _require_model(service, call)
    if not service.is_ready:
        raise Refusal(503, "the model is warming up. Wait until /health answers 200.")
    model = service.model
    names = ["text", "text_pair"] if model.reads_pairs or model.is_cross_encoder else ["text"]
    signature = {
        "inputs": {name: _tensor_info(name, "") for name in names},
        "outputs": {name: _tensor_info(name, value) for name, value in service.sample.items()},
        "method_name": "tensorflow/serving/predict",
    }
    return Reply(
        {
            "model_spec": {"name": service.name, "signature_name": "", "version": _VERSION},
            "metadata": {"signature_def": {"signature_def": {"serving_default": signature}}},
        }
    )


def _tensor_info(name: str, sample: object) -> dict[str, object]:
    """A record's lists and objects are no tensors, so they are variants, one for each text."""
    shape = {"dim": [{"size": "-1", "name": ""}], "unknown_rank": False}
    dtype = _DTYPES.get(type(sample), "DT_VARIANT")
    return {"dtype": dtype, "tensor_shape": shape, "name": f"{name}:0"}


async def _predict(service: Service, call: HttpRequest) -> Reply:
    _require_model(service, call)
    request = _InstancesBody.model_validate_json(call.body)
    if request.signature_name not in ("", "serving_default"):
        raise TfbertError("this server has only the signature serving_default.")
    given = request.inputs if request.instances is None else request.instances
    if given is None or (request.instances is not None and request.inputs is not None):
        raise TfbertError('give either "instances" or "inputs", as in {"instances": ["A text"]}.')
    rows = _from_columns(given) if isinstance(given, _NamedColumns) else list(map(_row, given))

    records, truncated = await service.records(rows)
    if request.inputs is None:
        return Reply({"predictions": records}, truncated)
    columns = {name: [record[name] for record in records] for name in records[0]}
    # A lone output goes without its name.
    named = columns if len(columns) > 1 else next(iter(columns.values()))
    return Reply({"outputs": named}, truncated)


def _require_model(service: Service, call: HttpRequest) -> None:
    if call.path["name"] != service.name or call.path.get("version", _VERSION) != _VERSION:
        raise Refusal(404, f"Servable not found. This server has version 1 of {service.name!r}.")


def _row(instance: _Instance) -> TextRow:
    if isinstance(instance, _NamedTexts):
        pair = [] if instance.text_pair is None else [instance.text_pair]
        instance = [instance.text, *pair]
    return tuple(map(_text, instance if isinstance(instance, list) else [instance]))


def _from_columns(columns: _NamedColumns) -> list[TextRow]:
    if columns.text_pair is None:
        return list(map(_row, columns.text))
    if len(columns.text) != len(columns.text_pair):
        raise TfbertError("text and text_pair differ in length. Give both a text for each row.")
    return [_row(list(pair)) for pair in zip(columns.text, columns.text_pair, strict=True)]


def _text(given: _GivenText) -> str:
    if not isinstance(given, _Bytes):
        return given or ""
    try:
        return base64.b64decode(given.b64, validate=True).decode()
    except ValueError:
        raise TfbertError("a b64 value is not the Base64 of UTF-8 text.") from None


PROTOCOL = Protocol(
    endpoints=(
        Endpoint("POST", "/v1/models/{name}:predict", _predict),
        Endpoint("POST", "/v1/models/{name}/versions/{version}:predict", _predict),
        Endpoint("GET", "/v1/models/{name}", _status),
        Endpoint("GET", "/v1/models/{name}/versions/{version}", _status),
        Endpoint("GET", "/v1/models/{name}/metadata", _metadata),
        Endpoint("GET", "/v1/models/{name}/versions/{version}/metadata", _metadata),
    ),
    invalid_status=400,
    error_body=lambda status, message: {"error": message},
)
