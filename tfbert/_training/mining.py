"""Training examples with hard negatives, which are found once and kept with the run."""

import json
from collections import defaultdict
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from tfbert._base.cache import cached
from tfbert._base.console import say
from tfbert._base.errors import TfbertError
from tfbert._base.files import to_json, write_text
from tfbert._base.options import option
from tfbert._checkpoints.opening import open_checkpoint
from tfbert._config.run_config import RunConfig
from tfbert._contracts.task import Task
from tfbert._data.columns.examples import Examples, LabelColumn
from tfbert._data.readers.file import damaged
from tfbert._data.readers.table import TEXT
from tfbert._families.heads import SEQUENCE_CLASSIFICATION
from tfbert._inference.loaded_model import LoadedModel
from tfbert._search.corpus import Corpus
from tfbert._search.hard_negatives import MiningJob, mined_by_words
from tfbert._training.child_model import results_digest, run_in_child

Negatives = dict[str, list[str]]  # by query
_SCORED_NEGATIVES = 10


def require_minable(task: Task, examples: Examples) -> None:
    is_scored_embedding = task.gives_vectors and examples.labels
    if task.name not in ("embedding", "ranking") or is_scored_embedding:
        raise TfbertError(
            f"mine_negatives needs queries with the texts that answer them, for "
            f"{option('task', 'embedding')} or ranking. Remove it, or give such pairs."
        )


def mined_negatives(
    config: RunConfig, task: Task, examples: Examples, rows: np.ndarray, corpus: Corpus | None
) -> Negatives:
    """Search the training `rows`' own documents and the corpus, with the starting model."""
    assert config.mine_negatives
    job = _mining_job(task, examples, rows, corpus, config.mine_negatives)
    model = _starting_model(config, task)
    by = config.model if model else "their words, since the starting model cannot rank"
    say("Mining", f"{len(job.documents):,} documents for {len(job.queries):,} queries, by {by}")
    found = _by_model(model, config, job) if model else mined_by_words(job)
    if not any(found):
        raise TfbertError(
            f"no document is far enough from a query's answer to be its negative. Give more with "
            f"{option('corpus')}, or remove {option('mine_negatives')}."
        )
    short = sum(len(own) < job.wanted for own in found)
    if short:
        say("Mining", f"{short:,} queries have fewer than {job.wanted} that can be trusted")
    return _as_texts(job, found)


def with_negatives(
    task: Task, examples: Examples, rows: np.ndarray, negatives: Negatives
) -> Examples:
    """Return those `rows`: an embedder's with further texts, and a ranker's with further rows."""
    texts = tuple(column.take(rows) for column in examples.texts)
    queries = texts[0].to_pylist()
    if task.gives_vectors:
        width = max(map(len, negatives.values()))
        # A copy of the positive counts as no negative, so it fills the place of missing ones.
        pairs = zip(queries, texts[1].to_pylist(), strict=True)
        own = (
            islice(cycle(negatives.get(query) or [positive]), width) for query, positive in pairs
        )
        more = (pa.chunked_array([column], TEXT) for column in zip(*own, strict=True))
        return replace(examples, rows=examples.rows[rows], texts=(*texts, *more))
    judged = set(zip(queries, texts[1].to_pylist(), strict=True))
    places = {query: place for place, query in enumerate(queries)}
    added = [(q, text) for q in places for text in negatives.get(q, ()) if (q, text) not in judged]
    order = np.array([*range(len(rows)), *(places[query] for query, _ in added)])
    passages = pa.chunked_array([*texts[1].chunks, pa.array([text for _, text in added], TEXT)])
    relevance = np.pad(task.labels.targets(examples)[rows, 0], (0, len(added)))
    values, codes = np.unique(relevance, return_inverse=True)
    label = LabelColumn(examples.labels[0].name, list(map(str, values)), codes, thousands="none")
    return replace(
        examples,
        rows=examples.rows[rows][order],
        texts=(texts[0].take(order), passages),
        labels=(label,),
    )


def with_something_to_rank(
    task: Task, examples: Examples, rows: np.ndarray, corpus: Corpus | None
) -> Examples | None:
    """Give a ranker's eval rows negatives, if they have none. Those depend on no model."""
    if task.gives_vectors or not task.labels.targets(examples)[rows, 0].all():
        return None
    job = _mining_job(task, examples, rows, corpus, _SCORED_NEGATIVES)
    say("Eval", f"each query also gets the {job.wanted} documents that share most words with it")
    return with_negatives(task, examples, rows, _as_texts(job, mined_by_words(job)))


def write_negatives(path: Path, negatives: Negatives) -> None:
    lines = (to_json({"query": query, "negatives": own}) + "\n" for query, own in negatives.items())
    write_text(path, "".join(lines))


def read_negatives(path: Path) -> Negatives:
    with damaged(path, "JSON Lines"), path.open(encoding="utf-8") as file:
        return {line["query"]: line["negatives"] for line in map(json.loads, file)}


def _mining_job(
    task: Task, examples: Examples, rows: np.ndarray, corpus: Corpus | None, count: int
) -> MiningJob:
    queries, answers, *others = (column.take(rows).to_pylist() for column in examples.texts)
    in_corpus = (text for documents in corpus or () for text in documents.texts.to_pylist())
    documents = list(
        dict.fromkeys([*answers, *(text for own in others for text in own), *in_corpus])
    )
    numbers = {text: number for number, text in enumerate(documents)}
    # A positive that lies in another row, held out or not, is no negative either.
    is_relevant = np.ones(len(examples), bool)
    if not task.gives_vectors:
        is_relevant = task.labels.targets(examples)[:, 0] > 0
    wanted = set(queries)
    positives = defaultdict(list)
    pairs = zip(
        *(column.filter(is_relevant).to_pylist() for column in examples.texts[:2]), strict=True
    )
    for query, answer in pairs:
        if query in wanted and answer in numbers:
            positives[query].append(numbers[answer])
    return MiningJob(list(positives), documents, list(positives.values()), count)


def _as_texts(job: MiningJob, found: list[list[int]]) -> Negatives:
    return {
        query: [job.documents[number] for number in own if job.documents[number] != query]
        for query, own in zip(job.queries, found, strict=True)
    }


def _starting_model(config: RunConfig, task: Task) -> LoadedModel | None:
    checkpoint = open_checkpoint(config.model, config.revision)
    head = checkpoint.labels(SEQUENCE_CLASSIFICATION) or ()
    if not (task.gives_vectors or checkpoint.is_embedder or len(head) == 1):
        return None
    settings = {
        name: getattr(config, name) for name in ("revision", "max_length", "prefix", "pooling")
    }
    if task.gives_vectors and not checkpoint.is_embedder:
        settings["pooling"] = config.pooling or "mean"
    return LoadedModel(config.model, settings)


def _by_model(model: LoadedModel, config: RunConfig, job: MiningJob) -> list[list[int]]:
    request: dict[str, Any] = {
        "model": config.model,
        "settings": model.settings,
        "count": job.wanted,
    }
    digest = results_digest(model.spec.checkpoint, config)
    digest.update(json.dumps([request, job]).encode())

    def run(folder: Path) -> None:
        tables = {
            "queries": pa.table({"text": job.queries, "positives": job.positives}),
            "documents": pa.table({"text": pa.array(job.documents, TEXT)}),
        }
        run_in_child("mining_worker", request, config, folder, tables)

    entry = cached(f"negatives-{digest.hexdigest()[:32]}", run)
    return json.loads((entry / "negatives.json").read_bytes())
