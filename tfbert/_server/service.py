"""What every protocol asks of the model, and the ways in which a request is refused."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from tokenizers import Tokenizer

from tfbert._base.errors import TfbertError
from tfbert._contracts.labels import Record
from tfbert._data.batching.huge_texts import Shortener
from tfbert._inference.answerer import Answerer
from tfbert._inference.loaded_model import LoadedModel
from tfbert._inference.request import Request, answerer_for
from tfbert._inference.search import named_prompt, require_embedder
from tfbert._search.reranker import Reranker
from tfbert._search.searcher import Searcher
from tfbert._server.batcher import Batcher, Computed, TextRow, as_texts, in_parts
from tfbert._server.metrics import Metrics
from tfbert._tasks.similarity import unit_rows

_CHARACTERS_COUNTED_AT_ONCE = 1 << 13
_RUNS_FOR_A_TEXT = 16  # on average in the largest request, where words are explained
_ANSWERERS_KEPT = 16  # each has a tokenizer
# No user's text has arrived when int8 is compared with float32.
_SAMPLES = (
    "The parcel came a day early, and everything in it works.",
    "I have asked three times for a refund and heard nothing.",
    "How do I change the address on my account?",
    "Quarterly sales fell by 12 percent, the company said in Helsinki.",
    "A slow, dull film that wastes a fine cast.",
    "The committee will meet again on Tuesday.",
    "Thanks so much, that was exactly what I needed!",
    "The patient reported a mild headache after the second dose.",
)


@dataclass(frozen=True)
class Limits:
    body_bytes: int
    batch: int  # texts in a request
    queue: int  # requests that are waiting or at work


class Refusal(Exception):
    """A request's own fault, or the server's lack of room. A protocol words it in its own form."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Reply(NamedTuple):
    body: Any
    truncated: int = 0


@dataclass(frozen=True)
class ServedIndex:
    searcher: Searcher
    reranker: Reranker | None

    @cached_property
    def for_queries(self) -> Answerer:
        retriever = self.searcher.retriever
        return answerer_for(retriever.model, Request(prompt=retriever.query_prompt))

    @cached_property
    def for_pairs(self) -> Answerer:
        assert self.reranker
        return answerer_for(self.reranker.model, Request())


class Service:
    def __init__(
        self,
        model: LoadedModel,
        name: str,
        limits: Limits,
        request: Request,
        index: ServedIndex | None = None,
    ) -> None:
        """`request` holds for every client."""
        self.model = model
        self.answerer = answerer_for(model, replace(request, explain=False))
        self._for_records = answerer_for(model, request) if request.explain else self.answerer
        self.index = index
        self.name = name
        self.limits = limits
        self.metrics = Metrics()
        self.batcher = Batcher(self.metrics.batch_texts.observe)
        self.is_ready = False
        self.is_warm = False  # whether it has reached its full speed
        self.sample: Record = {}  # a record, once it is ready
        self._request = request
        self._by_prompt: dict[str, Answerer] = {}
        self._answerer_for = lru_cache(_ANSWERERS_KEPT)(self._new_answerer)

    def warm_up(self) -> Iterator[None]:
        """Load the model and compile enough for any request. Yield between the long waits."""
        if self.model.predictor.precision == "int8":
            others = [_SAMPLES[::-1]] if self.model.reads_pairs else []
            list(self.model.outputs(as_texts(zip(_SAMPLES, *others, strict=True))))
        sentence = self.model.spec.checkpoint.sentence
        if sentence and self.embeds:
            for name in sentence.prompts:
                self._by_prompt[name] = answerer_for(self.model, Request(prompt_name=name))
        answerers = self._first_answerers()
        for predictor, max_length in _longest_texts(answerers).items():
            yield
            yield from predictor.warm_up(max_length)
        for answerer in answerers:  # the first records and tokens import their libraries
            texts = as_texts([("a", "b") if answerer.model.reads_pairs else ("a",)])
            outputs = answerer.outputs(texts, answerer.model.predictor.outputs)
            [self.sample] = answerer.records(outputs, texts)
        self.is_ready = True

    def add_warm_shapes(self) -> Iterator[None]:
        """Compile the shapes that make answers quicker. No request waits for these."""
        for predictor, max_length in _longest_texts(self._first_answerers()).items():
            yield from predictor.add_warm_shapes(max_length)
        self.is_warm = True

    def _first_answerers(self) -> list[Answerer]:
        """The last one gives the records."""
        answerers = [*self._by_prompt.values(), self._for_records]
        if self.index:
            answerers.insert(0, self.index.for_queries)
            if self.index.reranker:
                answerers.insert(0, self.index.for_pairs)
        return answerers

    @property
    def embeds(self) -> bool:
        return self.model.task.gives_vectors

    @property
    def most_tokens(self) -> int:
        """In a request: what the most texts have when each is cut to the model's length."""
        return self.limits.batch * self.model.max_length

    async def answerer_for(self, request: Request) -> Answerer:
        """Requests that are alike get the same one, and so can share a batch."""
        if request == Request():
            return self.answerer
        return await asyncio.to_thread(self._answerer_for, request)

    def _new_answerer(self, request: Request) -> Answerer:
        model = self.model
        if request.prompt_name is not None:
            named_prompt(model, request.prompt_name)  # refuses an unknown one
            model = self._by_prompt[request.prompt_name].model
        threshold = self._request.threshold if request.labels is None else None
        return answerer_for(model, replace(request, prompt_name=None, threshold=threshold))

    async def outputs(self, rows: list[TextRow], answerer: Answerer | None = None) -> Computed:
        answerer = answerer or self.answerer
        self._require_within_limits(rows, answerer.runs)
        answerer.check(as_texts(rows[:1]), "text {}".format)
        if sum(map(answerer.cost, rows)) > self.limits.batch * _RUNS_FOR_A_TEXT:
            raise Refusal(413, "the request has too many words to explain. Send fewer texts.")
        if self.model.reads_windows:
            await self._require_few_tokens(rows)
        parts = in_parts(answerer, rows)
        self.batcher.submit(parts)
        try:
            found = [await asyncio.wrap_future(part.result) for part in parts]
        except BaseException:  # a part has failed, or the client has left
            self.batcher.withdraw(parts)
            raise
        values, tokens, truncated = zip(*found, strict=True)
        self.metrics.truncated.inc(sum(truncated))
        return Computed(np.concatenate(values), sum(tokens), sum(truncated))

    async def records(self, rows: list[TextRow]) -> tuple[list[Record], int]:
        """Return `predict`'s records, and how many of the texts were cut."""
        found = await self.outputs(rows, self._for_records)
        return self._for_records.records(found.values, as_texts(rows)), found.truncated

    async def embeddings(
        self, texts: list[str], request: Request, dimensions: int | None, normalize: bool
    ) -> Computed:
        require_embedder(self.model)
        answerer = await self.answerer_for(request)
        embedder = self.model.spec.architecture.embedder
        assert embedder
        if dimensions is not None and not 1 <= dimensions <= embedder.width:
            raise TfbertError(f"dimensions is {dimensions}; give 1 to {embedder.width}.")
        rows: list[TextRow] = [(text,) for text in texts]
        require_texts(rows)
        found = await self.outputs(rows, answerer)
        vectors = found.values[:, :dimensions]
        return found._replace(values=unit_rows(vectors) if normalize else vectors)

    def with_each(self, query: str, texts: list[str], answerer: Answerer) -> list[TextRow]:
        """Pair a query with texts. What the model would not read of it is dropped first, once."""
        if len(query) > _CHARACTERS_COUNTED_AT_ONCE:
            # Where a pair is cut as one, it matters which of its texts is the longer.
            margin = 0 if answerer.task.gives_vectors else max(map(len, texts), default=0)
            query = Shortener(answerer.model.preprocessor.tokenizer, None).cut(query, margin)
        return [(query, text) for text in texts]

    async def _require_few_tokens(self, rows: list[TextRow]) -> None:
        """Count a piece at a time, which takes little memory and lets other requests in."""
        whole = " ".join(text for row in rows for text in row)
        if len(whole) <= self.most_tokens:
            return
        count = 0
        for start in range(0, len(whole), _CHARACTERS_COUNTED_AT_ONCE):
            piece = whole[start : start + _CHARACTERS_COUNTED_AT_ONCE]
            count += len(self.uncut_tokenizer.encode(piece, add_special_tokens=False))
            if count > self.most_tokens:
                raise Refusal(
                    413,
                    f"the request has over {self.most_tokens:,} tokens. Send fewer or shorter "
                    "texts.",
                )
            await asyncio.sleep(0)

    @cached_property
    def uncut_tokenizer(self) -> Tokenizer:
        return self.model.spec.checkpoint.tokenizer.cut_at(None)

    def _require_within_limits(self, rows: list[TextRow], runs: int) -> None:
        """The model runs so many times for each row."""
        if not rows:
            raise Refusal(400, "the request has no texts. Give one or more.")
        if len(rows) > self.limits.batch:
            raise Refusal(
                413,
                f"the request has {len(rows):,} texts. Send up to {self.limits.batch:,} at once.",
            )
        if len(rows) * runs > self.limits.batch:
            raise Refusal(
                413, f"texts times labels may be up to {self.limits.batch:,}. Send fewer."
            )
        if set(map(len, rows)) not in ({1}, {2}):
            raise TfbertError("give only single texts in one request, or only pairs of texts.")


def _longest_texts(answerers: list[Answerer]) -> dict[Any, int]:
    return {answerer.model.predictor: answerer.model.max_length for answerer in answerers}


def require_texts(rows: list[TextRow]) -> None:
    """As in text-embeddings-inference, one text of a pair may be empty."""
    if not all(map(any, rows)):
        raise Refusal(400, "a text is empty, or both texts of a pair are. Leave it out.")
