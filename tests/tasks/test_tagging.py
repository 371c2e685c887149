import json
import random

import numpy as np
import pytest
from seqeval.metrics import f1_score
from support import BAD, GOOD, TAGS, in_torch, job_for, tagged, write_lines

import tfbert
from tfbert.__main__ import main
from tfbert._tasks.tagging.task import Tagging

ROWS = tagged(40, seed=3)


@pytest.fixture(scope="module")
def run(bert, tmp_path_factory):
    """Some sentences need several windows."""
    settings = {"max_steps": 300, "learning_rate": 1e-2, "max_length": 24, "precision": "float32"}
    rows, out = tagged(600, most=25), tmp_path_factory.mktemp("run")
    return tfbert.fit(model=bert, train=rows, eval=ROWS, dropout=0, out=out, **settings)


def test_scores_are_pytorchs_on_each_words_first_piece(checkpoint_of):
    model, tokenizer = in_torch(folder := checkpoint_of("bert", "token"))
    words = [row["tokens"] for row in ROWS]
    inputs = tokenizer(words, is_split_into_words=True, padding=True, return_tensors="pt")
    best = model(**inputs).logits.argmax(-1)
    tags = [
        [TAGS[best[i, inputs.word_ids(i).index(word)]] for word in range(len(row))]
        for i, row in enumerate(words)
    ]
    ours = tfbert.load(folder, precision="float32")

    assert [record["tags"] for record in ours.predict(ROWS)] == tags
    assert ours.evaluate(ROWS)["entity_f1"] == f1_score([row["tags"] for row in ROWS], tags) > 0


def test_raw_text_of_any_length_gets_entities_with_their_offsets(run, tmp_path):
    (row,) = tagged(1, seed=9, most=900)
    long = "  ".join(row["tokens"])
    texts = ["😀 the  film\nwas GOOD and a bad plot", "", long]

    short, empty, whole = tfbert.load(run).predict(texts)

    assert run.metrics["eval"]["entity_f1"] > 0.7
    found = [(e["label"], e["start"], e["end"], e["text"]) for e in short["entities"]]
    assert found[-2:] == [("GOOD", 16, 20, "GOOD"), ("BAD", 27, 30, "bad")]
    assert empty == {"entities": None, "words": None, "tags": None}
    assert whole["words"] == row["tokens"]
    assert len(row["tokens"]) > 100
    assert [tag != "O" for tag in whole["tags"]] == [w in GOOD + BAD for w in row["tokens"]]
    assert all(long[e["start"] : e["end"]] == e["text"] for e in whole["entities"])
    for name in ("out.csv", "out.parquet"):
        assert main(["predict", str(run.path), "", texts[0], "--out", str(tmp_path / name)]) == 0


@pytest.mark.parametrize("seed", range(24))
def test_a_conll_file_in_any_dialect_is_the_same_job(seed, bert, tmp_path):
    rng = random.Random(seed)
    gap, end, blank = rng.choice(" \t"), rng.choice(["\n", "\r\n"]), rng.choice(["", "\t"])
    is_reversed, has_more, is_iob1, has_marks = (rng.random() < 0.5 for _ in range(4))
    rows = [{"tokens": ["#", '"', "O", "1,5"], "tags": ["O"] * 4}, *ROWS]

    def line(word, tag):
        fields = [word, *["NN", "B-NP"] * (has_more and not is_reversed), tag]
        return gap.join(fields[::-1] if is_reversed else fields)

    lines = []
    for number, row in enumerate(rows):
        lines += [line("-DOCSTART-", "O"), blank] * (has_marks and number % 9 == 0)
        tags = [tag.replace("B-", "I-") if is_iob1 else tag for tag in row["tags"]]
        lines += [*map(line, row["tokens"], tags), blank]
    path = tmp_path / f"train{rng.choice(['.txt', '.conll', '.tsv'])}"
    path.write_bytes(end.join(lines[: rng.choice([-1, None])]).encode())

    found, expected = job_for(bert, path), job_for(bert, write_lines(tmp_path / "a.jsonl", rows))

    assert found.spec.task == expected.spec.task
    assert found.train.digest() == expected.train.digest()
    labels = found.train.token_targets.of(0)
    np.testing.assert_array_equal(labels[:4], [-100, 0, 0, 0])


def test_a_mistake_is_named_by_its_line(bert, tmp_path, capsys):
    good = "the O\ngood B-GOOD\n\n" * 30
    for text in (f"{good}very good B-GOOD\n", f"{good}fine B_GOOD\n"):
        (path := tmp_path / "train.conll").write_text(text)
        assert sum(job_for(bert, path).skipped_rows.values()) == 1
        assert "line 91" in capsys.readouterr().err
    path = write_lines(tmp_path / "rows.jsonl", [*ROWS, {"tokens": ["a", "b"], "tags": ["O"]}])
    assert sum(job_for(bert, path).skipped_rows.values()) == 1
    assert "line 41" in capsys.readouterr().err
    assert main(["preview", str(write_lines(path, ROWS)), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["task"] == "tagging"


@pytest.mark.parametrize(
    ("name", "sentence", "tags"),
    [
        (
            "nested.tsv",
            "1\tNew\tB-ORG\tB-LOC\n2\tYork\tI-ORG\tO\n3\tis\tB-LOC\tO",
            "B-ORG I-ORG B-LOC",
        ),
        (
            "noted.conll",
            "# id 7\tdomain=en\nNew _ _ B-ORG\nYork _ _ I-ORG\nis _ _ O",
            "B-ORG I-ORG O",
        ),
        (
            "tree.conllu",
            "# text = a\n"
            + "\n".join(
                "\t".join([*row.split(), *"______"])
                for row in ("1-2 NewYork _ _", "1 New n X", "2 York y Y", "3 is be X", "3.1 a a X")
            ),
            "X Y X",
        ),
    ],
)
def test_published_layouts(name, sentence, tags, tmp_path, capsys):
    (path := tmp_path / name).write_text(f"{sentence}\n\n" * 5)
    assert main(["preview", str(path), "--json"]) == 0
    example = json.loads(capsys.readouterr().out)["examples"][0]
    assert (example["text"], example["label"]) == (["New", "York", "is"], tags.split())


def test_plain_tags_join_only_beside_an_o():
    assert Tagging.with_names(("O", "PLACE")).labels.entities([1, 1, 0]) == [("PLACE", 0, 1)]
    assert Tagging.with_names(("VERB", "NOUN")).labels.entities([1, 1]) == [
        ("NOUN", 0, 0),
        ("NOUN", 1, 1),
    ]


def test_entity_types_that_differ_only_in_case_are_one(bert, tmp_path, capsys):
    rows = [{"tokens": ["a", "film"], "tags": ["O", f"B-{kind}"]} for kind in ("WORK", "work") * 5]
    job = job_for(bert, write_lines(tmp_path / "tags.jsonl", rows))
    assert job.spec.task.labels.names == ("O", "B-WORK", "I-WORK")
    assert set(job.train.targets) == {(0, 1)}
    assert "WORK = work" in capsys.readouterr().err
