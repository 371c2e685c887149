import numpy as np
import pytest
import support
import transformers
from safetensors.numpy import load_file
from support import job_for, sampled

import tfbert
from tfbert._tasks.mlm.masks import Masking, most_masks

QUICK = {"precision": "float32", "xla": "off"}
TEXTS = ["the [MASK] was good", "a film", "[MASK] plot is very [MASK]"]


@pytest.fixture(scope="module")
def filler(checkpoint_of):
    return checkpoint_of("bert", "mlm", num_hidden_layers=1)


@pytest.mark.parametrize("seed", range(4))
def test_masks_have_berts_shares_and_fit_their_room(seed):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(3, [5, 14, 60, 200][seed], 2000)
    rows = np.repeat(np.arange(len(lengths)), lengths)
    positions = np.concatenate([np.arange(length) for length in lengths])
    is_special = (positions == 0) | (positions == lengths[rows] - 1)
    ids = np.where(is_special, 1, rng.integers(5, 1000, len(rows)))

    masked, picked = Masking(4, np.arange(5), 1000).apply(ids, rows, positions, (seed, 0))

    assert not is_special[picked].any()
    assert np.array_equal(np.bincount(rows[picked]), np.maximum(1, np.rint(0.15 * (lengths - 2))))
    assert len(picked) <= most_masks(len(ids), len(lengths))
    assert np.array_equal(np.delete(masked, picked), np.delete(ids, picked))
    assert np.mean(masked[picked] == 4) == pytest.approx(0.8, abs=0.03)
    assert np.mean(masked[picked] == ids[picked]) == pytest.approx(0.1, abs=0.03)


def masks_of(job, epoch, splits=1):
    steps = job.split_plan(splits).epoch(epoch)
    found = set()
    for index in range(len(steps.examples)):
        batch, targets = job.train.batch(steps.step(index))
        slots = np.concatenate([group.ravel() for group in batch.sequence_ids])
        for token in batch.masked_positions[targets >= 0]:
            found.add(
                (batch.examples[slots[token]], batch.positions[token], batch.token_ids[token])
            )
    return found


def test_masks_follow_the_seed_and_epoch_but_not_the_batching(filler, reviews):
    job = job_for(filler, reviews, task="mlm")
    first = masks_of(job, 0)

    assert masks_of(job, 0, splits=3) == first
    assert masks_of(job_for(filler, reviews, task="mlm", batching="bucket"), 0) == first
    assert len(masks_of(job, 1) & first) < len(first) / 2
    assert len(masks_of(job_for(filler, reviews, task="mlm", seed=1), 0) & first) < len(first) / 2


def test_fills_are_those_of_transformers_pipeline(filler, tmp_path, capsys):
    from tfbert import predict

    pipeline = transformers.pipeline("fill-mask", str(filler))
    expected = [[pipeline(TEXTS[0])], [], pipeline(TEXTS[2])]

    records = tfbert.load(filler, **QUICK).predict(TEXTS)

    for record, masks in zip(records, expected, strict=True):
        for ours, theirs in zip(record["fills"], masks, strict=True):
            assert [fill["token"] for fill in ours] == [fill["token_str"] for fill in theirs]
            assert [f["score"] for f in ours] == pytest.approx(
                [f["score"] for f in theirs], abs=1e-5
            )
    assert predict.main([str(filler), *TEXTS, "--out", str(tmp_path / "fills.parquet")]) == 0
    capsys.readouterr()
    tfbert.load(filler, **QUICK).predict(["a film"])
    assert "have no [MASK]" in capsys.readouterr().err


def test_a_run_lowers_perplexity_and_is_a_starting_point(bert, reviews, tmp_path):
    texts = tmp_path / "texts.txt"
    texts.write_text("".join(f"{text}\n" for text, _ in support.reviews(200)))
    settings = {"task": "mlm", "learning_rate": 1e-2, "epochs": 4}

    run = tfbert.fit(model=bert, train=texts, out=tmp_path / "run", **settings)

    assert run.metrics["train_rows"] == 180
    assert run.metrics["eval"]["perplexity"] < 25, "the vocabulary has 72 tokens"
    assert tfbert.load(run, **QUICK).evaluate(texts)["perplexity"] < 25
    _, loading = transformers.AutoModelForMaskedLM.from_pretrained(
        run.path / "model", output_loading_info=True
    )
    assert not loading["missing_keys"]
    job = job_for(run.path, reviews)
    assert job.spec.task.name == "classification"
    assert job.spec.new_names() == ["classifier.weight", "classifier.bias"]
    pooler = "bert.pooler.dense.weight"
    assert np.array_equal(
        job.spec.tensors(0)[pooler], load_file(bert / "model.safetensors")[pooler]
    )


def test_untied_logits_are_refused(filler, reviews, tmp_path):
    folder = support.edited_copy(filler, tmp_path / "untied", tie_word_embeddings=False)
    with pytest.raises(tfbert.TfbertError, match="tie_word_embeddings"):
        job_for(folder, reviews, task="mlm")


@pytest.mark.parametrize("form", sampled(["keras", "onnx", "litert", "hf"], "keras"))
def test_exports_give_pytorchs_logits(form, filler, tmp_path):
    from exports import used

    from tfbert.export._formats import FORMATS

    reference, tokenizer = support.in_torch(filler)
    expected = reference(**support.torch_inputs(tokenizer, TEXTS[:1])).logits.detach()

    result = tfbert.load(filler, max_length=24).export(tmp_path / f"a{FORMATS[form].suffix}", form)

    names = used(result, TEXTS[:1])
    logits = names["logits"]
    np.testing.assert_allclose(logits, expected, atol=1e-5)
