import random

import numpy as np
import pytest
from support import in_torch, job_for, sentence, write_csv

import tfbert
from tfbert import TfbertError


@pytest.mark.parametrize("family", ["bert", "roberta"])
@pytest.mark.parametrize("padding", ["none", "left", "right", "zeros"])
def test_ready_ids_give_the_tokens_that_their_texts_do(family, padding, checkpoint_of, tmp_path):
    rng, (_, tokenizer) = random.Random(0), in_torch(checkpoint_of(family))
    rows = [[sentence(rng), sentence(rng, most=4), i % 2] for i in range(20)]
    ids = [tokenizer(first, second)["input_ids"] for first, second, _ in rows]
    pad = [tokenizer.pad_token_id] * 3
    before, after = {"left": (pad, []), "right": ([], pad), "zeros": ([], [0])}.get(
        padding, ([], [])
    )
    ready = [[before + row + after, [1] * len(row), i % 2] for i, row in enumerate(ids)]
    paths = (
        write_csv(tmp_path / "a.csv", ["sentence1", "sentence2", "y"], rows),
        write_csv(tmp_path / "b.csv", ["input_ids", "attention_mask", "mood"], ready),
    )

    expected, found = (job_for(checkpoint_of(family), path).train.tokens for path in paths)

    np.testing.assert_equal(vars(found), vars(expected))


def test_ids_without_special_tokens_get_them_and_long_ones_are_cut(bert, capsys):
    _, tokenizer = in_torch(bert)
    texts = ["good", "the film was very bad and the plot poor"]
    model = tfbert.load(bert, max_length=6, precision="float32", xla="off")
    for special in (True, False):
        ids = tokenizer(texts, add_special_tokens=special)["input_ids"]
        assert model.predict({"input_ids": ids}) == model.predict(texts)
        assert ("2 rows of ids" in capsys.readouterr().err) != special
    assert model.predict({"input_ids": [ids[0], []]})[1]["label"] is None


@pytest.mark.parametrize(
    ("row", "words"), [([2, 5000, 3], "5000 lies outside"), ([2, -100], "'-100'.*not a token id")]
)
def test_a_wrong_id_is_named_with_its_row(row, words, bert):
    with pytest.raises(TfbertError, match=f"row 2: .*{words}"):
        tfbert.load(bert).predict({"input_ids": [[2, 7, 3], row]})
