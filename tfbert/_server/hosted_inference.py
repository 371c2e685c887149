"""One route for every task, as huggingface_hub's InferenceClient and SageMaker expect it.

The model and the form of the request decide what is meant.
"""

from dataclasses import replace
from typing import Any

from pydantic import ConfigDict, PositiveInt

from tfbert._base.errors import TfbertError, clip, listing
from tfbert._data.batching.huge_texts import Shortener
from tfbert._inference.request import Request
from tfbert._inference.search import best_first
from tfbert._server import embeddings_inference
from tfbert._server.batcher import TextRow
from tfbert._server.embeddings_inference import as_list
from tfbert._server.endpoint import Endpoint, HttpRequest, OpenBody
from tfbert._server.service import Refusal, Reply, Service, require_texts

_USUAL_FILLS = 5


class _AnyBody(OpenBody):
    inputs: Any = None
    query: Any = None
    parameters: dict[str, Any] | None = None


class _KnownParameters(OpenBody):
    """One that tfbert does not know could change the answer, so `require_known` refuses it."""

    model_config = ConfigDict(extra="allow")

    def require_known(self) -> None:
        unknown = [name for name, value in (self.model_extra or {}).items() if value is not None]
        if unknown:
            raise TfbertError(
                f"this server does not take the parameters {listing(unknown)}. Leave them out; "
                "tfbert serve --help lists what can be set when it starts."
            )


class _ZeroShotParameters(_KnownParameters):
    candidate_labels: list[str] | str
    hypothesis_template: str | None = None
    multi_label: bool | None = None


class _TaggingParameters(_KnownParameters):
    aggregation_strategy: str | None = None
    ignore_labels: list[str] | None = None


class _AnswerParameters(_KnownParameters):
    top_k: PositiveInt | None = None
    handle_impossible_answer: bool | None = None
    max_answer_len: int | None = None


class _FillParameters(_KnownParameters):
    top_k: PositiveInt | None = None


class _Generating(_KnownParameters):
    truncation: str | None = None
    generate_parameters: dict[str, Any] | None = None


class _TextsBody(OpenBody):
    inputs: str | list[str]

    @property
    def rows(self) -> list[TextRow]:
        rows: list[TextRow] = [(text,) for text in as_list(self.inputs)]
        require_texts(rows)
        return rows

    def shaped(self, results: list[Any]) -> Any:
        """A lone text gets its result alone."""
        return results[0] if isinstance(self.inputs, str) else results


class _ZeroShotBody(_TextsBody):
    parameters: _ZeroShotParameters


class _TaggingBody(_TextsBody):
    parameters: _TaggingParameters = _TaggingParameters()


class _FillingBody(_TextsBody):
    parameters: _FillParameters = _FillParameters()


class _GeneratingBody(_TextsBody):
    parameters: _Generating = _Generating()


class _Question(OpenBody):
    question: str
    context: str


class _AnsweringBody(OpenBody):
    inputs: _Question
    parameters: _AnswerParameters = _AnswerParameters()


async def _by_model(service: Service, call: HttpRequest) -> Reply:
    body = _AnyBody.model_validate_json(call.body)
    of_the_task = _BY_PIPELINE.get(service.model.task.pipeline_tag)
    if "candidate_labels" in (body.parameters or {}):
        return await _zero_shot(service, call)
    if of_the_task:
        return await of_the_task(service, call)
    if body.query is not None:
        return await embeddings_inference.rerank(service, call)
    if not service.embeds:  # the client takes the first of a batch of labels
        return await embeddings_inference.predict(service, call, is_always_a_batch=True)
    if isinstance(body.inputs, dict):
        return await embeddings_inference.similarity(service, call)
    return await embeddings_inference.embed(service, call)


async def _zero_shot(service: Service, call: HttpRequest) -> Reply:
    body = _ZeroShotBody.model_validate_json(call.body)
    asked = body.parameters
    asked.require_known()
    labels = asked.candidate_labels
    if isinstance(labels, str):
        labels = [label.strip() for label in labels.split(",")]
    if len(labels) > service.limits.batch:
        raise Refusal(
            413, f"there are {len(labels):,} labels. Send up to {service.limits.batch:,}."
        )
    request = Request(
        labels=tuple(labels),
        template=asked.hypothesis_template,
        multi_label=bool(asked.multi_label),
    )
    answerer = await service.answerer_for(request)
    found = await service.outputs(body.rows, answerer)
    results = [
        [{"label": labels[each["index"]], "score": each["score"]} for each in best_first(scores)]
        for scores in answerer.task.labels.scores_of(found.values).tolist()
    ]
    return Reply(body.shaped(results), found.truncated)


async def _entities(service: Service, call: HttpRequest) -> Reply:
    body = _TaggingBody.model_validate_json(call.body)
    asked = body.parameters
    asked.require_known()
    _require_served("aggregation_strategy", asked.aggregation_strategy, "first")
    ignored = ["O"] if asked.ignore_labels is None else asked.ignore_labels
    if "O" not in ignored:
        raise TfbertError('this server gives only entities. Add "O" to ignore_labels.')
    records, truncated = await service.records(body.rows)
    results = [
        [
            {"entity_group": entity["label"], "word": entity["text"]}
            | {name: entity[name] for name in ("score", "start", "end")}
            for entity in record["entities"] or ()
            if entity["label"] not in ignored
        ]
        for record in records
    ]
    return Reply(body.shaped(results), truncated)


async def _answer(service: Service, call: HttpRequest) -> Reply:
    body = _AnsweringBody.model_validate_json(call.body)
    asked = body.parameters
    asked.require_known()
    settings = service.model.preprocessor.settings
    _require_served("top_k", asked.top_k, 1)
    _require_served("max_answer_len", asked.max_answer_len, settings["max_answer_length"])
    allows_none = settings["allow_no_answer"]
    _require_served("handle_impossible_answer", asked.handle_impossible_answer, allows_none)
    row = (body.inputs.question, body.inputs.context)
    if not all(text.strip() for text in row):
        raise Refusal(400, "the question or the context is empty. Give both.")
    [record], truncated = await service.records([row])
    return Reply(record, truncated)


async def _fills(service: Service, call: HttpRequest) -> Reply:
    body = _FillingBody.model_validate_json(call.body)
    body.parameters.require_known()
    rows = body.rows
    found = await service.outputs(rows)
    count = body.parameters.top_k or _USUAL_FILLS
    results = [
        _filled(service, text, output, count)
        for (text,), output in zip(rows, found.values, strict=True)
    ]
    return Reply(body.shaped(results), found.truncated)


def _filled(service: Service, text: str, output: Any, count: int) -> list[Any]:
    """As in transformers' pipeline, a text with several masks gets a list for each."""
    tokenizer = service.model.preprocessor.tokenizer
    mask = service.model.spec.checkpoint.tokenizer.mask_token
    if not output.ids:
        raise TfbertError(f"a text has no {mask} in the part that the model reads. Put one in.")
    if count > len(output.ids[0]):
        raise TfbertError(f"top_k is {count}; give up to {len(output.ids[0])}.")
    ids = tokenizer.encode(Shortener(tokenizer, None).cut(text)).ids
    places = [place for place, token in enumerate(ids) if token == tokenizer.token_to_id(mask)]
    is_alone = len(places) == 1
    by_mask = [
        [
            {
                "score": score,
                "token": token,
                "token_str": tokenizer.decode([token], skip_special_tokens=False),
                "sequence": tokenizer.decode([*ids[:place], token, *ids[place + 1 :]], is_alone),
            }
            for token, score in zip(tokens[:count].tolist(), scores[:count].tolist(), strict=True)
        ]
        for place, tokens, scores in zip(places, output.ids, output.scores, strict=True)
    ]
    return by_mask[0] if is_alone else by_mask


async def _generated(service: Service, call: HttpRequest) -> Reply:
    """A request does not say whether it wants a summary or a translation, so it gets both names."""
    body = _GeneratingBody.model_validate_json(call.body)
    asked = body.parameters
    asked.require_known()
    generation = service.model.preprocessor.generation
    served = {"max_new_tokens": generation.most_tokens, "num_beams": generation.beams}
    for name, value in (asked.generate_parameters or {}).items():
        _require_served(clip(name), value, (served | {"do_sample": False}).get(name))
    records, truncated = await service.records(body.rows)
    if truncated and asked.truncation == "do_not_truncate":
        raise TfbertError(f"a text has over {service.model.max_length} tokens. Shorten it.")
    names = ("generated_text", "summary_text", "translation_text")
    return Reply([dict.fromkeys(names, record["output"] or "") for record in records], truncated)


def _require_served(name: str, asked: Any, served: Any) -> None:
    if asked is not None and asked != served:
        fix = "Leave it out" if served is None else f"Leave it out, or give {served!r}"
        raise TfbertError(f"{name} cannot change while this server runs. {fix}.")


_BY_PIPELINE = {
    "token-classification": _entities,
    "question-answering": _answer,
    "fill-mask": _fills,
    "text-generation": _generated,
}
PROTOCOL = replace(
    embeddings_inference.PROTOCOL,
    endpoints=(Endpoint("POST", "/", _by_model), Endpoint("POST", "/invocations", _by_model)),
)
