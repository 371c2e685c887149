"""Generation against transformers', and the ways in which targets are given."""

import json

import numpy as np
import pytest
import torch
from support import in_torch, job_for, rewritten, torch_inputs, write_lines

import tfbert
from tfbert.__main__ import main
from tfbert._data.readers.records import from_python
from tfbert._tasks.labelled import read_labelled
from tfbert._tasks.seq2seq.labels import GeneratedText
from tfbert._tasks.seq2seq.task import Seq2Seq
from tfbert._training.prepare import prepare

ROWS = rewritten(70, seed=5)
SOURCES = [row["source"] for row in ROWS]


@pytest.fixture(scope="module")
def run(checkpoint_of, tmp_path_factory):
    """Half trained, so that outputs end at many lengths and beams find other ones."""
    settings = {"max_steps": 150, "learning_rate": 1e-2, "batch_size": 16, "dropout": 0}
    settings |= {"prefix": "a story:", "max_target_length": 12, "precision": "float32"}
    out = tmp_path_factory.mktemp("run")
    model = checkpoint_of("flan")
    return tfbert.fit(model=model, train=rewritten(400), eval=ROWS, out=out, **settings)


def written_by_torch(run, beams, limit=12):
    model, tokenizer = in_torch(run.path / "model")
    inputs = torch_inputs(tokenizer, [f"a story: {text}" for text in SOURCES])
    ids = model.generate(**inputs, num_beams=beams, max_new_tokens=limit)
    return tokenizer.batch_decode(ids, skip_special_tokens=True), ~(ids == 1).any(1)


def test_a_run_compiles_once_and_scores_as_the_libraries_do(run):
    import sacrebleu
    from rouge_score.rouge_scorer import RougeScorer

    outputs, targets = written_by_torch(run, 1)[0], [row["target"] for row in ROWS]
    pairs = zip(targets, outputs, strict=True)
    rouge = np.mean([RougeScorer(["rougeL"]).score(*pair)["rougeL"].fmeasure for pair in pairs])

    assert run.metrics["task"] == "seq2seq"
    assert run.metrics["speed"]["train_compilations"] == 1
    assert run.metrics["eval"]["rouge_l"] == pytest.approx(rouge)
    assert run.metrics["eval"]["rouge_l"] > 0.2
    assert run.metrics["eval"]["bleu"] == sacrebleu.corpus_bleu(outputs, [targets]).score


@pytest.mark.parametrize(("beams", "limit"), [(1, 12), (3, 12), (4, 5)])
def test_generation_gives_pytorchs_texts_whatever_the_batch(beams, limit, run, capsys):
    expected, is_cut = written_by_torch(run, beams, limit)
    model = tfbert.load(run, precision="float32", beams=beams, max_target_length=limit)

    records = model.predict(SOURCES)

    assert [record["output"] for record in records] == expected
    assert [record["hit_limit"] for record in records] == is_cut.tolist()
    assert [model.predict([text])[0] for text in SOURCES[:5]] == records[:5]
    assert len({len(text.split()) for text in expected}) > 1
    assert beams == 1 or expected != written_by_torch(run, 1, limit)[0]
    assert limit > 5 or f"{is_cut.sum()} of 70 outputs were cut" in capsys.readouterr().err


@pytest.mark.parametrize("side", ["left", "right"])
def test_ready_ids_give_pytorchs_loss_without_their_padding(side, run, tmp_path):
    reference, tokenizer = in_torch(run.path / "model")
    inputs = tokenizer(SOURCES, padding=True, return_tensors="pt")
    labels = tokenizer([row["target"] for row in ROWS], padding=True, return_tensors="pt").input_ids
    labels[labels == 0] = -100
    with torch.no_grad():
        expected = reference(**inputs, labels=labels).loss.item()

    def padded(row, pad):
        return row.roll(int((row == pad).sum()) * (side == "left")).tolist()

    pairs = zip(inputs.input_ids, labels, strict=True)
    rows = [{"input_ids": padded(ids, 0), "labels": padded(own, -100)} for ids, own in pairs]
    data = write_lines(tmp_path / "ids.jsonl", rows)
    scores = tfbert.load(run, precision="float32", xla="off").evaluate(data)

    assert scores["loss"] == pytest.approx(expected, rel=1e-5)


def test_line_aligned_files_are_the_same_job_as_columns(run, tmp_path, capsys):
    for name, end in (("source", "\r\n"), ("target", "\n")):
        (tmp_path / name).write_bytes("".join(row[name] + end for row in ROWS).encode())
    files = f"{tmp_path / 'source'},{tmp_path / 'target'}"
    columns = write_lines(tmp_path / "rows.jsonl", ROWS)

    assert job_for(run, files).train.digest() == job_for(run, columns).train.digest()
    assert main(["preview", files, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["examples"][0]["label"] == ROWS[0]["target"]
    (tmp_path / "target").write_text("one line\n")
    with pytest.raises(tfbert.TfbertError, match=r"has 70 lines and .* has 1, so they are not"):
        job_for(run, files)


@pytest.mark.parametrize(
    ("family", "settings", "message"),
    [
        ("t5", {"precision": "float16"}, "bfloat16"),
        ("t5", {"long_texts": "windows"}, "seq2seq does not have"),
        ("t5", {"prefix": "very " * 9, "max_length": 8}, "prefix alone"),
        ("t5", {"task": "classification"}, "only writes text"),
        ("bert", {"task": "seq2seq"}, "T5"),
        ("bert", {"task": "classification", "beams": 2}, "beams is not for classification"),
    ],
)
def test_a_setting_that_cannot_work_is_refused(family, settings, message, checkpoint_of, tmp_path):
    rows = [row | {"target": f"kind {number % 2}"} for number, row in enumerate(ROWS)]
    data = write_lines(tmp_path / "rows.jsonl", rows)
    with pytest.raises(tfbert.TfbertError, match=message):
        job_for(checkpoint_of(family), data, text="source", label="target", **settings)


@pytest.mark.parametrize(
    ("names", "text", "task"),
    [
        (("text", "summary", "sentiment"), (), "classification"),
        (("summary", "category"), (), "classification"),
        (("summary", "mood"), ("summary",), "classification"),
        (("question", "answer", "score"), ("question", "answer"), "regression"),
        (("id", "dialogue", "summary"), (), "seq2seq"),
    ],
)
def test_a_prose_column_is_a_target_only_if_nothing_else_is_a_label(names, text, task):
    kinds = [("good", "bad")[i % 2] for i in range(70)]
    cells = dict.fromkeys(("sentiment", "category", "mood"), kinds)
    cells |= {"score": np.linspace(0, 1, 70).tolist(), "id": list(range(70))}
    table = from_python({n: cells.get(n, [f"{n} {text}" for text in SOURCES]) for n in names})
    config = tfbert.RunConfig(model="any", train="given", text=text)
    assert read_labelled(config, {"train": table})[0].name == task


def test_a_plain_file_gets_an_output_for_each_line(run, tmp_path):
    texts = ["good, the film", "", '"bad, a plot', "text, fine"]
    (path := tmp_path / "sources.en").write_text("\n".join(texts) + "\n")
    model = tfbert.load(run, precision="float32", xla="off", max_target_length=3)
    assert model.predict(path) == model.predict(texts)
    assert len(model.predict(path)) == 4


def test_a_runs_prefix_stays_unless_it_is_emptied(run, tmp_path):
    data = write_lines(tmp_path / "rows.jsonl", ROWS)
    assert job_for(run, data).preprocessor.prefix == "a story: "
    assert prepare(job_for(run, data, prefix="").config).preprocessor.prefix is None


@pytest.mark.parametrize(("output", "target"), [("это тест", "Это дом."), ("水壶", "水杯")])
def test_rouge_reads_other_scripts(output, target):
    scores = Seq2Seq.with_names(()).scores.compute([GeneratedText(output, False)], [target])
    assert scores["rouge_l"] == 0.5
