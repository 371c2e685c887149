"""What every protocol asks of the model, and the ways in which a request is refused."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from tokenizers import Tokenizer

from tfbert._base.errors import TfbertError
from tfbert._data.batching.huge_texts import Shortener
from tfbert._inference.loaded_model import Inference
from tfbert._inference.search import named_prompt, require_embedder
from tfbert._server.batcher import Batcher, Outputs, Row, as_texts, in_parts
from tfbert._server.metrics import Metrics
from tfbert._tasks.similarity import unit_rows

_CHARACTERS_COUNTED_AT_ONCE = 1 << 13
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


class Service:
    def __init__(self, model: Inference, name: str, limits: Limits) -> None:
        self.model = model
        self.name = name
        self.limits = limits
        self.metrics = Metrics()
        self.batcher = Batcher(self.metrics.batch_texts.observe)
        self.is_ready = False
        self._by_prompt: dict[str, Inference] = {}

    def warm_up(self) -> Iterator[None]:
        """Load the model and compile all that a request can need. Yield between the long waits."""
        if self.model.predictor.precision == "int8":
            others = [_SAMPLES[::-1]] if self.model.reads_pairs else []
            list(self.model.outputs(as_texts(zip(_SAMPLES, *others, strict=True))))
        sentence = self.model.spec.checkpoint.sentence
        if sentence and self.embeds:
            prompts = sentence.prompts.items()
            self._by_prompt = {name: self.model.variant(prefix=prompt) for name, prompt in prompts}
        models = [self.model, *self._by_prompt.values()]
        for predictor in dict.fromkeys(model.predictor for model in models):
            yield
            yield from predictor.warm_up(self.model.max_length)
        for model in models:  # the first records and tokens import their libraries
            texts = as_texts([("a", "b") if model.reads_pairs else ("a",)])
            model.records(texts, model.predictor.outputs)
        self.is_ready = True

    @property
    def embeds(self) -> bool:
        return not self.model.task.columns.joins_texts

    @property
    def most_tokens(self) -> int:
        """In a request: what the most texts have when each is cut to the model's length."""
        return self.limits.batch * self.model.max_length

    async def outputs(self, rows: list[Row], model: Inference | None = None) -> Outputs:
        model = model or self.model
        self._check(rows, model)
        if model.reads_windows:
            await self._require_few_tokens(rows)
        parts = in_parts(model, rows)
        self.batcher.submit(parts)
        try:
            found = [await asyncio.wrap_future(part.result) for part in parts]
        except BaseException:  # a part has failed, or the client has left
            self.batcher.withdraw(parts)
            raise
        values, tokens, truncated = zip(*found, strict=True)
        self.metrics.truncated.inc(sum(truncated))
        return Outputs(np.concatenate(values), sum(tokens), sum(truncated))

    async def embeddings(
        self, texts: list[str], prompt_name: str | None, dimensions: int | None, normalize: bool
    ) -> Outputs:
        require_embedder(self.model)
        model = self.model
        if prompt_name is not None:
            named_prompt(model, prompt_name)  # refuses an unknown one
            model = self._by_prompt[prompt_name]
        embedder = model.spec.architecture.embedder
        assert embedder
        if dimensions is not None and not 1 <= dimensions <= embedder.width:
            raise TfbertError(f"dimensions is {dimensions}; give 1 to {embedder.width}.")
        rows: list[Row] = [(text,) for text in texts]
        require_texts(rows)
        found = await self.outputs(rows, model)
        vectors = found.values[:, :dimensions]
        return found._replace(values=unit_rows(vectors) if normalize else vectors)

    def with_each(self, query: str, texts: list[str]) -> list[Row]:
        """Pair a query with texts. What the model would not read of it is dropped first, once."""
        if len(query) > _CHARACTERS_COUNTED_AT_ONCE:
            # Where a pair is cut as one, it matters which of its texts is the longer.
            spare = 0 if self.embeds else max(map(len, texts), default=0)
            query = Shortener(self.model.preprocessor.tokenizer, None).cut(query, spare)
        return [(query, text) for text in texts]

    async def _require_few_tokens(self, rows: list[Row]) -> None:
        """Count a piece at a time, which takes little memory and lets other requests in."""
        whole = " ".join(text for row in rows for text in row)
        if len(whole) <= self.most_tokens:
            return
        count = 0
        for start in range(0, len(whole), _CHARACTERS_COUNTED_AT_ONCE):
            piece = whole[start : start + _CHARACTERS_COUNTED_AT_ONCE]
            count += len(self._uncut_tokenizer.encode(piece, add_special_tokens=False))
            if count > self.most_tokens:
                raise Refusal(
                    413,
                    f"the request has over {self.most_tokens:,} tokens. Send fewer or shorter "
                    "texts.",
                )
            await asyncio.sleep(0)

    @cached_property
    def _uncut_tokenizer(self) -> Tokenizer:
        return self.model.spec.checkpoint.tokenizer.cut_at(None)

    def _check(self, rows: list[Row], model: Inference) -> None:
        if not rows:
            raise Refusal(400, "the request has no texts. Give one or more.")
        if len(rows) > self.limits.batch:
            raise Refusal(
                413,
                f"the request has {len(rows):,} texts. Send up to {self.limits.batch:,} at once.",
            )
        sizes = set(map(len, rows))
        if sizes not in ({1}, {2}):
            raise TfbertError("give only single texts in one request, or only pairs of texts.")
        if sizes == {1} and (model.reads_pairs or model.is_cross_encoder):
            raise TfbertError('this model reads pairs of texts. Give each as ["first", "second"].')
        takes_pairs = model.preprocessor.takes_pairs and not model.reads_single_texts
        if sizes == {2} and not (takes_pairs or self.embeds):
            raise TfbertError("this model reads single texts, and not pairs.")
        if sizes == {2}:
            model.preprocessor.require_fit(pairs=True)


def require_texts(rows: list[Row]) -> None:
    if not all(text.strip() for row in rows for text in row):
        raise Refusal(400, "one of the texts is empty. Leave it out.")
