"""The exports of annotation tools, and other layouts of tagged words."""

import json
import random

import numpy as np
import pandas as pd
import pytest
from support import job_for, tagged, write_csv, write_lines
from tables import TEXTS, previewed

from tfbert import TfbertError

ROWS = [row for row in tagged(40, seed=5) if set(row["tags"]) != {"O"}] + tagged(6, seed=1, most=3)
MIRA = "Mira Holt moved to New York."


def spans_of(row):
    """The text, and each entity's start, end and type."""
    text = ""
    spans = []
    for word, tag in zip(row["tokens"], row["tags"], strict=True):
        if text:
            text += " "
        if tag.startswith("B-"):
            spans.append([len(text), None, tag[2:]])
        text += word
        if tag != "O":
            spans[-1][1] = len(text)
    return text, spans


def studio_task(text, *results, **annotation):
    return {"id": 1, "data": {"text": text}, "annotations": [{"result": results, **annotation}]}


def studio_choice(*choices, name="topic"):
    return {"from_name": name, "type": "choices", "value": {"choices": choices}}


def studio_value(text, start, end, kind):
    return {"start": start, "end": end, "text": text[start:end], "labels": [kind]}


def studio_spans(text, spans):
    values = (studio_value(text, *span) for span in spans)
    return [{"from_name": "ner", "type": "labels", "value": value} for value in values]


def records(spans, start="start", end="end"):
    return [{start: first, end: last, "label": kind} for first, last, kind in spans]


SPAN_FORMS = {
    "doccano": lambda text, spans: {"id": 1, "text": text, "label": spans, "Comments": []},
    "doccano with relations": lambda text, spans: {
        "text": text,
        "entities": records(spans, "start_offset", "end_offset"),
        "relations": [{"from_id": 0, "to_id": 1, "type": "near"}],
        "Comments": [],
    },
    "prodigy": lambda text, spans: (
        {"text": text, "tokens": [{"text": "a", "start": 0, "end": 1}], "_view_id": "ner_manual"}
        | {"answer": "accept", "_task_hash": -len(text)}
        | ({"spans": records(spans)} if spans else {})
    ),
    "spacy pairs": lambda text, spans: [text, {"entities": spans}],
    "spacy docs": lambda text, spans: {
        "text": text,
        "ents": records(spans),
        "sents": [{"start": 0, "end": len(text)}],
        "tokens": [{"id": 0, "start": 0, "end": 1, "tag": "DT"}],
    },
    "label studio": lambda text, spans: studio_task(text, *studio_spans(text, spans)),
    "label studio, short": lambda text, spans: (
        {"text": text, "annotator": 1, "annotation_id": len(text), "lead_time": len(text) / 7}
        | ({"label": [studio_value(text, *span) for span in spans]} if spans else {})
    ),
}


@pytest.fixture
def expected(bert, tmp_path):
    return job_for(bert, write_lines(tmp_path / "lists.jsonl", ROWS))


def assert_same(job, expected):
    assert job.spec.task == expected.spec.task
    assert job.train.digest() == expected.train.digest()


@pytest.mark.parametrize("form", SPAN_FORMS)
@pytest.mark.parametrize("suffix", [".jsonl", ".json"])
def test_spans_in_any_tools_form_are_the_same_job(form, suffix, expected, bert, tmp_path):
    items = [SPAN_FORMS[form](*spans_of(row)) for row in ROWS]
    path = write_lines(tmp_path / f"a{suffix}", items)
    if suffix == ".json":
        path.write_text(json.dumps(items, indent=1))
    assert_same(job_for(bert, path), expected)


def test_spans_in_csv_parquet_and_beside_a_list_of_classes(expected, bert, tmp_path):
    texts, spans = zip(*map(spans_of, ROWS), strict=True)
    frame = pd.DataFrame({"text": texts, "label": map(records, spans)})
    frame.to_csv(tmp_path / "a.csv", index=False)
    frame.to_parquet(tmp_path / "a.parquet")
    pairs = [[text, {"entities": own}] for text, own in zip(texts, spans, strict=True)]
    (tmp_path / "a.json").write_text(json.dumps({"classes": ["BAD"], "annotations": pairs}))
    for name in ("a.csv", "a.parquet", "a.json"):
        assert_same(job_for(bert, tmp_path / name), expected)


@pytest.mark.parametrize("printed", [repr, json.dumps, lambda items: str(np.array(items))])
def test_lists_that_are_printed_in_csv(printed, expected, bert, tmp_path):
    rows = [[printed(row["tokens"]), printed(row["tags"])] for row in ROWS]
    assert_same(job_for(bert, write_csv(tmp_path / "a.csv", ["tokens", "tags"], rows)), expected)
    awkward = ["it's", '"', "a, b", "\\", "]", "é"]
    rows = [[printed(awkward), printed([0, 1, 0, 0, 0, 0])]] * 3
    path = write_csv(tmp_path / "a.csv", ["tokens", "ner_tags"], rows)
    assert previewed(path, label_names=["O", "B-SIGN"])["examples"][0]["text"] == awkward


@pytest.mark.parametrize("seed", range(24))
def test_a_word_a_row_in_any_layout(seed, expected, bert, tmp_path):
    rng = random.Random(seed)
    marking = rng.choice(["every row", "first row", "per document", "empty line"])
    has_header, has_more = marking == "per document" or rng.random() < 0.7, rng.random() < 0.5
    rows = []
    for number, row in enumerate(ROWS):
        for at, (word, tag) in enumerate(zip(row["tokens"], row["tags"], strict=True)):
            ids = {
                "every row": [number],
                "first row": ["" if at else f"Sentence: {number}"],
                "per document": [
                    number // 2 if number < 30 else number,
                    number % 2 if number < 30 else 0,
                ],
                "empty line": [],
            }
            cells = [word, "NN", tag] if has_more else [word, tag]
            rows.append([*ids[marking], *cells])
        if marking == "empty line":
            rows.append([])
    names = {"per document": ["doc_id", "sent_id"], "empty line": []}.get(marking, ["Sentence #"])
    names += ["Word", "POS", "Tag"] if has_more else ["Word", "Tag"]
    header = names if has_header else None
    path = write_csv(tmp_path / "a.csv", header, rows, delimiter=rng.choice(",\t"))

    assert_same(job_for(bert, path), expected)


def test_a_word_a_row_needs_sentences_and_words_to_classify_are_left_alone(tmp_path):
    rows = [pair for row in ROWS for pair in zip(row["tokens"], row["tags"], strict=True)]
    with pytest.raises(TfbertError, match="Add a sentence_id column"):
        previewed(write_csv(tmp_path / "a.csv", ["word", "tag"], rows))
    rows = [[text, text[0], i % 2] for i, text in enumerate(TEXTS)]
    found = previewed(write_csv(tmp_path / "a.csv", ["sentence", "word", "label"], rows))
    assert (found["task"], found["rows"]) == ("classification", 12)


def test_spans_that_tags_cannot_show_are_counted(tmp_path, capsys):
    rows = [
        {"text": MIRA, "label": [[0, 7, "PER"], [18, 27, "City Name"]]},
        {"text": MIRA, "label": [[19, 27, "LOC"], [23, 27, "LOC"], [0, 4, "PER"], [0, 9, "PER"]]},
        {"text": MIRA, "label": [[19, 40, "LOC"]]},
        {"text": MIRA, "label": [{"start": 1, "end": 5, "text": "Mira", "label": "PER"}]},
    ]

    found = previewed(write_lines(tmp_path / "a.jsonl", rows))

    assert [" ".join(example["label"]) for example in found["examples"]] == [
        "B-PER I-PER O O B-City_Name I-City_Name O",
        "B-PER I-PER O O B-LOC I-LOC O",
    ]
    warnings = capsys.readouterr().err
    assert "1 of its spans begin or end inside a word, and get the whole word: line 1" in warnings
    assert "2 of its spans overlap a longer or earlier one, and are left out: line 2" in warnings
    assert "skipped 2 with a span whose offsets do not fit its text: lines 3, 4" in warnings


def test_a_class_beside_spans_stays_the_label_unless_tagging_is_asked_for(tmp_path):
    rows = [{"text": t, "label": i % 2, "entities": [[0, 1, "X"]]} for i, t in enumerate(TEXTS)]
    path = write_lines(tmp_path / "a.jsonl", rows)
    assert previewed(path)["task"] == "classification"
    assert previewed(path, task="tagging")["labels"]["B-X"] == 12
    assert previewed(path, label="entities")["task"] == "tagging"


CLASS_FORMS = {
    "doccano": lambda text, labels: {"id": 1, "text": text, "label": labels, "Comments": []},
    "prodigy": lambda text, labels: {
        "text": text,
        "options": [{"id": "a", "text": "A"}, {"id": "b", "text": "B"}],
        "accept": labels,
        "answer": "accept",
    },
    "spacy": lambda text, labels: {"text": text, "cats": {x: float(x in labels) for x in "ab"}},
    "spacy pairs": lambda text, labels: [text, {"cats": {x: x in labels for x in "ab"}}],
    "label studio": lambda text, labels: studio_task(text, studio_choice(*labels)),
    "label studio, short": lambda text, labels: {
        "text": text,
        "topic": labels[0] if len(labels) == 1 else {"choices": labels},
        "annotator": len(labels),
        "annotation_id": 1,
        "lead_time": ord(text[0]) / 7,
    },
    "fasttext": lambda text, labels: " ".join([*(f"__label__{x}" for x in labels), f"{text}"]),
}


@pytest.mark.parametrize("form", CLASS_FORMS)
@pytest.mark.parametrize("has_several", [False, True])
def test_classes_in_any_tools_form(form, has_several, tmp_path):
    texts = [f"{text}, really" for text in TEXTS]
    labels = [["a"], ["b"], ["a", "b"] if has_several else ["a"]] * 4
    items = list(map(CLASS_FORMS[form], texts, labels))
    path = write_lines(tmp_path / "a.txt", items)
    if form == "fasttext":
        path.write_text("\n".join(items))

    found = previewed(path)

    assert found["task"] == ("multilabel" if has_several else "classification")
    assert found["labels"] == {"a": 8, "b": 8 if has_several else 4}
    assert [example["text"] for example in found["examples"]] == texts[:5]


def test_label_studio_skips_what_is_unfinished_and_says_where_annotations_differ(tmp_path, capsys):
    tasks = [studio_task(text, studio_choice("ab"[i % 2])) for i, text in enumerate(TEXTS)]
    tasks[0]["annotations"] = []
    tasks[1]["annotations"][0]["was_cancelled"] = True
    tasks[2]["annotations"].append({"result": [studio_choice("b")]})
    tasks[3]["annotations"].insert(0, {"result": [studio_choice("a")], "ground_truth": True})
    tasks[4]["annotations"][0]["result"] = []
    path = tmp_path / "a.json"
    path.write_text(json.dumps(tasks))

    for flags in ({}, {"label": "annotations"}, {"label": "topic"}):
        found = previewed(path, **flags)
        assert [skipped["records"] for skipped in found["skipped_rows"]] == [[1, 2], [5]]
        assert [example["label"] for example in found["examples"][:2]] == ["b", "a"]
    assert "the annotations of 2 tasks differ" in capsys.readouterr().err


def test_label_studio_with_several_controls_asks_which(tmp_path):
    def results(i, text):
        rating = {"from_name": "stars", "type": "number", "value": {"number": i / 4}}
        return [studio_choice("ab"[i % 2]), rating, *studio_spans(text, [(0, 1, "X")])]

    tasks = [studio_task(text, *results(i, text)) for i, text in enumerate(TEXTS)]
    path = tmp_path / "a.json"
    path.write_text(json.dumps(tasks))

    with pytest.raises(TfbertError, match="topic, stars, ner. Choose with --label"):  # noqa: RUF043
        previewed(path)
    found = [previewed(path, label=name)["task"] for name in ("topic", "stars", "ner")]
    assert found == ["classification", "regression", "tagging"]
    assert previewed(path, task="tagging")["label"] == ["ner"]


def test_prodigy_never_trains_on_what_was_rejected(tmp_path):
    answers = ["accept", "reject", "accept", "ignore"] * 3

    def found(labels):
        cells = zip(TEXTS, labels, answers, strict=True)
        rows = [{"text": text, "label": label, "answer": answer} for text, label, answer in cells]
        return previewed(write_lines(tmp_path / "a.jsonl", rows))["labels"]

    assert found(["a", "a", "b", "b"] * 3) == {"a": 3, "b": 3}
    assert found(["spam"] * 12) == {"accept": 6, "reject": 3}


def test_doccanos_csv_puts_a_hash_between_labels(tmp_path):
    rows = [[i, text, "[]", ["a", "b", "a#b"][i % 3]] for i, text in enumerate(TEXTS)]
    path = write_csv(tmp_path / "a.csv", ["id", "text", "Comments", "label"], rows)
    assert previewed(path)["labels"] == {"a": 8, "b": 8}


def test_plain_words_before_texts_are_labels_only_on_request(tmp_path, capsys):
    path = tmp_path / "a.txt"
    path.write_text(
        "".join(f"{['good', 'bad'][i % 2]} {t}{' too' * i}\n" for i, t in enumerate(TEXTS))
    )
    assert previewed(path)["task"] is None
    assert previewed(path, delimiter=" ")["labels"] == {"bad": 6, "good": 6}
