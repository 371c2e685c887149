"""Hugging Face's text-embeddings-inference."""

import asyncio
from collections.abc import Callable
from itertools import accumulate
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import PositiveInt
from scipy.special import expit, softmax
from tokenizers import Encoding

from tfbert import __version__
from tfbert._base.errors import TfbertError
from tfbert._contracts.labels import Labels
from tfbert._families.heads import Axis
from tfbert._inference.loaded_model import LoadedModel
from tfbert._inference.request import Request
from tfbert._inference.search import best_first, named_prompt, require_embedder, require_ranker
from tfbert._server.batcher import Computed, TextRow
from tfbert._server.endpoint import Body, Endpoint, HttpRequest, OpenBody, Protocol
from tfbert._server.service import Refusal, Reply, Service, require_texts

_FAILED_DEPENDENCY = 424  # its status for a model that cannot do what the route is for
_ERROR_TYPES = {424: "Backend", 429: "Overloaded", 500: "Backend", 503: "Unhealthy"}
_MOST_TOKENIZED_CHARACTERS = 1 << 18  # each token becomes an object in the answer


class Truncating(OpenBody):
    truncate: bool | None = None
    truncation_direction: Literal["left", "right", "Left", "Right"] | None = None

    def request(self, prompt_name: str | None = None) -> Request:
        side = self.truncation_direction
        return Request(prompt_name=prompt_name, truncation_side=side and side.lower())


class _Prompted(Truncating):
    prompt_name: str | None = None


class _EmbedBody(_Prompted):
    inputs: str | list[str]
    normalize: bool = True
    dimensions: int | None = None


class _Sentences(OpenBody):
    source_sentence: str
    sentences: list[str]


class _SimilarityBody(OpenBody):
    inputs: _Sentences
    parameters: _Prompted | None = None


class _Pair(Body):
    text: str
    text_pair: str


class _Parameters(OpenBody):
    top_k: PositiveInt | None = None
    function_to_apply: Literal["sigmoid", "softmax", "none"] | None = None


class _PredictBody(Truncating):
    inputs: str | list[str] | list[list[str]] | _Pair
    raw_scores: bool = False
    parameters: _Parameters = _Parameters()  # huggingface_hub's


class _RerankBody(Truncating):
    query: str
    texts: list[str]
    raw_scores: bool = False
    return_text: bool = False


class _TokenizeBody(OpenBody):
    inputs: str | list[str]
    add_special_tokens: bool = True
    prompt_name: str | None = None


async def embed(service: Service, call: HttpRequest) -> Reply:
    _require(require_embedder, service.model)
    body = _EmbedBody.model_validate_json(call.body)
    request = body.request(body.prompt_name)
    found = await service.embeddings(as_list(body.inputs), request, body.dimensions, body.normalize)
    return reply(service, body, found, found.values.tolist())


async def similarity(service: Service, call: HttpRequest) -> Reply:
    _require(require_embedder, service.model)
    body = _SimilarityBody.model_validate_json(call.body)
    if not body.inputs.sentences:
        raise Refusal(400, "sentences is empty. Give one or more.")
    options = body.parameters or _Prompted()
    texts = [body.inputs.source_sentence, *body.inputs.sentences]
    request = options.request(options.prompt_name)
    found = await service.embeddings(texts, request, dimensions=None, normalize=True)
    return reply(service, options, found, (found.values[1:] @ found.values[0]).tolist())


async def predict(service: Service, call: HttpRequest, is_always_a_batch: bool = False) -> Reply:
    task = service.model.task
    if task.head.axis is not Axis.EXAMPLE or task.gives_vectors:
        route = f"/v1/models/{service.name}:predict"
        raise Refusal(
            _FAILED_DEPENDENCY, f"this model does {task.name}, and is no classifier. Use {route}."
        )
    body = _PredictBody.model_validate_json(call.body)
    inputs: Any = body.inputs
    inputs = [inputs.text, inputs.text_pair] if isinstance(inputs, _Pair) else as_list(inputs)
    is_batch = not inputs or isinstance(inputs[0], list)
    rows: list[TextRow] = list(map(tuple, inputs if is_batch else [inputs]))
    if not is_batch and len(inputs) > 2:
        raise TfbertError('a list of texts is one pair. For a batch, give [["a"], ["b"], ["c"]].')
    require_texts(rows)
    found = await service.outputs(rows, await service.answerer_for(body.request()))
    function = "none" if body.raw_scores else body.parameters.function_to_apply
    predictions = [
        [{"score": e["score"], "label": task.labels.names[e["index"]]} for e in best_first(row)]
        for row in _scores(task.labels, found.values, function).tolist()
    ]
    predictions = [row[: body.parameters.top_k or service.answerer.top_k] for row in predictions]
    answer = predictions if is_batch or is_always_a_batch else predictions[0]
    return reply(service, body, found, answer)


def _scores(labels: Labels, logits: np.ndarray, function: str | None) -> np.ndarray:
    if function == "none":
        return logits
    if function == "softmax":
        return softmax(logits, axis=1)
    return expit(logits) if function == "sigmoid" or len(labels) == 1 else labels.scores_of(logits)


async def rerank(service: Service, call: HttpRequest) -> Reply:
    _require(require_ranker, service.model)
    body = _RerankBody.model_validate_json(call.body)
    answerer = await service.answerer_for(body.request())
    rows = service.with_each(body.query, body.texts, answerer)
    require_texts(rows)
    found = await service.outputs(rows, answerer)
    scores = service.model.task.relevance(found.values, service.model.spec.checkpoint)
    ranks = best_first(scores.tolist())  # before a sigmoid can round them to ties
    for rank in ranks:
        if not (body.raw_scores or service.embeds):
            rank["score"] = float(expit(rank["score"]))
        if body.return_text:
            rank["text"] = body.texts[rank["index"]]
    return reply(service, body, found, ranks)


async def _tokenize(service: Service, call: HttpRequest) -> Reply:
    model = service.model
    model.spec.checkpoint.tokenizer.require_fast("this route gives offsets", "Use transformers")
    body = _TokenizeBody.model_validate_json(call.body)
    prompt = model.preprocessor.prefix
    if body.prompt_name is not None:
        prompt = named_prompt(model, body.prompt_name)
    given = as_list(body.inputs)
    require_texts([(text,) for text in given] or [()])
    if len(given) > service.limits.batch or sum(map(len, given)) > _MOST_TOKENIZED_CHARACTERS:
        most = f"{service.limits.batch:,} texts and {_MOST_TOKENIZED_CHARACTERS:,} characters"
        raise Refusal(413, f"this route takes up to {most}. Send fewer or shorter texts.")

    def tokens() -> list[list[dict[str, Any]]]:
        texts = [(prompt or "") + text for text in given]
        encodings = service.uncut_tokenizer.encode_batch(
            texts, add_special_tokens=body.add_special_tokens
        )
        return list(map(_tokens_of, texts, encodings))

    return Reply(await asyncio.to_thread(tokens))


def _tokens_of(text: str, encoding: Encoding) -> list[dict[str, Any]]:
    """Its offsets count the bytes of UTF-8."""
    in_bytes = list(accumulate((len(character.encode()) for character in text), initial=0))
    tokens = []
    for token_id, token, is_special, (start, stop) in zip(
        encoding.ids, encoding.tokens, encoding.special_tokens_mask, encoding.offsets, strict=True
    ):
        if is_special:
            own = {"text": token, "special": True, "start": None, "stop": None}
        else:
            offsets = {"start": in_bytes[start], "stop": in_bytes[stop]}
            own = {"text": text[start:stop], "special": False, **offsets}
        tokens.append({"id": token_id, **own})
    return tokens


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


def as_list(given: str | list[Any]) -> list[Any]:
    return [given] if isinstance(given, str) else given


def reply(service: Service, options: Truncating, found: Computed, body: Any) -> Reply:
    """Refuse an answer whose texts were cut, if the client has asked for that."""
    if found.truncated and options.truncate is False:
        raise TfbertError(
            f"a text has over {service.model.max_length} tokens. Shorten it, or allow truncate."
        )
    return Reply(body, found.truncated)


PROTOCOL = Protocol(
    endpoints=(
        Endpoint("POST", "/embed", embed),
        Endpoint("POST", "/similarity", similarity),
        Endpoint("POST", "/predict", predict),
        Endpoint("POST", "/rerank", rerank),
        Endpoint("POST", "/tokenize", _tokenize),
        Endpoint("GET", "/info", _info),
    ),
    invalid_status=422,
    error_body=lambda status, message: {
        "error": message,
        "error_type": _ERROR_TYPES.get(status, "Validation"),
    },
)
