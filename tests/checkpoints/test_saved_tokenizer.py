"""transformers must read a run's model folder with the token ids that the run trained on."""

import pytest
import transformers
from support import ENCODERS, job_for, reviews, rewritten, tagged, write_csv, write_lines

from tfbert._contracts.save import save_model

TEXTS = [text for text, _ in reviews(12)]


def saved(job, folder):
    save_model(folder, job.spec, job.spec.tensors(0), job.preprocessor, job.inference_config)
    return transformers.AutoTokenizer.from_pretrained(folder)


def rows_of(tokens):
    spans = zip(tokens.starts, tokens.lengths, strict=True)
    return [tokens.ids[start : start + length].tolist() for start, length in spans]


def check_tagger(model, folder):
    rows = tagged(12)
    job = job_for(model, write_lines(folder.with_suffix(".jsonl"), rows))

    found = saved(job, folder)([row["tokens"] for row in rows], is_split_into_words=True)

    assert found["input_ids"] == rows_of(job.train.tokens)
    return found["input_ids"]


def check_texts(model, folder, columns, labels):
    names = [f"sentence{i + 1}" for i in range(len(columns))]
    rows = zip(*columns, labels * 4, strict=True)
    data = write_csv(folder.with_suffix(".csv"), [*names, "label"], rows)
    job = job_for(model, data, max_length=12)
    assert job.train.tokens.truncated.any()

    found = saved(job, folder)(*columns, truncation=True)

    assert found["input_ids"] == rows_of(job.train.tokens)
    return job.spec.task.name


@pytest.mark.parametrize("family", ENCODERS)
def test_an_encoder_for_every_task(family, checkpoint_of, tmp_path):
    model, pairs = checkpoint_of(family), [TEXTS, TEXTS[::-1]]

    check_tagger(model, tmp_path / "tagger")
    assert check_texts(model, tmp_path / "a", [TEXTS], ["a", "b", "c"]) == "classification"
    assert check_texts(model, tmp_path / "b", [TEXTS], ["a;b", "b;c", "a"]) == "multilabel"
    assert check_texts(model, tmp_path / "c", pairs, [0.5, 1.5, 4.0]) == "regression"


@pytest.mark.parametrize("family", ["roberta", "modernbert"])
def test_a_model_trained_further_from_a_byte_level_tagger(family, checkpoint_of, tmp_path):
    first = check_tagger(checkpoint_of(family), tmp_path / "tagger")

    assert check_tagger(tmp_path / "tagger", tmp_path / "again") == first
    check_texts(tmp_path / "tagger", tmp_path / "pairs", [TEXTS, TEXTS[::-1]], ["a", "b", "c"])


def test_t5_for_sources_and_targets(checkpoint_of, tmp_path):
    rows = rewritten(12)
    data = write_lines(tmp_path / "rows.jsonl", rows)
    job = job_for(checkpoint_of("t5"), data, prefix="a story:", max_length=14)

    tokenizer = saved(job, tmp_path / "model")

    sources = tokenizer([f"a story: {row['source']}" for row in rows], truncation=True)
    assert sources["input_ids"] == rows_of(job.train.tokens)
    targets = tokenizer(text_target=[row["target"] for row in rows])
    assert targets["input_ids"] == rows_of(job.train.token_targets)
