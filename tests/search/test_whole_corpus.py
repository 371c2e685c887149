"""Scores against a whole corpus, and the negatives that are mined from it."""

import json
import random

import numpy as np
import pytest
import pytrec_eval
import support
from sentence_transformers import CrossEncoder, SentenceTransformer
from support import in_full

import tfbert
from tfbert._search.hard_negatives import MiningJob, mined_by_words

QUICK = {"precision": "float32", "xla": "off"}
rng = random.Random(0)
DOCUMENTS = {f"d{number}": support.sentence(rng, support.WORDS, 8) for number in range(160)}
DOCUMENTS |= {f"e{number}": DOCUMENTS[f"d{number}"] for number in range(40)}  # these tie
QUERIES = {f"q{number}": support.sentence(rng, support.WORDS, 5) for number in range(24)}
QRELS = {
    query: {key: rng.choice([0, 1, 1, 2, 3]) for key in rng.sample(list(DOCUMENTS), 20)}
    for query in QUERIES
}
QRELS["q0"] = {"d1": 0}
PAIRS = [
    {"query": f"{text} film", "positive": f"{text} plot"}
    for text in dict.fromkeys(list(DOCUMENTS.values())[:40])
]


@pytest.fixture
def beir(tmp_path):
    (tmp_path / "beir/qrels").mkdir(parents=True)
    for name, texts in (("corpus", DOCUMENTS), ("queries", QUERIES)):
        rows = [{"_id": key, "title": "", "text": text} for key, text in texts.items()]
        support.write_lines(tmp_path / f"beir/{name}.jsonl", rows)
    lines = [(query, *judged) for query, own in QRELS.items() for judged in own.items()]
    for split in ("train", "test"):
        path = tmp_path / f"beir/qrels/{split}.tsv"
        support.write_csv(path, ["query-id", "corpus-id", "score"], lines, delimiter="\t")
    return tmp_path / "beir"


def searched(folder):
    """Return sentence-transformers' score of each document for each query."""
    reference = SentenceTransformer(str(folder))
    distinct = list(dict.fromkeys(DOCUMENTS.values()))
    cosines = reference.encode_query(list(QUERIES.values())) @ reference.encode_document(distinct).T
    return {
        query: {key: float(own[distinct.index(text)]) for key, text in DOCUMENTS.items()}
        for query, own in zip(QUERIES, cosines, strict=True)
    }


def best(scores, count):
    return dict(sorted(scores.items(), key=lambda own: own[::-1], reverse=True)[:count])


def trec_eval(run):
    def mean(measure, depth):
        cut = {query: best(own, depth) for query, own in run.items()}
        found = pytrec_eval.RelevanceEvaluator(QRELS, {measure}).evaluate(cut)
        return pytest.approx(np.mean([own[measure] for own in found.values()]))

    return {
        "ndcg_at_10": mean("ndcg_cut_10", 100),
        "recall_at_10": mean("recall_10", 100),
        "recall_at_100": mean("recall_100", 200),
        "mrr_at_10": mean("recip_rank", 10),
    }


def test_scores_are_trec_evals(embedder, cross_encoder, beir, tmp_path):
    model = tfbert.load(embedder, **QUICK)
    run = searched(embedder)

    found = model.evaluate(beir, report=tmp_path / "page.html")

    expected = trec_eval(run)
    assert {name: found[name] for name in expected} == expected
    assert (found["queries"], found["documents"]) == (24, 200)
    assert "The worst searches" in (tmp_path / "page.html").read_text()

    both = model.evaluate(beir, rerank=cross_encoder, candidates=15)

    reranker = CrossEncoder(str(cross_encoder))
    for query, own in run.items():
        texts = list(dict.fromkeys(DOCUMENTS[key] for key in best(own, 15)))
        logits = reranker.predict([(QUERIES[query], text) for text in texts])
        own |= {key: 100 + float(logits[texts.index(DOCUMENTS[key])]) for key in best(own, 15)}
    assert {name: both[name] for name in expected} == trec_eval(run)
    assert both["ndcg_at_10_before_rerank"] == found["ndcg_at_10"] != both["ndcg_at_10"]


def test_pairs_are_searched_for_in_a_corpus(embedder, capsys):
    model = tfbert.load(embedder, **QUICK)
    own = [pair["positive"] for pair in PAIRS]
    alone = model.evaluate(PAIRS)

    same = model.evaluate(PAIRS, corpus=own[1:])
    larger = model.evaluate(PAIRS, corpus=[*own, *(pair["query"] + " is" for pair in PAIRS)])

    assert "the corpus lacks 1 of" in capsys.readouterr().err
    assert same["ndcg_at_10"] == pytest.approx(alone["ndcg_at_10"])
    assert larger["documents"] == 2 * len(PAIRS)
    assert larger["ndcg_at_10"] < alone["ndcg_at_10"]


def test_qrels_that_name_a_missing_document_are_refused(embedder, beir):
    for split in ("train", "test"):
        with (beir / f"qrels/{split}.tsv").open("a") as file:
            file.write("q1\tlost\t1\n")
    model = tfbert.load(embedder, **QUICK)
    with pytest.raises(tfbert.TfbertError, match="there is no document 'lost'"):
        model.evaluate(beir)
    with pytest.raises(tfbert.TfbertError, match="there is no document 'lost'"):
        support.job_for(embedder, beir)
    assert model.evaluate(beir, missing_labels="skip")["queries"] == 24


def test_a_run_on_a_beir_folder_is_scored_on_its_whole_corpus(embedder, beir, tmp_path):
    run = tfbert.fit(
        model=embedder, train=beir, eval=beir, max_steps=2, out=tmp_path / "run", **QUICK
    )

    expected = trec_eval(searched(run.path / "model"))
    assert {name: run.metrics["eval"][name] for name in expected} == expected


def test_an_embedder_mines_trusted_negatives_and_resumes_with_them(embedder, tmp_path, monkeypatch):
    data = support.write_lines(tmp_path / "pairs.jsonl", PAIRS)
    corpus = support.write_lines(
        tmp_path / "corpus.jsonl", [{"text": t} for t in DOCUMENTS.values()]
    )
    settings = {"model": embedder, "train": data, "corpus": corpus, "mine_negatives": 2, **QUICK}
    settings |= {"holdout": 0, "max_steps": 4, "batch_size": 8, "checkpoint_every": 2}

    run = tfbert.fit(out=tmp_path / "run", **settings)

    reference = SentenceTransformer(str(embedder))
    pool = list(dict.fromkeys([*(pair["positive"] for pair in PAIRS), *DOCUMENTS.values()]))
    vectors = reference.encode_document(pool)
    lines = list(map(json.loads, (run.path / "negatives.jsonl").read_text().splitlines()))
    assert any(line["negatives"] for line in lines)
    for number, line in enumerate(lines):
        cosines = vectors @ reference.encode_query(line["query"])
        trusted = np.sort(
            cosines[cosines < cosines[number] - 0.05 * (cosines[number] - cosines.min())]
        )
        found = [cosines[pool.index(text)] for text in line["negatives"]]
        assert found == pytest.approx(trusted[::-1][:2], abs=1e-5)

    stopper = interrupting(step=3)
    with pytest.raises(KeyboardInterrupt):
        tfbert.fit(out=tmp_path / "paused", callbacks=[stopper], **settings)
    monkeypatch.delattr("tfbert._training.prepare.mined_negatives")
    resumed = tfbert.fit(out=tmp_path / "paused", resume=True)
    weights = [(own.path / "model/model.safetensors").read_bytes() for own in (run, resumed)]
    assert weights[0] == weights[1]


def interrupting(step):
    import keras

    def interrupt(batch, logs):
        if batch + 1 == step:
            raise KeyboardInterrupt

    return keras.callbacks.LambdaCallback(on_train_batch_end=interrupt)


@pytest.mark.parametrize("start", ["cross_encoder", in_full("bert")])
def test_a_reranker_learns_from_positives_alone(start, request, tmp_path):
    data = support.write_lines(tmp_path / "pairs.jsonl", PAIRS)

    job = support.job_for(
        request.getfixturevalue(start), data, task="ranking", mine_negatives=3, holdout=0.2
    )

    queries, passages = (column.to_pylist() for column in job.train.source)
    known = {(pair["query"], pair["positive"]) for pair in PAIRS}
    is_known = [pair in known for pair in zip(queries, passages, strict=True)]
    assert job.train.targets[:, 0].tolist() == is_known
    assert 2 * sum(is_known) < len(is_known) <= 4 * sum(is_known)
    assert not set(job.eval.source[0].to_pylist()) & set(queries)
    assert 0 < job.eval.targets[:, 0].mean() < 0.5


def test_a_near_copy_of_a_positive_is_no_negative():
    documents = [
        "lima is the capital of peru",
        "Lima is the capital of Peru",
        "peru exports",
        "cats",
    ]
    assert mined_by_words(MiningJob(["capital of peru"], documents, [[0]], 1)) == [[2]]


def test_mining_is_for_search(bert, reviews):
    with pytest.raises(tfbert.TfbertError, match="mine_negatives needs queries"):
        support.job_for(bert, reviews, task="classification", mine_negatives=2)
