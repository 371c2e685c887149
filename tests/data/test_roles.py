"""Whatever else a table holds, and in whatever order, it gets the right roles or a question."""

import json
import random
import re
import shlex

import pytest
from support import write_csv
from tables import previewed

from tfbert import TfbertError
from tfbert.__main__ import main

ROWS = 24
THINGS = ["kettle", "ladder", "torch", "spade", "stapler", "pillow", "sponge", "pump"]


def sentences(form):
    return [form.format(f"{THINGS[row % 8]} number {row}") for row in range(ROWS)]


QUESTIONS = sentences("What is the {} for?")
ANSWERS = sentences("The {} is kept in the shed all year.")
OTHERS = sentences("Nobody has seen the {} since last spring.")
CLASSES = [("good", "bad", "fair")[row % 3] for row in range(ROWS)]
SCORES = [round(0.2 * row + 0.1, 1) for row in range(ROWS)]
BINARY = [row % 2 for row in range(ROWS)]
# Each task's texts and then its labels: the names that a column may have, and its cells.
TABLES = {
    "classification": ([("text sentence review", ANSWERS)], [("label sentiment mood", CLASSES)]),
    "regression": ([("text comment_text", ANSWERS)], [("score target warmth", SCORES)]),
    "multilabel": (
        [("text body", ANSWERS)],
        [("toxic", BINARY), ("threat", [int(row % 3 == 0) for row in range(ROWS)])],
    ),
    "embedding": (
        [
            ("query anchor question", QUESTIONS),
            ("positive pos passage answer", ANSWERS),
            ("negative neg hard_negative negative_1", OTHERS),
        ],
        [],
    ),
    "embedding, scored": (
        [("sentence1 sentence_A text_a", ANSWERS), ("sentence2 sentence_B text_b", OTHERS)],
        [("score relatedness_score is_duplicate", SCORES)],
    ),
    "ranking": (
        [("query question", QUESTIONS), ("passage document body", ANSWERS)],
        [("label relevance", BINARY)],
    ),
    "qa": (
        [("question query", QUESTIONS), ("context passage", ANSWERS)],
        [("answer answer_text", ["shed", "all year", "kept"] * 8)],
    ),
    "seq2seq": ([("input article dialogue", ANSWERS)], [("target summary output", OTHERS)]),
    "tagging": (
        [("tokens words", [str(text.split()) for text in ANSWERS])],
        [
            (
                "tags ner_tags",
                [str(["O", "B-OBJ", *"O" * 9])] * 12 + [str(["B-OBJ", *"O" * 10])] * 12,
            )
        ],
    ),
    "mlm": ([("text content", ANSWERS)], []),
}


def bystanders(rng):
    """Columns that never have a role, so they may not even cause a question."""
    return {
        "id": list(range(ROWS)),
        "curid": [rng.randrange(10**5) for _ in range(ROWS)],
        "key": rng.sample(range(10**4), ROWS),
        "version": ["v2"] * ROWS,
        "note": ["Find the passage that explains this household object."] * ROWS,
        "start": [rng.randrange(9) for _ in range(ROWS)],
        "created_at": [f"2024-03-{row + 1:02}" for row in range(ROWS)],
    }


def lookalike_columns(rng):
    return {
        "source": [rng.choice(["forum", "shop", "manual"]) for _ in range(ROWS)],
        "remark": sentences("Somebody wrote a remark about the {} here."),
        "weight": [round(rng.random(), 2) for _ in range(ROWS)],
    }


@pytest.mark.parametrize("seed", range(15))
@pytest.mark.parametrize("kind", TABLES)
def test_a_table_gets_the_right_roles_or_a_question(kind, seed, tmp_path, capsys):
    rng = random.Random(seed)
    task = kind.partition(",")[0]
    texts, labels = (
        {rng.choice(names.split()): cells for names, cells in columns} for columns in TABLES[kind]
    )
    others = {name: cells for name, cells in bystanders(rng).items() if rng.random() < 0.5}
    if task == "qa":
        others.pop("start", None)  # there it would be the answers' offsets
    lookalikes = {
        name: cells for name, cells in lookalike_columns(rng).items() if rng.random() < 0.3
    }
    columns = list((texts | labels | others | lookalikes).items())
    rng.shuffle(columns)
    names, cells = zip(*columns, strict=True)
    path = write_csv(tmp_path / "a.csv", names, zip(*cells, strict=True))

    try:
        found = previewed(path, task=task)
    except TfbertError as error:
        question = str(error)
    else:
        assert (found["text"], sorted(found["label"])) == (list(texts), sorted(labels))
        assert set(found["unused"]) == {*others, *lookalikes}
        return

    assert lookalikes, question
    for flags in question.partition("Choose with ")[2].split(" or "):
        assert main(["preview", str(path), "--task", task, "--json", *shlex.split(flags)]) == 0
        found = json.loads(capsys.readouterr().out)
        assert set(re.sub(r"--\w+|none", "", flags).split()) <= {*found["text"], *found["label"]}


@pytest.mark.parametrize(
    ("task", "columns", "options"),
    [
        ("auto", {"text": ANSWERS, "mood": CLASSES, "stars": BINARY}, "mood or --label stars"),
        (
            "embedding",
            {"query": QUESTIONS, "answer": ANSWERS, "other": OTHERS},
            "--text query answer other or --text query answer",
        ),
        (
            "embedding",
            {"query": QUESTIONS, "answer": ANSWERS, "votes": BINARY},
            "--label votes or --label none",
        ),
    ],
)
def test_a_column_that_could_have_a_role_is_asked_about(task, columns, options, tmp_path):
    path = write_csv(tmp_path / "a.csv", columns, zip(*columns.values(), strict=True))
    with pytest.raises(TfbertError, match=f"{options}$"):
        previewed(path, task=task)


def test_an_id_that_is_left_over_is_no_label(tmp_path, capsys):
    ids = random.Random(0).sample(range(10**4), ROWS)
    path = write_csv(tmp_path / "a.csv", ["page", "text"], zip(ids, ANSWERS, strict=True))

    assert main(["preview", str(path)]) == 0

    assert "Unused     page" in capsys.readouterr().out
    assert previewed(path)["task"] is None
