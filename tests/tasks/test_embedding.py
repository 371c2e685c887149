import json

import numpy as np
import pyarrow.parquet as pq
import pytest
import support
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import evaluation, losses
from support import job_for, relative_error, sampled, save_embedder, searched, write_lines

import tfbert
from tfbert import predict
from tfbert._data.batching.batch import FILLER
from tfbert._data.batching.plan import make_plan
from tfbert._data.batching.plan_base import Sizes
from tfbert._memory.plan import MemoryPlan

TEXTS = ["a good film", "The Plot was very bad and the cast was awful " * 4, "fine", ""]
QUICK = {"precision": "float32", "xla": "off"}
EVERY_POOLING = ("lasttoken", "cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean")
PROMPTED = {"prompts": {"query": "the story is "}, "default_prompt_name": "query"}
LAYERS = [
    {"out_features": 10, "use_residual": True},
    {"out_features": 10, "use_residual": True, "bias": False, "activation_function": None},
]


def trainer_for(job, **memory):
    from tfbert._engine.runtime import choose_runtime
    from tfbert._engine.training.trainer import Trainer

    runtime = choose_runtime("cpu", "float32", job.config.xla)
    return Trainer(job, runtime, job.spec.tensors(0), MemoryPlan(**memory))


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("bert", {"pooling": EVERY_POOLING, "dense": LAYERS, "truncate_dim": 7}),
        ("bert", {"pooling": EVERY_POOLING, "include_prompt": False, **PROMPTED}),
        ("roberta", {"encoder": {"do_lower_case": True}, **PROMPTED}),
        ("modernbert", {"pooling": "cls"}),
        ("t5", {"dense": LAYERS[:1]}),
    ],
)
def test_vectors_are_those_of_sentence_transformers_and_stay_so_when_saved(
    family, options, checkpoint_of, tmp_path
):
    folder = save_embedder(checkpoint_of(family), tmp_path / "embedder", **options)
    reference = SentenceTransformer(str(folder))
    expected = reference.encode(TEXTS)
    model = tfbert.load(folder, **QUICK)

    vectors = model.embed(TEXTS)
    model.save(tmp_path / "saved")

    assert vectors.dtype == np.float32
    np.testing.assert_allclose(vectors, expected, atol=1e-5)
    np.testing.assert_allclose(
        model.embed(TEXTS[:3], prompt="a "), reference.encode(TEXTS[:3], prompt="a "), atol=1e-5
    )
    saved = SentenceTransformer(str(tmp_path / "saved"))
    np.testing.assert_allclose(saved.encode(TEXTS), expected, atol=1e-6)


def test_a_bare_encoder_needs_a_pooling(bert):
    reference, tokenizer = support.in_torch(bert)
    first_tokens = reference.bert(**support.torch_inputs(tokenizer, TEXTS))[0][:, 0].detach()

    vectors = tfbert.load(bert, pooling="cls", **QUICK).embed(TEXTS)

    np.testing.assert_allclose(vectors, first_tokens, atol=1e-5)
    with pytest.raises(tfbert.TfbertError, match="pooling='mean'"):
        tfbert.load(bert).embed(TEXTS)


@pytest.mark.parametrize(
    ("file", "old", "new", "named"),
    [
        ("modules.json", '.Normalize"', '.LSTM"', "the module LSTM"),
        ("2_Dense/config.json", "activation.Tanh", "activation.Mish", "activation_function"),
        ("1_Pooling/config.json", '"mean"', '"median"', "pooling_mode to median"),
    ],
)
def test_what_tfbert_lacks_is_refused_by_name(file, old, new, named, embedder, tmp_path):
    path = support.edited_copy(embedder, tmp_path / "copy") / file
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(tfbert.TfbertError, match=named):
        tfbert.load(tmp_path / "copy")


def test_vectors_stream_to_each_kind_of_file(embedder, tmp_path, monkeypatch):
    monkeypatch.setattr("tfbert._data.batching.tokens._CHUNK_ROWS", 5)
    rows = [{"id": i, "text": text} for i, (text, _) in enumerate(support.reviews(12))]
    data = write_lines(tmp_path / "texts.jsonl", rows)
    expected = SentenceTransformer(str(embedder)).encode_query([row["text"] for row in rows])
    command = [str(embedder), "--data", str(data), "--prompt", "query", "--precision", "float32"]

    for name in ("v.npy", "v.parquet", "v.jsonl"):
        assert predict.main([*command, "--out", str(tmp_path / name)]) == 0

    lines = (tmp_path / "v.jsonl").read_text().splitlines()
    column = pq.read_table(tmp_path / "v.parquet")["embedding"]
    assert column.type.value_type == "float"
    np.testing.assert_allclose(np.load(tmp_path / "v.npy"), expected, atol=1e-5)
    np.testing.assert_allclose(column.to_pylist(), expected, atol=1e-5)
    np.testing.assert_allclose([json.loads(x)["embedding"] for x in lines], expected, atol=1e-5)
    assert predict.main([*command, "--id", "id", "--out", str(tmp_path / "ids.npy")]) == 2


@pytest.mark.parametrize("seed", range(6))
def test_a_plan_holds_each_text_once_and_splitting_keeps_its_steps(seed):
    rng = np.random.default_rng(seed)
    parts = rng.integers(3, 60, (rng.integers(20, 90), 2 + seed % 2))
    plan = make_plan("pack", Sizes(parts.sum(axis=1), parts=parts), 8, 64, seed, epochs=20)

    def texts_of(step):
        is_real = step.examples != FILLER
        examples, texts = step.examples[is_real], step.parts[is_real]
        order = np.argsort(step.starts[is_real])
        starts = step.starts[is_real][order]
        assert (starts[1:] >= (starts + parts[examples, texts][order])[:-1]).all()
        row_ends = np.cumsum([width for rows, width in step.layout for _ in range(rows)])
        ends = starts + parts[examples, texts][order]
        assert (ends <= row_ends[np.searchsorted(row_ends, starts, "right")]).all()
        return sorted(zip(examples.tolist(), texts.tolist(), strict=True))

    by_epoch = []
    for epoch in (0, 1, 8, 19):
        whole = [texts_of(plan.epoch(epoch).step(i)) for i in range(plan.steps_per_epoch)]
        assert sorted(text for step in whole for text in step) == list(np.ndindex(parts.shape))
        split = plan.split(3).epoch(epoch)
        for i, step in enumerate(whole):
            assert (
                sorted(t for part in range(3) for t in texts_of(split.step(3 * i + part))) == step
            )
        by_epoch.append(sorted(whole))
    assert len(set(map(repr, by_epoch))) == 4


@pytest.mark.parametrize("kind", ["pairs", "triplets", "scored"])
def test_the_loss_is_that_of_sentence_transformers(kind, bert, tmp_path):
    texts = [text for text, _ in support.reviews(18)]
    columns = {"anchor": texts[:6], "positive": texts[6:12]}
    more = {"triplets": {"negative": texts[12:]}, "scored": {"score": [0, 1, 2.5, 3, 4, 5]}}
    table = columns | more.get(kind, {})
    data = support.write_csv(tmp_path / "rows.csv", list(table), zip(*table.values(), strict=True))
    trainer = trainer_for(job_for(bert, data, task="embedding", dropout=0, xla="off"))

    ours = float(trainer.step(next(trainer.batches(0)))["loss"])

    reference = SentenceTransformer(str(bert)).eval()
    scores = torch.tensor(table.pop("score")) / 5 if kind == "scored" else None
    loss = losses.MultipleNegativesRankingLoss if scores is None else losses.CosineSimilarityLoss
    theirs = loss(reference)([reference.preprocess(texts) for texts in table.values()], scores)
    assert ours == pytest.approx(theirs.item(), rel=1e-4)


def test_duplicates_are_no_negatives(bert, tmp_path):
    rows = [("good", "a film"), ("good", "the plot"), ("bad", "a film"), ("bad", "the plot")]
    data = support.write_csv(tmp_path / "rows.csv", ["query", "positive"], rows)
    trainer = trainer_for(job_for(bert, data, task="embedding", xla="off"))
    assert float(trainer.step(next(trainer.batches(0)))["loss"]) == 0


@pytest.mark.parametrize("recompute", [False, True])
def test_micro_batches_give_the_whole_step_with_dropout(recompute, shallow, tmp_path):
    data = write_lines(tmp_path / "rows.jsonl", searched(27, negatives=True))
    job = job_for(shallow, data, task="embedding", batch_size=12, epochs=1, dropout=0.2)
    trainers = [trainer_for(job), trainer_for(job, micro_batches=5, recompute=recompute)]

    whole, split = ([t.step(*inputs) for inputs in t.steps(0, range(3))] for t in trainers)

    for one, other in zip(whole, split, strict=True):
        assert float(other["loss"]) == pytest.approx(float(one["loss"]), rel=1e-4)
        assert float(other["gradient_norm"]) == pytest.approx(float(one["gradient_norm"]), rel=1e-3)
    name = "bert.encoder.layer.0.output.dense.weight"
    moves = [trainer.tensors()[name] - job.spec.tensors(0)[name] for trainer in trainers]
    assert relative_error(*moves) < 0.01


def test_a_run_learns_and_scores_as_sentence_transformers_does(embedder, tmp_path):
    train = write_lines(tmp_path / "train.jsonl", searched(200))
    rows = searched(40, seed=1)
    scored = write_lines(tmp_path / "dev.jsonl", rows)
    before = tfbert.load(embedder, **QUICK).evaluate(scored)
    settings = {"task": "embedding", "learning_rate": 5e-3, "epochs": 8, "precision": "float32"}

    run = tfbert.fit(model=embedder, train=train, eval=scored, out=tmp_path / "run", **settings)

    scores = run.metrics["eval"]
    assert scores["ndcg_at_10"] > before["ndcg_at_10"] + 0.1
    relevant = {}
    for row in rows:
        relevant.setdefault(row["query"], set()).add(row["positive"])
    documents = {row["positive"]: row["positive"] for row in rows}
    reference = SentenceTransformer(str(run.path / "model"))
    theirs = evaluation.InformationRetrievalEvaluator({q: q for q in relevant}, documents, relevant)
    theirs = theirs(reference)
    for ours in ("ndcg_at_10", "recall_at_1", "mrr_at_10"):
        assert scores[ours] == pytest.approx(theirs[f"cosine_{ours.replace('_at_', '@')}"])
    model = tfbert.load(run, **QUICK)
    np.testing.assert_allclose(model.embed(TEXTS), reference.encode(TEXTS), atol=1e-5)
    assert list(model.predict(TEXTS[:1])[0]) == ["embedding"]
    assert "The worst searches" in (run.path / "report.html").read_text()


def test_scored_pairs_give_spearman(embedder):
    pairs = [(row["query"], row["positive"], i % 5) for i, row in enumerate(searched(30))]
    first, second, scores = map(list, zip(*pairs, strict=True))
    reference = SentenceTransformer(str(embedder))
    expected = evaluation.EmbeddingSimilarityEvaluator(first, second, scores)(reference)

    found = tfbert.load(embedder, **QUICK).evaluate(pairs)

    assert found["spearman"] == pytest.approx(expected["spearman_cosine"], abs=1e-3)


@pytest.mark.parametrize("form", sampled(["savedmodel", "keras", "onnx", "litert", "hf"], "onnx"))
def test_exports_give_the_vectors(form, shallow, tmp_path):
    from exports import used

    from tfbert.export._formats import FORMATS

    options = {"pooling": EVERY_POOLING, "include_prompt": False, "dense": LAYERS, **PROMPTED}
    folder = save_embedder(shallow, tmp_path / "embedder", truncate_dim=7, **options)

    result = tfbert.load(folder).export(tmp_path / f"out{FORMATS[form].suffix}", form)

    names = used(result, TEXTS)
    vectors = names["outputs"]["embedding"] if form == "savedmodel" else names["embeddings"]
    np.testing.assert_allclose(vectors, SentenceTransformer(str(folder)).encode(TEXTS), atol=1e-5)


def test_every_file_of_scored_pairs_has_the_training_files_scale(embedder, tmp_path):
    def pairs(name, scores):
        rows = [(f"a good film {score}", f"a bad plot {score}", score) for score in scores]
        return support.write_csv(tmp_path / name, ["sentence1", "sentence2", "score"], rows)

    train, scored = pairs("train.csv", [0.5, 2.5, 5]), pairs("dev.csv", [0.5, 1, 2.5])
    job = support.job_for(embedder, train, eval=scored, task="embedding")
    np.testing.assert_allclose(job.eval.targets, [0.1, 0.2, 0.5])

    run = tfbert.fit(
        model=embedder, train=train, eval=scored, task="embedding", out=tmp_path / "run", **QUICK
    )
    again = tfbert.load(run, **QUICK).evaluate(scored)
    assert again["loss"] == pytest.approx(run.metrics["eval"]["loss"], rel=1e-4)


def test_prompts_share_one_copy_of_the_weights(shallow, tmp_path, monkeypatch):
    folder = save_embedder(shallow, tmp_path / "embedder", include_prompt=False)
    reference = SentenceTransformer(str(folder))
    model = tfbert.load(folder, **QUICK)
    plain = model.embed(TEXTS)
    monkeypatch.delattr("tfbert._engine.build.load_network")

    for prompt in ("a ", "a good ", "a good film "):
        expected = reference.encode(TEXTS, prompt=prompt)
        np.testing.assert_allclose(model.embed(TEXTS, prompt=prompt), expected, atol=1e-5)
    np.testing.assert_array_equal(model.embed(TEXTS), plain)
