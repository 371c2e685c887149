import pytest
import support
from support import reviews

from tfbert import RunConfig, TfbertError
from tfbert._data.readers.records import from_python
from tfbert._tasks.labelled import read_labelled

TEXTS, LABELS = zip(*reviews(20), strict=True)


def read(**scored):
    tables = {"train": from_python({"text": TEXTS, "label": LABELS}), "eval": from_python(scored)}
    return read_labelled(RunConfig(model="m", train="t", eval="e"), tables)[2]


def test_the_eval_file_may_name_its_columns_otherwise():
    assert read(mood=LABELS, review=TEXTS).text_names == ("review",)
    assert read(comment=TEXTS, label=LABELS, text=TEXTS).text_names == ("text",)


def test_single_texts_are_not_scored_as_pairs():
    with pytest.raises(TfbertError, match="2 text columns"):
        read(sentence1=TEXTS, sentence2=TEXTS, label=LABELS)


def test_rows_with_one_text_for_each_label_are_trained_on_and_not_scored(bert, tmp_path, capsys):
    rows = [("a fine film", "good"), ("an awful plot", "bad")] * 10
    data = support.write_csv(tmp_path / "rows.csv", ["text", "label"], rows)

    job = support.job_for(bert, data, holdout=0.1)

    assert (len(job.train), job.eval, job.config.holdout) == (20, None, 0)
    assert "so there is no score" in capsys.readouterr().err
