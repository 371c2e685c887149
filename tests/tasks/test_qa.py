import json

import numpy as np
import pandas as pd
import pytest
import support
import torch
from support import job_for, questions, sampled, write_lines

import tfbert
from tfbert._contracts.reference import Setup
from tfbert._tasks.qa.reference import AnswerReference
from tfbert._tasks.qa.task import QuestionAnswering

QUICK = {"precision": "float32", "xla": "off"}
ROWS = questions(15)


def answers_of(row):
    pairs = zip(*row["answers"].values(), strict=True)
    return [{"text": text, "answer_start": start} for text, start in pairs]


def as_squad(path):
    paragraphs = [
        {
            "context": row["context"],
            "qas": [{"id": str(i), "question": row["question"], "answers": answers_of(row)}],
        }
        for i, row in enumerate(ROWS)
    ]
    impossible = {"is_impossible": True, "plausible_answers": [{"text": "a", "answer_start": 0}]}
    paragraphs[4]["qas"][0] |= impossible
    document = {"version": "v2.0", "data": [{"title": "Films", "paragraphs": paragraphs}]}
    path.with_suffix(".json").write_text(json.dumps(document, indent=1))
    return path.with_suffix(".json")


def as_parquet(path):
    pd.DataFrame(ROWS).to_parquet(path.with_suffix(".parquet"))
    return path.with_suffix(".parquet")


def as_printed_by_pandas(path):
    pd.read_parquet(as_parquet(path)).to_csv(path.with_suffix(".csv"), index=False)
    return path.with_suffix(".csv")


def as_lists_of_answers(path):
    return write_lines(path.with_suffix(".jsonl"), [r | {"answers": answers_of(r)} for r in ROWS])


def as_flat_columns(path):
    rows = [
        [row["question"], row["context"], *(next(iter(v), "") for v in row["answers"].values())]
        for row in ROWS
    ]
    header = ["Question", "Context", "Answer Text", "Answer Start"]
    return support.write_csv(path.with_suffix(".csv"), header, rows)


@pytest.mark.parametrize(
    "write", [as_squad, as_parquet, as_printed_by_pandas, as_lists_of_answers, as_flat_columns]
)
def test_every_form_gives_the_same_job(write, bert, tmp_path):
    expected = job_for(bert, write_lines(tmp_path / "plain.jsonl", ROWS))

    job = job_for(bert, write(tmp_path / "other"))

    assert (job.spec.task.name, job.config.allow_no_answer) == ("qa", True)
    assert list(job.train.targets) == list(expected.train.targets)
    assert job.train.digest() == expected.train.digest()


def test_a_misplaced_answer_is_reported_and_only_scored(bert, tmp_path, capsys):
    rows = questions(8)
    rows[2]["answers"]["text"][0] = "nowhere in it"
    data = write_lines(tmp_path / "rows.jsonl", rows)

    job = job_for(bert, data, eval=data)

    assert job.skipped_rows == {"an answer that is not at its stated offset": 1}
    assert (len(job.train), len(job.eval)) == (7, 8)
    assert "not at its stated offset: line 3" in capsys.readouterr().err


@pytest.mark.parametrize("family", ["bert", "roberta", "xlm-roberta"])
@pytest.mark.parametrize("allow_no_answer", [False, True])
def test_answers_from_windows_are_pytorchs(family, allow_no_answer, checkpoint_of):
    folder = checkpoint_of(family, "qa")
    pairs = [(row["question"], row["context"]) for row in questions(12, most=30)]
    pairs.append(("a film", "\u5f88\u597d \U0001f44d good  caf\u00e9\nplot " * 9))
    settings = {"max_length": 56, "overlap": 9, "max_answer_length": 4}
    settings["allow_no_answer"] = allow_no_answer
    setup = Setup(str(folder), settings | {"batch_size": 8}, torch.device("cpu"), {}, False)
    reference = AnswerReference(setup)
    features = reference.encode(list(map(list, zip(*pairs, strict=True))))
    assert max(len(feature["windows"]) for feature in features) > 1
    with torch.no_grad():
        expected = reference.results(
            support.in_torch(folder)[0], features, reference.collate(features)
        )

    records = tfbert.load(folder, **settings, **QUICK).predict(pairs)

    for span, (_, context) in zip(expected, pairs, strict=True):
        # A byte-level tokenizer can have a space as a token, which is no part of an answer.
        span[1] = span[0] + len(context[span[0] : span[1]].rstrip())
        span[0] = span[1] - len(context[span[0] : span[1]].lstrip())
    found = [[record[name] for name in ("start", "end", "score")] for record in records]
    np.testing.assert_allclose(found, expected, atol=1e-5)
    for record, (_, context) in zip(records, pairs, strict=True):
        assert record["answer"] == context[record["start"] : record["end"]]


def test_a_long_question_is_cut_and_a_blank_context_has_no_answer(checkpoint_of, capsys):
    model = tfbert.load(checkpoint_of("bert", "qa"), max_length=16, **QUICK)
    long, blank = model.predict([("a film " * 30, "the plot was good " * 9), ("a film", " ")])
    assert long["answer"]
    assert blank["answer"] is None
    assert "Truncated  1 of 2" in capsys.readouterr().err


def test_scores_follow_squads_rules():
    context = "The Denver Broncos beat an old team, 24-10."
    spans = [(0, 18), (4, 10), (0, 0), (0, 0), (24, 43)]
    rights = [["Denver Broncos!"], ["the Broncos", "Denver Broncos"], [], ["team"], ["24-10"]]
    targets = np.array([{"context": context, "texts": texts} for texts in rights])

    scores = QuestionAnswering.with_names().scores.compute(np.array(spans), targets)

    assert scores["exact_match"] == pytest.approx(np.mean([1, 0, 1, 0, 0]))
    assert scores["f1"] == pytest.approx(np.mean([1, 2 / 3, 1, 0, 1 / 2]))


def test_a_run_learns_to_answer_and_to_abstain(shallow, tmp_path):
    settings = {"max_length": 20, "learning_rate": 1e-2, "epochs": 8, "dropout": 0}
    run = tfbert.fit(model=shallow, train=questions(200), out=tmp_path / "run", **settings)

    model = tfbert.load(run, **QUICK)
    assert run.metrics["eval"]["exact_match"] > 0.9
    assert model.evaluate(questions(30, seed=1))["exact_match"] > 0.9
    records = model.predict([("a film", "the plot is " * 9 + "great"), ("a film", "the plot is a")])
    assert [record["answer"] for record in records] == ["great", ""]
    assert type(support.in_torch(run.path / "model")[0]).__name__ == "BertForQuestionAnswering"


@pytest.mark.parametrize("form", sampled(["keras", "onnx", "litert", "hf"], "onnx"))
def test_exports_give_pytorchs_logits(form, checkpoint_of, tmp_path):
    from exports import used

    from tfbert.export._formats import FORMATS

    folder = checkpoint_of("bert", "qa", num_hidden_layers=1)
    pairs = [("a film", "the plot was good")]
    reference, tokenizer = support.in_torch(folder)
    outputs = reference(**support.torch_inputs(tokenizer, *zip(*pairs, strict=True)))

    result = tfbert.load(folder, max_length=24).export(tmp_path / f"a{FORMATS[form].suffix}", form)

    names = used(result, pairs)
    logits = names["logits"]
    expected = torch.stack([outputs.start_logits, outputs.end_logits], 2).detach()
    np.testing.assert_allclose(logits, expected, atol=1e-5)
