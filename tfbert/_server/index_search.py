"""`POST /search`, for a server that was started on an index."""

import asyncio

from tfbert._search.searcher import USUAL_RESULTS, candidate_count, passages_of, reranked
from tfbert._server.endpoint import Body, Endpoint, HttpRequest, Protocol
from tfbert._server.service import Refusal, Reply, Service


class _SearchBody(Body):
    query: str
    top_k: int = USUAL_RESULTS


async def _search(service: Service, call: HttpRequest) -> Reply:
    served = service.index
    if served is None:
        raise Refusal(404, "this server has no index. Start it on what tfbert index wrote.")
    body = _SearchBody.model_validate_json(call.body)
    count = candidate_count([body.query], body.top_k, served.reranker)
    if count > service.limits.batch:
        raise Refusal(413, f"top_k may be up to {service.limits.batch:,}. Ask for fewer.")
    query = await service.outputs([(body.query,)], served.for_queries)
    results = await asyncio.to_thread(served.searcher.nearest, query.values[0], count)
    if served.reranker and results:
        answerer = served.for_pairs
        model = served.reranker.model
        rows = service.with_each(body.query, passages_of(results), answerer)
        found = await service.outputs(rows, answerer)
        logits = model.task.relevance(found.values, model.spec.checkpoint)
        results = reranked(results, logits, served.reranker)[: body.top_k]
    return Reply({"results": results}, query.truncated)


PROTOCOL = Protocol(
    endpoints=(Endpoint("POST", "/search", _search),),
    invalid_status=422,
    error_body=lambda status, message: {"error": message},
)
