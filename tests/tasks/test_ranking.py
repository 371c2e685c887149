import numpy as np
import pytest
import support
import transformers
from sentence_transformers import CrossEncoder, SentenceTransformer
from sklearn.metrics import ndcg_score
from support import job_for, ranked, searched, write_lines

import tfbert
from tfbert._tasks.ranking.task import Ranking

QUICK = {"precision": "float32", "xla": "off"}
DOCUMENTS = ["a good film", "the plot was bad", "a very fine story and cast", "poor"]


def test_a_cross_encoder_ranks_as_in_sentence_transformers(cross_encoder, capsys):
    expected = CrossEncoder(str(cross_encoder)).rank("good", DOCUMENTS)
    model = tfbert.load(cross_encoder, **QUICK)

    found = model.rank("good", DOCUMENTS)

    assert [each["index"] for each in found] == [each["corpus_id"] for each in expected]
    np.testing.assert_allclose(
        [e["score"] for e in found], [e["score"] for e in expected], atol=1e-5
    )
    assert model.rank("good", []) == []
    assert "cross-encoder" not in capsys.readouterr().err
    with pytest.raises(tfbert.TfbertError, match="is a cross-encoder"):
        model.predict(DOCUMENTS)


def test_an_embedder_ranks_with_its_prompts(embedder):
    reference = SentenceTransformer(str(embedder))
    vectors = reference.encode_query(["good"]), reference.encode_document(DOCUMENTS)
    expected = reference.similarity(*vectors)[0].numpy()

    found = tfbert.load(embedder, **QUICK).rank("good", DOCUMENTS)

    assert [each["index"] for each in found] == np.argsort(-expected).tolist()
    np.testing.assert_allclose(
        [each["score"] for each in found], np.sort(expected)[::-1], atol=1e-5
    )


@pytest.mark.parametrize("fixture", ["cross_encoder", "embedder"])
def test_groups_give_scikit_learns_ndcg(fixture, request, tmp_path):
    rows = ranked(6)
    model = tfbert.load(request.getfixturevalue(fixture), **QUICK)
    ndcgs = []
    ranks = []
    for start in range(0, len(rows), 4):
        own = rows[start : start + 4]
        order = [each["index"] for each in model.rank(own[0]["query"], [r["passage"] for r in own])]
        relevance = [own[index]["label"] for index in order]
        ndcgs.append(ndcg_score([relevance], [[4, 3, 2, 1]], k=10))
        ranks.append(np.flatnonzero(relevance)[0] + 1)
    data = write_lines(tmp_path / "rows.jsonl", rows[::2] + rows[1::2])

    scores = model.evaluate(data, group="qid")

    assert scores["ndcg_at_10"] == pytest.approx(np.mean(ndcgs))
    assert scores["mrr"] == pytest.approx(np.mean(1 / np.array(ranks)))
    assert model.evaluate(data, task="ranking") == scores
    assert "mrr" not in model.evaluate(data, text=["query", "passage"])


def test_a_tie_counts_against_the_model_and_a_query_with_no_answer_is_counted():
    targets = np.array([[1, 0], [0, 0], [0, 1]], np.float32)
    scores = Ranking.with_names().scores.compute(np.zeros((3, 1)), targets)
    assert (scores["mrr"], scores["queries"], scores["queries_without_relevant_rows"]) == (
        0.5,
        1,
        1,
    )


@pytest.mark.parametrize("part", [{"holdout": 0.3}, {"folds": 3, "fold": 2}])
@pytest.mark.parametrize(("rows", "task"), [(ranked(20), "ranking"), (searched(60), "embedding")])
def test_a_held_out_part_never_splits_a_query(rows, task, part, bert, tmp_path):
    job = job_for(bert, write_lines(tmp_path / "rows.jsonl", rows), task=task, **part)
    train, scored = ({rows[row]["query"] for row in split.rows} for split in (job.train, job.eval))
    assert scored
    assert train.isdisjoint(scored)


def test_a_ranking_run_learns_and_stays_one(shallow, tmp_path):
    data = write_lines(tmp_path / "rows.jsonl", ranked(40))
    assert job_for(shallow, data, text=["query", "passage"]).spec.task.name == "classification"

    run = tfbert.fit(
        model=shallow, train=data, group="qid", learning_rate=1e-2, epochs=10, out=tmp_path / "run"
    )

    model = tfbert.load(run, **QUICK)
    assert model.task == "ranking"
    assert model.evaluate(data)["mrr"] == 1
    assert list(model.predict([("the film", "good")])[0]) == ["value"]
    assert job_for(run.path, data).spec.task.name == "ranking"
    assert CrossEncoder(str(run.path / "model")).rank("a", ["bad", "good"])[0]["corpus_id"] == 1


@pytest.mark.parametrize(
    ("labels", "options"),
    [(["good", "bad", "a plot"], {}), (["good", "bad"], {"multi_label": True}), (["good"], {})],
)
def test_zero_shot_gives_the_scores_of_transformers_pipeline(labels, options, bert, tmp_path):
    names = ["contradiction", "neutral", "entailment"]
    fields = {"id2label": dict(enumerate(names)), "label2id": {n: i for i, n in enumerate(names)}}
    folder = support.edited_copy(bert, tmp_path / "nli", **fields)
    texts = [*DOCUMENTS, "the cast was good " * 20]
    pipeline = transformers.pipeline("zero-shot-classification", str(folder))
    pipeline.tokenizer.model_max_length = 24
    expected = pipeline(texts, labels, **options)

    records = tfbert.load(folder, max_length=24, **QUICK).predict(texts, labels=labels, **options)

    for record, theirs in zip(records, expected, strict=True):
        scores = dict(zip(theirs["labels"], theirs["scores"], strict=True))
        assert record["scores"] == pytest.approx(scores, abs=1e-5)


def test_zero_shot_by_an_embedder_picks_the_nearest_label(embedder, bert):
    model = tfbert.load(embedder, **QUICK)
    records = model.predict(DOCUMENTS, labels=DOCUMENTS[::-1], template="{}")
    assert [record["label"] for record in records] == DOCUMENTS
    with pytest.raises(tfbert.TfbertError, match="an NLI model"):
        tfbert.load(bert).predict(DOCUMENTS, labels=["a", "b"])
