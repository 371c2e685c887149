"""Data for search, questions and tags in the forms in which it is published, and long texts."""

import json
import random
from pathlib import Path

import numpy as np
import pytest
from support import as_begun, job_for, sentence, write_csv, write_lines
from tables import previewed

from tfbert import TfbertError
from tfbert._config.config_files import make_config, read_settings
from tfbert._tasks.labelled import read_labelled
from tfbert._tasks.qa.answers import StatedAnswer, find_start
from tfbert._training.prepare import prepare

INPUTS = Path(__file__).parents[1] / "inputs"
QUERY = "What is the kettle for?"
PASSAGE = "The kettle boils water and is kept in the kitchen."


def read(path, **settings):
    data = read_labelled(make_config(None, {"model": "none", "train": path} | settings), {})
    rows = list(zip(*(column.to_pylist() for column in data.train.texts), strict=True))
    return rows, data.task.labels.targets(data.train), data


@pytest.mark.parametrize(
    ("name", "task", "text", "label", "rows", "texts_in_a_row"),
    [
        (
            "emb_score_beside_genre.tsv",
            "embedding",
            "sentence_A sentence_B",
            "relatedness_score",
            24,
            2,
        ),
        ("emb_score_some_blank.tsv", "embedding", "1 2", "0", 16, 2),
        ("emb_nli_words.tsv", "embedding", "sentence1 sentence2", "gold_label", 12, 3),
        ("emb_pos_neg_prompt.jsonl", "embedding", "query pos neg", "", 24, 4),
        ("emb_pos_neg_lists.jsonl", "embedding", "query pos neg", "", 24, 4),
        ("emb_question_answer_negative.csv", "embedding", "question answer negative", "", 24, 3),
        ("emb_hard_negatives.csv", "embedding", "anchor positive negative_1 negative_2", "", 12, 4),
        ("emb_triples_repeated_query.tsv", "embedding", "0 1 2", "", 40, 3),
        ("emb_answer_before_query.csv", "embedding", "query answer", "", 24, 2),
        ("emb_negative_first.csv", "embedding", "question positive negative", "", 12, 3),
        ("emb_header_as_row.csv", "embedding", "sent0 sent1 hard_neg", "", 24, 3),
        ("beir", "embedding", "query positive", "", 24, 2),
        ("rank_passage_first.csv", "ranking", "question body", "label", 24, 2),
        ("rank_repeated_question.csv", "ranking", "question sentence", "label", 32, 2),
        ("rank_triplets.csv", "ranking", "query positive negative", "", 48, 2),
        ("qa_annotation_table.csv", "auto", "question context", "text", 24, 2),
        ("qa_offset_off_by_one.json", "auto", "question context", "answers", 24, 2),
        ("qa_bare_paragraphs.json", "auto", "question context", "answers", 24, 2),
        ("qa_paragraphs_object.json", "auto", "question context", "answers", 24, 2),
        ("qa_answers_printed_list.csv", "auto", "question context", "answers", 24, 2),
        ("spans_pair_field.json", "auto", "text", "entities", 24, 1),
        ("spans_by_type.jsonl", "auto", "text", "label", 24, 1),
        ("tags_comment_with_tab.tsv", "auto", "tokens", "tags", 24, 1),
        ("nested_label_beside_source.json", "auto", "sentence1 sentence2", "labels.label", 24, 2),
        ("splits_of_pairs.json", "auto", "0", "1", 18, 1),
        ("onehot.csv", "auto", "text", "negative neutral positive", 60, 1),
    ],
)
def test_a_file_has_its_roles_and_its_runs_config_repeats_them(
    name, task, text, label, rows, texts_in_a_row, bert
):
    job = job_for(bert, INPUTS / name, task=task, eval=INPUTS / name)

    assert (job.config.text, job.config.label) == (tuple(text.split()), tuple(label.split()))
    assert (len(job.train), len(job.train.source)) == (rows, texts_in_a_row)
    assert prepare(job.config).train.digest() == job.train.digest()
    has_splits = name.startswith("splits")
    assert (job.train.digest() == job.eval.digest()) != has_splits


def test_nlis_classes_are_never_scores(bert):
    path = INPUTS / "emb_nli_ids.jsonl"
    with pytest.raises(TfbertError, match="--label-names entailment neutral contradiction"):
        read(path, task="embedding")
    names = ["entailment", "neutral", "contradiction"]

    rows, _, _ = read(path, task="embedding", label_names=names)

    assert rows == read(INPUTS / "emb_nli_words.tsv", task="embedding")[0]
    assert rows[0][2] == "There is no kettle in the kitchen."
    job = job_for(bert, path, task="embedding", label_names=names)
    assert prepare(job.config).train.digest() == job.train.digest()


def test_every_positive_and_negative_of_dpr_is_used(tmp_path):
    def passages(*texts):
        return [{"title": "Home", "text": text, "score": 1.5} for text in texts]

    records = [
        {
            "question": f"Where is thing number {row}?",
            "answers": ["here"],
            "positive_ctxs": passages(*(f"p{row}.{n}" for n in range(1 + row % 2))),
            "negative_ctxs": passages(*(f"n{row}.{n}" for n in range(row % 4))),
            "hard_negative_ctxs": passages(f"h{row}") if row else [],
        }
        for row in range(8)
    ]
    (tmp_path / "dpr.json").write_text(json.dumps(records))

    rows, _, _ = read(tmp_path / "dpr.json", task="embedding")

    for record in records:
        own = [row for row in rows if row[0] == record["question"]]
        negatives = record["negative_ctxs"] + record["hard_negative_ctxs"]
        assert {row[1] for row in own} == {f"Home {p['text']}" for p in record["positive_ctxs"]}
        assert {text for row in own for text in row[2:]} >= {f"Home {n['text']}" for n in negatives}


def test_ranking_reads_lists_of_passages_with_their_labels(tmp_path):
    passages = {"passage_text": [PASSAGE, "Cats sleep a lot."], "is_selected": [1, 0]}
    path = write_lines(tmp_path / "a.jsonl", [{"query": QUERY, "passages": passages}])

    rows, targets, _ = read(path, task="ranking")

    assert rows == [(QUERY, PASSAGE), (QUERY, "Cats sleep a lot.")]
    assert targets[:, 0].tolist() == [1, 0]


@pytest.mark.parametrize(
    ("scored", "metric"),
    [("emb_answer_before_query.csv", "ndcg_at_10"), ("emb_score_beside_genre.tsv", "spearman")],
)
def test_triplets_may_be_scored_on_pairs(scored, metric, bert):
    job = job_for(bert, INPUTS / "rank_triplets.csv", task="embedding", eval=INPUTS / scored)
    assert (len(job.train.source), len(job.eval.source), job.config.metric) == (3, 2, metric)


@pytest.mark.parametrize(
    ("context", "answer", "offset", "start"),
    [
        ("In 2011 it lasted 1 year", "1", None, 18),
        ("unbroken", "broke", None, 2),
        ("the shed and the shed", "shed", 18, 17),
        ("\U0001f600" * 20 + " shed", "shed", 41, 21),
        ("the shed" + " and more" * 9, "shed", 60, None),
    ],
)
def test_an_answer_is_found_near_its_offset_or_as_a_whole_word(context, answer, offset, start):
    assert find_start(context, StatedAnswer(answer, offset), repairs=True) == start


def test_answers_have_their_places(capsys):
    assert read(INPUTS / "qa_answer_inside_word.csv")[1][0]["span"] == [43, 44]
    assert read(INPUTS / "qa_answers_printed_list.csv")[1][0]["texts"] == ["kitchen"]
    assert read(INPUTS / "qa_offset_off_by_one.json")[1][0]["span"] == [42, 49]
    assert "8 offsets are moved" in capsys.readouterr().err
    assert previewed(INPUTS / "qa_text_question.csv", task="qa")["text"] == ["question", "text"]


@pytest.mark.parametrize(
    ("name", "row", "entities"),
    [
        ("tags_zero_outside.txt", 0, ["kettle", "kitchen"]),
        ("tags_bare_bio.txt", 1, ["ladder", "high shelves"]),
        ("spans_by_type.jsonl", 0, ["kitchen"]),
        ("spans_pair_field.json", 1, ["shed"]),
    ],
)
def test_entities_are_whole(name, row, entities):
    rows, targets, data = read(INPUTS / name)
    found = data.task.labels.entities(targets[row])
    assert [" ".join(rows[row][0][first : last + 1]) for _, first, last in found] == entities


@pytest.mark.parametrize("line", ["kettle", "kettle\tOBJ", "a\tb\tO"])
def test_a_broken_sentence_among_many_is_skipped_and_counted(line, tmp_path):
    good = "The\tO\nkettle\tB-OBJ\n\n"
    (tmp_path / "a.conll").write_text(good * 12 + f"The\tO\n{line}\n\n" + good * 12)
    found = previewed(tmp_path / "a.conll")
    assert (found["rows"], found["skipped"]) == (24, 1)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("fasttext_comma.txt", "Dull and far too long on visit number 0"),
        ("cp1250_pl.csv", "Świetny film, gorąco polecam każdemu 0"),
        ("cp1253_el.csv", "Πολύ καλή ταινία"),
    ],
)
def test_texts_are_clean(name, text):
    assert previewed(INPUTS / name)["examples"][0]["text"].startswith(text)


def test_one_label_in_brackets_is_a_class_and_a_common_placeholder_is_asked_about(tmp_path):
    rows = [(f"a text of number {row}", ("[BUG]", "[IDEA]")[row % 2]) for row in range(12)]
    path = write_csv(tmp_path / "a.csv", ["text", "label"], rows)
    assert previewed(path)["task"] == "classification"
    with pytest.raises(TfbertError, match="--missing-labels skip"):
        previewed(INPUTS / "na30.csv")


@pytest.mark.parametrize("lines", [1, 5])
def test_masked_lm_learns_from_all_of_plain_text(lines, bert, tmp_path):
    rng = random.Random(0)
    texts = [",".join(sentence(rng) for _ in range(40 + 9 * line)) for line in range(lines)]
    (tmp_path / "a.txt").write_text("\n".join(texts))

    job = job_for(bert, tmp_path / "a.txt", task="mlm", max_length=32, holdout=0.1)

    whole = job.spec.checkpoint.tokenizer.cut_at(None).encode_batch(texts, add_special_tokens=False)
    lengths = np.concatenate([job.train.tokens.lengths, job.eval.tokens.lengths])
    assert (lengths - 2).sum() == sum(map(len, whole))
    assert not job.train.tokens.truncated.any()


@pytest.mark.parametrize("settings", [{"holdout": 0.2}, {"folds": 3, "fold": 2}])
def test_the_copies_of_a_text_stay_on_one_side(settings, bert):
    job = job_for(bert, INPUTS / "duplicates.csv", **settings)
    train, held = (set(s.source[0].take(s.rows).to_pylist()) for s in (job.train, job.eval))
    assert held
    assert train.isdisjoint(held)


@pytest.mark.parametrize(
    "stored",
    json.loads((INPUTS.parent / "stored/readings-2.json").read_text()),
    ids=lambda case: case["file"],
)
def test_a_run_of_the_second_release_keeps_the_rows_it_began_with(stored):
    """The digests are those that release put into a run's origin.json."""
    settings = read_settings(INPUTS.parent / "stored/run-2/config.yaml") | stored["settings"]
    paths = {"model": INPUTS.parent / "stored/run-1", "train": INPUTS / stored["file"]}

    job = prepare(make_config(None, as_begun(settings) | paths))

    assert job.train.digest(repr(job.spec.task.labels.names)) == stored["digest"]
