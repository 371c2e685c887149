"""A tagger that another library trained gives the entities of transformers' pipeline."""

import pytest
import support
import transformers

import tfbert
from tfbert._data.batching.words import spelled_out

TEXTS = [
    "@Obama flew #London-Paris with an ex-Google team, didn't he?",
    "The good plot\nwas  bad, and a café story 😀 is very poor.",
    "ฉันไปกรุงเทพ and 北京 [MASK] <s>",
]


def assert_gives_the_pipelines_entities(model):
    tag = transformers.pipeline("ner", str(model), aggregation_strategy="first")

    records = tfbert.load(model, precision="float32", xla="off").predict(
        [(text,) for text in TEXTS]
    )

    for text, record in zip(TEXTS, records, strict=True):
        expected = [
            [each["entity_group"], text[each["start"] : each["end"]].strip(), float(each["score"])]
            for each in tag(text)
        ]
        found = [[each["label"], each["text"], each["score"]] for each in record["entities"]]
        assert found == support.approximately([row for row in expected if row[1]], abs=1e-4)
        assert all(text[each["start"] : each["end"]] == each["text"] for each in record["entities"])
    return [each["text"] for each in records[0]["entities"]]


@pytest.mark.filterwarnings("ignore:Tokenizer does not support real words")
@pytest.mark.parametrize("family", ["bert", "roberta", "xlm-roberta", "deberta-v2"])
def test_each_kind_of_vocabulary(family, checkpoint_of):
    assert assert_gives_the_pipelines_entities(checkpoint_of(family, "token"))


@pytest.mark.full
def test_a_real_one_finds_names_beside_punctuation():
    found = assert_gives_the_pipelines_entities("dslim/bert-base-NER")
    assert set(found) >= {"Obama", "London", "Paris", "Google"}


def test_for_our_own_taggers_a_thai_sentence_is_not_one_word():
    text, spans = spelled_out("ฉันไป London")
    assert [text[start:end] for start, end in spans] == ["ฉั", "น", "ไ", "ป", "London"]
