"""Hugging Face's text-embeddings-inference."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from scipy.special import expit

from tfbert import __version__
from tfbert._base.errors import TfbertError
from tfbert._families.heads import Axis
from tfbert._inference.loaded_model import LoadedModel
from tfbert._inference.search import best_first, require_embedder, require_ranker
from tfbert._server.batcher import Computed, TextRow
from tfbert._server.endpoint import Endpoint, HttpRequest, OpenBody, Protocol
from tfbert._server.service import Refusal, Reply, Service, require_texts

_FAILED_DEPENDENCY = 424  # its status for a model that cannot do what the route is for
_ERROR_TYPES = {424: "Backend", 429: "Overloaded", 500: "Backend", 503: "Unhealthy"}


class _Truncating(OpenBody):
    truncate: bool | None = None
    truncation_direction: str | None = None


class _EmbedBody(_Truncating):
    inputs: str | list[str]
    normalize: bool = True
    prompt_name: str | None = None
    dimensions: int | None = None


class _Parameters(OpenBody):
    top_k: int | None = None
    function_to_apply: str | None = None


class _PredictBody(_Truncating):
    inputs: str | list[str] | list[list[str]]
    raw_scores: bool = False
    parameters: _Parameters = _Parameters()  # huggingface_hub's


class _RerankBody(_Truncating):
    query: str
    texts: list[str]
    raw_scores: bool = False
    return_text: bool = False


async def _embed(service: Service, call: HttpRequest) -> Reply:
    _require(require_embedder, service.model)
    request = _EmbedBody.model_validate_json(call.body)
    texts = [request.inputs] if isinstance(request.inputs, str) else request.inputs
    found = await service.embeddings(
        texts, request.prompt_name, request.dimensions, request.normalize
    )
    return _reply(service, request, found, found.values.tolist())


async def _predict(service: Service, call: HttpRequest, is_always_a_batch: bool = False) -> Reply:
    task = service.model.task
    if task.head.axis is not Axis.EXAMPLE or task.gives_vectors:
        route = f"/v1/models/{service.name}:predict"
        raise Refusal(
            _FAILED_DEPENDENCY, f"this model does {task.name}, and is no classifier. Use {route}."
        )
    request = _PredictBody.model_validate_json(call.body)
    parameters = request.parameters
    if parameters.function_to_apply not in (None, "none"):
        raise TfbertError('the model decides function_to_apply. Leave it out, or give "none".')
    inputs: Any = [request.inputs] if isinstance(request.inputs, str) else request.inputs
    is_batch = not inputs or isinstance(inputs[0], list)
    rows: list[TextRow] = list(map(tuple, inputs if is_batch else [inputs]))
    if not is_batch and len(inputs) > 2:
        raise TfbertError('a list of texts is one pair. For a batch, give [["a"], ["b"], ["c"]].')
    require_texts(rows)

    found = await service.outputs(rows)
    is_raw = request.raw_scores or parameters.function_to_apply == "none"
    scores = found.values if is_raw else task.labels.scores_of(found.values)
    predictions = [
        [{"score": e["score"], "label": task.labels.names[e["index"]]} for e in best_first(row)]
        for row in scores.tolist()
    ]
    predictions = [row[: parameters.top_k] for row in predictions]
    body = predictions if is_batch or is_always_a_batch else predictions[0]
    return _reply(service, request, found, body)


async def _rerank(service: Service, call: HttpRequest) -> Reply:
    _require(require_ranker, service.model)
    request = _RerankBody.model_validate_json(call.body)
    require_texts([(request.query, *request.texts)])
    found = await service.outputs(service.with_each(request.query, request.texts))
    scores = service.model.task.relevance(found.values, service.model.spec.checkpoint)
    ranks = best_first(scores.tolist())  # before a sigmoid can round them to ties
    for rank in ranks:
        if not (request.raw_scores or service.embeds):
            rank["score"] = float(expit(rank["score"]))
        if request.return_text:
            rank["text"] = request.texts[rank["index"]]
    return _reply(service, request, found, ranks)


async def _by_model(service: Service, call: HttpRequest) -> Reply:
    """huggingface_hub's client posts to the root, and takes the first of a batch of labels."""
    if service.embeds:
        return await _embed(service, call)
    if _is_reranker(service.model):
        return await _rerank(service, call)
    return await _predict(service, call, is_always_a_batch=True)


async def _info(service: Service, call: HttpRequest) -> Reply:
    model = service.model
    checkpoint = model.spec.checkpoint
    names = model.task.labels.names
    labels = {"id2label": dict(enumerate(names)), "label2id": {n: i for i, n in enumerate(names)}}
    embedder = model.spec.architecture.embedder
    model_type: dict[str, Any] = {"reranker" if _is_reranker(model) else "classifier": labels}
    if embedder and service.embeds:
        model_type = {"embedding": {"pooling": embedder.poolings[0]}}
    return Reply(
        {
            # A folder's whole path is none of a client's business.
            "model_id": checkpoint.source if checkpoint.commit else Path(checkpoint.source).name,
            "model_sha": checkpoint.commit,
            "model_dtype": model.predictor.precision if service.is_ready else None,
            "served_model_name": service.name,
            "model_type": model_type,
            "task": model.task.name,
            "max_concurrent_requests": service.limits.queue,
            "max_input_length": service.most_tokens if model.reads_windows else model.max_length,
            "max_batch_tokens": service.most_tokens,
            "max_batch_requests": None,
            "max_client_batch_size": service.limits.batch,
            "max_body_bytes": service.limits.body_bytes,
            "auto_truncate": not model.reads_windows,
            "tokenization_workers": 1,
            "version": __version__,
            "sha": None,
            "docker_label": None,
        }
    )


def _is_reranker(model: LoadedModel) -> bool:
    return len(model.task.labels) == 1 and (model.reads_pairs or model.is_cross_encoder)


def _require(check: Callable[[LoadedModel], None], model: LoadedModel) -> None:
    try:
        check(model)
    except TfbertError as error:
        raise Refusal(_FAILED_DEPENDENCY, str(error)) from None


def _reply(service: Service, request: _Truncating, found: Computed, body: Any) -> Reply:
    """Refuse an answer whose texts were cut in a way that the client did not ask for."""
    model = service.model
    side = model.spec.checkpoint.tokenizer.truncation_side
    if found.truncated and request.truncate is False:
        raise Refusal(
            413, f"a text has over {model.max_length} tokens. Shorten it, or set truncate to true."
        )
    if found.truncated and (request.truncation_direction or side).lower() != side:
        raise TfbertError(f"this model cuts texts only on the {side}. Remove truncation_direction.")
    return Reply(body, found.truncated)


PROTOCOL = Protocol(
    endpoints=(
        Endpoint("POST", "/", _by_model),
        Endpoint("POST", "/embed", _embed),
        Endpoint("POST", "/predict", _predict),
        Endpoint("POST", "/rerank", _rerank),
        Endpoint("GET", "/info", _info),
    ),
    invalid_status=422,
    error_body=lambda status, message: {
        "error": message,
        "error_type": _ERROR_TYPES.get(status, "Validation"),
    },
)
