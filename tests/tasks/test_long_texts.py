import numpy as np
import pytest
import torch
from support import in_torch, job_for, reviews, write_csv

import tfbert

TEXTS = [" ".join(text for text, _ in reviews(count, count)) for count in (1, 2, 9, 30)]


def test_windows_give_the_mean_of_pytorchs_logits(bert):
    model, tokenizer = in_torch(bert)
    options = {"max_length": 24, "stride": 5, "truncation": True, "padding": True}
    inputs = tokenizer(TEXTS, return_overflowing_tokens=True, return_tensors="pt", **options)
    sequence_ids = inputs.pop("overflow_to_sample_mapping")
    logits = model(**inputs).logits.detach()
    expected = torch.stack([logits[sequence_ids == i].mean(0) for i in range(4)]).softmax(-1)

    ours = tfbert.load(bert, precision="float32", max_length=24, long_texts="windows", overlap=5)

    scores = [list(record["scores"].values()) for record in ours.predict(TEXTS)]
    np.testing.assert_allclose(scores, expected, atol=1e-5)


@pytest.mark.parametrize("way", ["head_tail", "windows"])
def test_a_run_reads_long_texts_in_use_as_it_did_in_training(way, bert, tmp_path):
    settings = {"max_steps": 1, "max_length": 8, "precision": "float32", "xla": "off"}
    rows = reviews(20)
    run = tfbert.fit(model=bert, train=rows, eval=rows, long_texts=way, out=tmp_path, **settings)

    same, cut = (
        tfbert.load(run, precision="float32", long_texts=given).evaluate(rows)["loss"]
        for given in (None, "head")
    )

    assert same == pytest.approx(run.metrics["eval"]["loss"], rel=1e-5)
    assert cut != pytest.approx(same, rel=1e-4)


def test_what_windows_cannot_do_is_refused(bert, tmp_path):
    rows = [(text, text, label) for text, label in reviews(20)]
    data = write_csv(tmp_path / "rows.csv", ["text", "other", "label"], rows)
    for settings, message in [
        ({"text": ["text", "other"]}, "takes single texts"),
        ({"batching": "bucket"}, "Remove --batching"),
        ({"overlap": 7}, "Set it to 4 or less"),
        ({"overlap": 1, "long_texts": "head"}, "only for long_texts windows"),
    ]:
        with pytest.raises(tfbert.TfbertError, match=message):
            job_for(
                bert, data, **{"text": "text", "long_texts": "windows", "max_length": 8} | settings
            )
