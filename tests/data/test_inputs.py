"""Files in forms that people really publish or export, read with as few flags as they need."""

import csv
import io
import json
import random
from pathlib import Path

import pandas as pd
import pytest
from support import as_begun, job_for, reviews, write_csv, write_lines
from tables import TEXTS, previewed

from tfbert import RunConfig, TfbertError
from tfbert.__main__ import main
from tfbert._config.config_files import make_config
from tfbert._training.prepare import prepare

INPUTS = Path(__file__).parents[1] / "inputs"
STORED = Path(__file__).parents[1] / "stored"
FIRST = "The kettle arrived early and looks fine."
MIRA = ["Mira", "Holt", "moved", "to", "Oslo", "last", "spring", "."]
MIRA_TAGS = ["B-PER", "I-PER", "O", "O", "B-LOC", "O", "O", "O"]
READINGS = [
    # The file, its task, usable rows, skipped rows, and first text and label.
    ("doccano_spans.jsonl", "tagging", 30, 0, MIRA, MIRA_TAGS),
    ("prodigy_spans.jsonl", "tagging", 30, 0, MIRA, MIRA_TAGS),
    ("lists_in_csv.csv", "tagging", 30, 0, MIRA, MIRA_TAGS),
    ("word_per_row_ids.csv", "tagging", 20, 0, MIRA, MIRA_TAGS),
    ("word_per_row_sparse.csv", "tagging", 20, 0, ["Then", *MIRA], ["O", *MIRA_TAGS]),
    (
        *("bmes_chars.txt", "tagging", 9, 0, list("林小雨住在青石镇。")),
        ["B-NAME", "I-NAME", "I-NAME", "O", "O", "B-LOC", "I-LOC", "I-LOC", "O"],
    ),
    (
        *("space_token.conll", "tagging", 12, 0, list("我在北京 买了水壶")),
        ["O", "O", "B-LOC", "I-LOC", "O", "O", "O", "B-OBJ", "I-OBJ"],
    ),
    ("labelstudio.json", "classification", 48, 0, FIRST, "good"),
    ("spacy_cats.jsonl", "classification", 48, 0, FIRST, "GOOD"),
    ("fasttext.txt", "classification", 48, 0, FIRST, "good"),
    ("label_space_text.txt", "classification", 48, 0, FIRST, "SHOP:good"),
    ("thousands.csv", "regression", 60, 0, FIRST, 237),
    ("thousands_with_decimals.csv", "regression", 60, 0, FIRST, 1870.09),
    ("comma_in_label.csv", "classification", 60, 0, FIRST, "Yes"),
    ("missing_label_na.csv", "classification", 56, 4, FIRST, "good"),
    ("error_cells.xlsx", "classification", 57, 3, FIRST, "good"),
    ("text_and_sparse_body.jsonl", "classification", 48, 0, FIRST, "good"),
    ("text_and_its_excerpt.csv", "classification", 60, 0, FIRST, "good"),
    ("cp1251.csv", "classification", 24, 0, "Этот чайник отлично работает каждый день", "1"),
    ("gbk.csv", "classification", 24, 0, "这个水壶很好用\uff0c我很满意", "1"),
    ("t5_prefix_column.csv", "seq2seq", 48, 0, f"shout: {FIRST}", FIRST.upper()),
]


@pytest.mark.parametrize(
    ("name", "task", "rows", "skipped", "text", "label"), READINGS, ids=[r[0] for r in READINGS]
)
def test_a_file_is_read_with_no_flags(name, task, rows, skipped, text, label):
    found = previewed(INPUTS / name)
    assert (found["task"], found["rows"], found["skipped"]) == (task, rows, skipped)
    assert found["examples"][0] == {"text": text, "label": label}


@pytest.mark.parametrize("name", [reading[0] for reading in READINGS])
def test_a_runs_config_gives_the_same_rows_and_the_file_can_be_its_own_eval(name, checkpoint_of):
    model = checkpoint_of("t5" if name.startswith("t5") else "bert")
    job = job_for(model, INPUTS / name, eval=INPUTS / name)

    again = prepare(job.config)

    assert again.config == job.config
    assert again.train.digest() == job.train.digest() == job.eval.digest()


@pytest.mark.parametrize(
    "stored", json.loads((STORED / "readings-1.json").read_text()), ids=lambda case: case["file"]
)
def test_a_run_of_the_first_release_keeps_the_rows_it_began_with(stored, checkpoint_of):
    """The digests are those that the first release put into a run's origin.json."""
    model = checkpoint_of("t5") if stored["family"] == "t5" else STORED / "run-1"
    settings = {"model": model, "train": INPUTS / stored["file"], "holdout": 0}
    if stored["file"] in ("cp1251.csv", "gbk.csv"):  # that release garbled them
        settings["encoding"] = "cp1252"

    job = prepare(make_config(None, as_begun(stored["settings"]) | settings))

    assert len(job.train) == stored["rows"]
    assert job.train.digest(repr(job.spec.task.labels.names)) == stored["digest"]


def test_fields_past_the_last_column_lose_no_row(capsys):
    found = previewed(INPUTS / "extra_trailing_fields.tsv", text=[3, 4], label=2)
    assert (found["task"], found["rows"]) == ("regression", 60)
    assert found["examples"][1]["text"] == '"The kettle broke after one week," said the buyer.'
    assert "9 rows have fields past the last column" in capsys.readouterr().err
    assert previewed(INPUTS / "few_extra_fields.tsv")["rows"] == 70


def test_one_stray_tab_is_no_further_field(tmp_path):
    rows = [[i % 2, text, text[::-1]] for i, text in enumerate(TEXTS * 3)]
    rows[4][1:2] = ["cut in", "two parts"]
    path = write_csv(tmp_path / "a.tsv", ["label", "text1", "text2"], rows, delimiter="\t")
    assert previewed(path)["skipped_rows"][0]["lines"] == [6]


@pytest.mark.parametrize(
    ("name", "flags", "words"),
    [
        ("t5_braces.jsonl", "", "holds records"),
        ("doccano_spans.jsonl", "--task multilabel", "Use --task tagging"),
    ],
)
def test_what_cannot_be_read_is_refused(name, flags, words, capsys):
    assert main(["preview", str(INPUTS / name), *flags.split()]) == 2
    assert words in capsys.readouterr().err.splitlines()[-1]


def test_targets_that_a_tokenizer_cannot_write_are_counted(checkpoint_of, tmp_path, capsys):
    rows = [{"source": "the film", "target": t} for t in ("a {plot}", "the cast", "a\nstory", "NA")]
    path, model = write_lines(tmp_path / "a.jsonl", rows), checkpoint_of("t5")

    (warning,) = previewed(path, model=model)["warnings"]
    capsys.readouterr()
    job = job_for(model, path)

    assert warning.startswith("3 of 4 targets")
    assert "'\\n', 'A', 'N', '{', '}'" in warning
    warnings = capsys.readouterr().err
    assert warning in warnings
    assert "encoding" not in warnings
    assert len(job.train) == 4


def labelled(folder, labels, header=("text", "label")):
    rows = [[f"{TEXTS[i % 12]}, {i}", label] for i, label in enumerate(labels)]
    return write_csv(folder / "a.csv", header, rows)


def test_a_placeholder_can_be_kept_or_skipped(tmp_path, capsys):
    assert previewed(INPUTS / "nli_dash.jsonl")["rows"] == 48
    assert "To take - as a label, set --missing-labels keep" in capsys.readouterr().err
    assert previewed(INPUTS / "nli_dash.jsonl", missing_labels="keep")["labels"]["-"] == 2

    regions = labelled(tmp_path, ["NA", "EU", "APAC"] * 4)
    with pytest.raises(TfbertError, match="--missing-labels keep"):
        previewed(regions)
    assert previewed(regions, missing_labels="keep")["labels"] == {"APAC": 4, "EU": 4, "NA": 4}
    assert previewed(regions, missing_labels="skip")["labels"] == {"APAC": 4, "EU": 4}


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["+"] * 8 + ["0"] * 8 + ["-"], {"0": 8, "+": 8, "-": 1}),
        (["0", "1", "-", "?"] * 3, {"0": 3, "1": 3}),
        (["a", "b", "#DIV/0!"] * 3, {"a": 3, "b": 3}),
        (["a;b", "a", "b", "", "#N/A"], {"a": 2, "b": 2}),
        (["a", "b", "None"] * 3, {"a": 3, "b": 3, "None": 3}),
    ],
)
def test_what_is_a_missing_label(labels, expected, tmp_path):
    assert previewed(labelled(tmp_path, labels))["labels"] == expected


def test_an_eval_file_keeps_just_the_placeholders_that_training_did(bert, tmp_path):
    train = labelled(tmp_path, ["NA", "EU", "APAC"] * 4)
    rows = zip(TEXTS, ["EU"] * 5 + ["NA"] + ["-"] * 6, strict=True)
    scored = write_csv(tmp_path / "b.csv", ["text", "label"], rows)
    job = job_for(bert, train, eval=scored, missing_labels="keep_common")
    assert [job.spec.task.labels.names[target] for target in job.eval.targets] == ["EU"] * 5 + [
        "NA"
    ]


@pytest.mark.parametrize("seed", range(60))
def test_amounts_come_back_or_a_flag_is_asked_for(seed, tmp_path):
    rng = random.Random(seed)
    group, point = rng.choice([",.", ".,", " ,", "\u202f,", "'.", ["", "."], ["", ","]])
    places, unit = rng.choice([0, 1, 2, 3]), rng.choice(["{}", "{}", "${}", "{} €", "{}%", "{} kg"])
    top, sign = rng.choice([3, 5, 6]), rng.choice([[1], [1, -1]])
    values = [round(rng.choice(sign) * 10 ** rng.uniform(1, top), places) for _ in range(40)]
    marks = {ord(","): group, ord("."): point}
    path = labelled(tmp_path, [unit.format(f"{v:,.{places}f}".translate(marks)) for v in values])

    try:
        found = previewed(path)
    except TfbertError as error:
        assert "--thousands" in str(error)  # noqa: PT017
        found = previewed(path, thousands={",": "comma", ".": "point"}.get(group, "none"))

    assert [example["label"] for example in found["examples"]] == pytest.approx(values[:5])
    assert found["values"]["max"] == pytest.approx(max(values))


def test_three_decimals_stay_decimals_and_a_true_ambiguity_asks(tmp_path):
    scores = previewed(labelled(tmp_path, [f"{1 + i / 8:.3f}" for i in range(30)]))
    assert scores["values"]["max"] == 4.625
    path = labelled(tmp_path, [f"{i + 1},{125 + i}" for i in range(30)])
    with pytest.raises(TfbertError, match="--thousands none or --thousands comma"):
        previewed(path)
    assert previewed(path, thousands="comma")["values"]["min"] == 1125
    assert previewed(path, thousands="none")["values"]["min"] == 1.125


def test_training_settles_the_thousands_for_the_eval_file(bert, tmp_path):
    few = write_csv(tmp_path / "b.csv", ["text", "price"], [[FIRST, "2,125"], [FIRST, "3,375"]])
    job = job_for(bert, INPUTS / "thousands.csv", eval=few)
    assert job.eval.targets[:, 0].tolist() == [2125, 3375]
    assert job.inference_config.reading["thousands"] == "comma"


def test_mixed_units_are_named_and_a_few_values_with_a_unit_are_classes(tmp_path):
    with pytest.raises(TfbertError, match="line 32: the label '500 g'"):
        previewed(labelled(tmp_path, [*(f"{i}.5 kg" for i in range(30)), "500 g"]))
    stars = previewed(labelled(tmp_path, ["1 star", "2 stars", "3 stars"] * 4))
    assert stars["labels"] == {"1 star": 4, "2 stars": 4, "3 stars": 4}


def test_a_comma_splits_only_real_lists(tmp_path):
    assert previewed(INPUTS / "comma_in_label.csv")["labels"]["Yes, partly"] == 20
    lists = previewed(labelled(tmp_path, ["joy", "fear", "joy, fear", "anger", "anger, joy"]))
    assert lists["labels"] == {"anger": 2, "fear": 2, "joy": 3}
    codes = previewed(labelled(tmp_path, ["401,250,414", "250,414,272", "401,272,250", "401"]))
    assert codes["task"] == "multilabel"
    with pytest.raises(TfbertError, match="--task multilabel or --task classification"):
        previewed(labelled(tmp_path, ["Yes", "No", "Yes, partly", "No, partly"]))


@pytest.mark.parametrize(
    "forms",
    [
        lambda i: {"a": int(i % 3 == 0), "b": int(i % 3 == 1), "c": int(i % 3 == 2)},
        lambda i: {"label": ["abc"[i % 3]]},
    ],
    ids=["one-hot", "lists"],
)
def test_exactly_one_label_a_row_is_a_class(forms, tmp_path):
    rows = [{"text": text} | forms(i) for i, text in enumerate(TEXTS)]
    path = write_lines(tmp_path / "a.jsonl", rows)

    found = previewed(path)

    assert [example["label"] for example in found["examples"]] == list("abcab")
    rows[4] |= {"a": 1} if "a" in rows[4] else {"label": ["a", "b"]}
    with pytest.raises(TfbertError, match="line 5: the row has 2 labels"):
        previewed(write_lines(path, rows), task="classification")


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"headline": TEXTS, "body": [*TEXTS[:3], *[""] * 9]}, "--text body or --text headline"),
        (
            {"text": [*TEXTS[:6], *[""] * 6], "comment": [*[""] * 6, *TEXTS[6:]]},
            "--text text comment or",
        ),
        (
            {"text": TEXTS, "label": ["a", "b", *[""] * 10], "sentiment": ["x", "y"] * 6},
            "--label label or --label sentiment",
        ),
        ({"text": TEXTS, "label": None, "x": [1, "", ""] * 4, "y": [1, 1, ""] * 4}, "write 0"),
    ],
)
def test_a_guess_that_loses_rows_asks_where_no_other_is_plain(columns, words, tmp_path):
    columns = {name: cells for name, cells in ({"label": [0, 1] * 6} | columns).items() if cells}
    pd.DataFrame(columns).to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(TfbertError, match=words):
        previewed(tmp_path / "a.csv")


def test_a_cleaned_copy_is_no_pair_and_another_text_is(tmp_path):
    rows = [[text.replace(" is", ""), f"{text.title()}!", i % 2] for i, text in enumerate(TEXTS)]
    path = write_csv(tmp_path / "a.csv", ["clean_text", "text", "label"], rows)
    assert previewed(path)["text"] == ["text"]
    assert previewed(path, text=["clean_text", "text"])["text"] == ["clean_text", "text"]
    assert previewed(INPUTS / "relevance.csv")["text"] == ["query", "passage"]


def test_an_eval_file_with_its_columns_in_another_order(bert, tmp_path):
    rows = list(csv.reader(io.StringIO((INPUTS / "headerless_train.csv").read_text())))
    swapped = write_csv(tmp_path / "b.csv", None, [row[::-1] for row in rows])
    job = job_for(bert, INPUTS / "headerless_train.csv", eval=swapped)
    assert job.eval.digest() == job.train.digest()


def test_dates_are_never_the_targets(checkpoint_of):
    with pytest.raises(TfbertError, match="cannot tell which column"):
        job_for(checkpoint_of("t5"), INPUTS / "headerless_text_date.csv")


def test_a_run_cannot_train_on_a_pipe(bert, monkeypatch):
    lines = "".join(f"{text},{label}\n" for text, label in reviews(20))
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(lines.encode())))
    with pytest.raises(TfbertError, match="Save it to a file"):
        prepare(RunConfig(model=bert, train="-"))
