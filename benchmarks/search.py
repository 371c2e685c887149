"""Indexing, a query over a million vectors, memory, and what mined negatives gain."""

import json
import subprocess
import sys
import tempfile
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from time import perf_counter

import numpy as np
import psutil
import pyarrow as pa

import tfbert
from benchmarks.few_shot import MODEL, TASKS, read
from benchmarks.speedups import record_times
from benchmarks.timing import describe_ratio, interleaved, seconds_of
from tfbert._data.readers.sources import read_table
from tfbert._data.readers.table import Reading
from tfbert._search import nearest
from tfbert._search.corpus import Documents
from tfbert._search.retriever import Passages
from tfbert._search.store import IndexManifest, as_rows, write_part
from tfbert._tasks.similarity import unit_rows

_SMALL_MODEL = "google/bert_uncased_L-2_H-128_A-2"
_VECTORS_IN_A_PART = 10_000


def _texts(name: str, column: int) -> list[str]:
    return list(dict.fromkeys(read_table(f"data/{name}", Reading()).strings(column).to_pylist()))


def indexing(folder: Path, rounds: int) -> None:
    """Both sides read 256 tokens of each of Jigsaw's comments, and write what they made."""
    import faiss
    import torch
    from sentence_transformers import SentenceTransformer

    texts = _texts("jigsaw_toxic/dev.csv", 1)[:1000]
    model = tfbert.load(MODEL, long_texts="head")
    references = {"float32": SentenceTransformer(MODEL)}
    if torch.cpu._is_avx512_bf16_supported():
        references["bfloat16"] = SentenceTransformer(MODEL).to(torch.bfloat16)

    def theirs(reference: SentenceTransformer) -> None:
        index = faiss.IndexFlatIP(384)
        index.add(reference.encode(texts))
        faiss.write_index(index, str(folder / "theirs"))

    sides = {"tfbert": lambda number: tfbert.Index.build(model, texts, out=folder / str(number))}
    sides |= {name: lambda _, own=own: theirs(own) for name, own in references.items()}
    turns = {
        name: lambda number, work=work: seconds_of(partial(work, number))
        for name, work in sides.items()
    }
    seconds = interleaved(turns, rounds, warm_up_rounds=1)
    for name in references:
        baseline = f"sentence-transformers in {name}"
        record_times(
            "Whole commands", "Index with MiniLM", baseline, seconds[name], seconds["tfbert"]
        )
        ratio = describe_ratio(seconds[name], seconds["tfbert"])
        print(f"Over {baseline}: {ratio}")


def query(folder: Path, rounds: int) -> None:
    """Each of the million vectors is a blend of two real ones, and the queries are real texts."""
    model = tfbert.load(MODEL)
    texts = _texts("sentiment140/train.csv", 5)[:20_000]
    real = model.embed(texts)
    rng = np.random.default_rng(0)
    tfbert.Index.build(model, texts[:10], out=folder)
    parts = []
    for start in range(0, 1_000_000, _VECTORS_IN_A_PART):
        first, second = real[rng.integers(len(real), size=(2, _VECTORS_IN_A_PART))]
        vectors = unit_rows(first + rng.random((len(first), 1), np.float32) * second)
        ids = pa.chunked_array([np.arange(len(vectors)) + start]).cast(pa.large_string())
        spans = np.zeros((len(vectors), 2), np.int32)
        rows = as_rows(Documents(ids, ids), Passages(np.ones(len(vectors), int), spans, vectors))
        parts.append(write_part(folder, "part-0-", rows))
    began = perf_counter()
    clusters = nearest.write_clusters(folder, parts, "cosine")
    result = {
        "clustering_s": perf_counter() - began,
        "probes": clusters.probes,
        "printed_recall": clusters.recall,
    }
    replace(
        IndexManifest.read(folder),
        passages=1_000_000,
        parts=[part.name for part in parts],
        lists=clusters.file,
        probes=clusters.probes,
    ).publish(folder)

    index = tfbert.Index.open(folder)
    queries = _texts("sentiment140/dev.csv", 5)[:250]
    vectors = model.embed(queries)
    scores = np.hstack([vectors @ part.vectors.T for part in parts])
    best = np.argpartition(-scores, 10, axis=1)[:, :10]
    seconds, recalls = [], []
    for text, own in zip(queries, best, strict=True):
        began = perf_counter()
        found = index.search(text)
        seconds.append(perf_counter() - began)
        recalls.append(np.isin([hit["id"] for hit in found], own).mean())
    median, slow = 1000 * np.percentile(seconds[50:], [50, 95])  # the first ones compile
    _print(result | {"median_ms": median, "p95_ms": slow, "recall_at_10": np.mean(recalls)})


def memory(folder: Path, rounds: int) -> None:
    """The command's peak, without the mapped files of the index."""
    texts = _texts("sentiment140/train.csv", 5)
    for count in (20_000, 200_000):
        data = folder / f"{count}.jsonl"
        rows = ({"id": row, "text": f"{texts[row % len(texts)]} {row}"} for row in range(count))
        data.write_text("".join(json.dumps(row) + "\n" for row in rows))
        flags = ["--pooling", "mean", "--data", data, "--out", folder / str(count)]
        child = psutil.Popen([sys.executable, "-m", "tfbert.index", _SMALL_MODEL, *flags])
        _print({"documents": count, "peak_mib": max(_own_memory(child)) / 2**20})


def _own_memory(child: psutil.Popen) -> Iterator[int]:
    while child.poll() is None:
        used = child.memory_info()
        yield used.rss - used.shared
        with suppress(psutil.TimeoutExpired):
            child.wait(0.05)
    if child.returncode:
        raise subprocess.CalledProcessError(child.returncode, child.args)


def negatives(folder: Path, rounds: int) -> None:
    """Dev nDCG@10 after one epoch, for each seed. banking77's documents are its intents' names."""
    banking = TASKS["banking77"]
    rows, dev = (
        [
            {"query": text, "positive": label.replace("_", " ")}
            for text, label in read(banking, name)
        ]
        for name in (banking.train, banking.scored["dev"])
    )
    xquad = {"train": "data/xquad/train.en.json", "eval": "data/xquad/dev.en.json"}
    xquad["text"] = ["question", "context"]
    for name, data in {"banking77": {"train": rows[::5], "eval": dev}, "xquad": xquad}.items():
        for seed in range(rounds):
            result = {"data": name, "seed": seed}
            for method, count in (("in_batch", None), ("mined", 1 if name == "xquad" else 3)):
                settings = {"task": "embedding", "epochs": 1, "seed": seed, "mine_negatives": count}
                run = tfbert.fit(
                    model=MODEL, out=folder / "run", overwrite=True, **data, **settings
                )
                result[method] = run.metrics["eval"]["ndcg_at_10"]
            _print(result)


def _print(result: dict[str, object]) -> None:
    rounded = {
        name: round(own, 4) if isinstance(own, float) else own for name, own in result.items()
    }
    print(json.dumps(rounded), flush=True)


PARTS = {work.__name__: work for work in (indexing, query, memory, negatives)}


def main(parser: ArgumentParser, arguments: list[str]) -> None:
    parser.add_argument("what", choices=PARTS)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args(arguments)
    with tempfile.TemporaryDirectory() as folder:
        PARTS[options.what](Path(folder), options.rounds)
