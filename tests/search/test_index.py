"""An index: its results, its updates, and what must not damage it."""

import json
import random
import shutil

import numpy as np
import pytest
import support
from sentence_transformers import CrossEncoder, SentenceTransformer

import tfbert
from tfbert import index, search
from tfbert._search import build, nearest

QUICK = {"precision": "float32", "xla": "off"}
FLAGS = ["--precision", "float32", "--xla", "off"]
rng = random.Random(0)
TEXTS = list(dict.fromkeys(support.sentence(rng, support.WORDS, 8) for _ in range(300)))
DOCUMENTS = [{"id": f"d{number}", "text": text} for number, text in enumerate(TEXTS)]
QUERIES = ["a good film", "the plot was awful"]


@pytest.fixture(scope="module")
def model(embedder):
    return tfbert.load(embedder, **QUICK)


@pytest.fixture(scope="module")
def built(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("search") / "index"
    tfbert.Index.build(model, DOCUMENTS, out=folder)
    return folder


@pytest.fixture
def folder(built, tmp_path):
    return shutil.copytree(built, tmp_path / "index")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*")}


def all_texts(opened):
    return {hit["id"]: hit["text"] for hit in opened.search("film", top_k=10_000)}


def test_the_commands_give_sentence_transformers_results(embedder, cross_encoder, tmp_path, capsys):
    data = support.write_csv(tmp_path / "corpus.csv", ["key", "body"], enumerate(TEXTS))
    out = str(tmp_path / "index")
    columns = ["--text", "body", "--id", "key"]
    assert index.main([str(embedder), "--data", str(data), *columns, "--out", out, *FLAGS]) == 0
    capsys.readouterr()

    assert search.main([out, *QUERIES, "--top-k", "5", *FLAGS]) == 0

    reference = SentenceTransformer(str(embedder))
    cosines = reference.encode_query(QUERIES) @ reference.encode_document(TEXTS).T
    lines = list(map(json.loads, capsys.readouterr().out.splitlines()))
    for line, own in zip(lines, cosines, strict=True):
        found = [int(hit["id"]) for hit in line["results"]]
        np.testing.assert_allclose(own[found], np.sort(own)[::-1][:5], atol=1e-5)
        assert [hit["score"] for hit in line["results"]] == pytest.approx(own[found], abs=1e-5)
        assert [hit["text"] for hit in line["results"]] == [TEXTS[row] for row in found]

    reranking = ["--rerank", str(cross_encoder), "--candidates", "5", "--top-k", "2"]
    assert search.main([out, QUERIES[0], *reranking, *FLAGS]) == 0

    pairs = [(QUERIES[0], hit["text"]) for hit in lines[0]["results"]]
    best = sorted(CrossEncoder(str(cross_encoder)).predict(pairs))[::-1][:2]
    results = json.loads(capsys.readouterr().out)["results"]
    assert [hit["score"] for hit in results] == pytest.approx(best, abs=1e-4)


def test_a_long_document_is_found_by_any_passage(model, tmp_path):
    long = "é " + " ".join(TEXTS[:12])
    opened = tfbert.Index.build(model, [{"id": 7, "text": long}], out=tmp_path / "index")

    [hit] = opened.search(QUERIES[0])

    [part] = (tmp_path / "index").glob("part-*")
    spans = build.IndexPart.open(part).spans
    assert (spans[0, 0], spans[-1, 1]) == (0, len(long))
    assert (spans[1:, 0] < spans[:-1, 1]).all()
    assert all(long[start - 1] == " " for start in spans[1:, 0])
    best = model.rank(QUERIES[0], [long[start:end] for start, end in spans], top_k=1)
    assert best == [
        {
            "index": spans.tolist().index([hit["start"], hit["end"]]),
            "score": pytest.approx(hit["score"], abs=1e-5),
        }
    ]
    assert (hit["id"], hit["text"]) == (7, long)


def test_an_update_embeds_only_what_is_new(model, folder, capsys):
    before = tfbert.Index.open(folder, **QUICK)
    changes = [DOCUMENTS[0], {"id": "d1", "text": "poor cast"}, {"id": "new", "text": "fine plot"}]

    updated = tfbert.Index.build(model, changes, out=folder)

    assert "2 documents to embed" in capsys.readouterr().err
    old = {row["id"]: row["text"] for row in DOCUMENTS}
    assert all_texts(updated) == old | {"d1": "poor cast", "new": "fine plot"}
    assert all_texts(before) == old
    assert len(tfbert.Index.build(model, changes, out=folder, overwrite=True)) == 3
    assert "0 documents to embed" in capsys.readouterr().err
    assert TEXTS[9].encode() not in b"".join(contents(folder).values())


@pytest.mark.parametrize("is_update", [False, True])
def test_a_build_that_is_cut_short_resumes(is_update, model, folder, monkeypatch, capsys):
    if not is_update:
        shutil.rmtree(folder)
    more = [{"id": f"m{number}", "text": f"{text} is"} for number, text in enumerate(TEXTS[:90])]
    write_part = build.write_part
    written = []

    def twice(*arguments):
        if len(written) == 2:
            raise KeyboardInterrupt
        written.append(write_part(*arguments))
        return written[-1]

    with monkeypatch.context() as patch:
        patch.setattr("tfbert._data.batching.tokens._CHUNK_ROWS", 30)
        patch.setattr(build, "write_part", twice)
        with pytest.raises(KeyboardInterrupt):
            tfbert.Index.build(model, more, out=folder)
    if is_update:
        assert len(all_texts(tfbert.Index.open(folder, **QUICK))) == len(DOCUMENTS)
    else:
        with pytest.raises(tfbert.TfbertError, match="is unfinished"):
            tfbert.Index.open(folder)

    resumed = tfbert.Index.build(model, more, out=folder)

    assert "30 documents to embed" in capsys.readouterr().err
    assert len(all_texts(resumed)) == len(more + DOCUMENTS if is_update else more)


def test_a_large_corpus_is_clustered_and_its_recall_measured(
    model, built, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(nearest, "MOST_EXACT", 100)
    tfbert.Index.build(model, DOCUMENTS, out=tmp_path / "index")
    assert "approximate, with a recall@10 of" in capsys.readouterr().err

    found, exact = (
        tfbert.Index.open(each, **QUICK).search(TEXTS[:40]) for each in (tmp_path / "index", built)
    )

    shared = [
        {hit["id"] for hit in a} & {hit["id"] for hit in b}
        for a, b in zip(found, exact, strict=True)
    ]
    assert np.mean(list(map(len, shared))) >= 9


@pytest.mark.parametrize(
    ("documents", "message"),
    [
        ([{"id": "a", "text": "good"}, {"id": "a", "text": "bad"}], "same id in rows 1, 2"),
        (
            [{"id": "a", "text": "good"}, {"id": None, "text": "bad"}],
            "row 2: the document has no id",
        ),
        (["a good film", "a bad film"], "cannot be matched"),
        ([{"id": "a", "text": " "}], "text"),
    ],
)
def test_bad_documents_change_nothing(documents, message, model, folder):
    before = contents(folder)
    with pytest.raises(tfbert.TfbertError, match=message):
        tfbert.Index.build(model, documents, out=folder)
    assert contents(folder) == before


def test_a_changed_model_is_refused(embedder, bert, tmp_path):
    own = shutil.copytree(embedder, tmp_path / "model")
    tfbert.Index.build(own, TEXTS[:5], out=tmp_path / "index", **QUICK)
    shutil.rmtree(own)
    with pytest.raises(tfbert.TfbertError, match="which is gone"):
        tfbert.Index.open(tmp_path / "index")
    support.save_embedder(bert, own, dense=[{"out_features": 10, "bias": False}])

    with pytest.raises(tfbert.TfbertError, match=r"weights.* changed since.*overwrite=True"):
        tfbert.Index.open(tmp_path / "index")
    with pytest.raises(tfbert.TfbertError, match="differs in its weights"):
        tfbert.Index.build(own, TEXTS[:6], out=tmp_path / "index")
    [hit] = tfbert.Index.open(tmp_path / "index", model=embedder, **QUICK).search("a", top_k=1)
    assert TEXTS[hit["id"]] == hit["text"]


def test_other_mistakes_are_named(model, folder, tmp_path):
    with pytest.raises(tfbert.TfbertError, match="a query is empty"):
        tfbert.Index.open(folder).search(" ")
    with pytest.raises(tfbert.TfbertError, match="but no index"):
        tfbert.Index.build(model, DOCUMENTS, out=tmp_path)
    [part] = folder.glob("part-*")
    part.write_bytes(part.read_bytes()[:999])
    with pytest.raises(tfbert.TfbertError, match="missing or damaged"):
        tfbert.Index.open(folder)
    assert len(tfbert.Index.build(model, DOCUMENTS, out=folder, overwrite=True)) == len(DOCUMENTS)
