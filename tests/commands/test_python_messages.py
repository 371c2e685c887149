import pytest

import tfbert
from tfbert._base.options import naming_keywords, option
from tfbert.train import main


@pytest.mark.parametrize(
    ("given", "as_flag", "as_keyword"),
    [
        (("max_length",), "--max-length", "`max_length`"),
        (("precision", "bfloat16"), "--precision bfloat16", "precision='bfloat16'"),
        (("lora_rank", 8), "--lora-rank 8", "lora_rank=8"),
        (("overwrite", True), "--overwrite", "overwrite=True"),
        (("text", "a", "b c"), "--text a 'b c'", "text=['a', 'b c']"),
    ],
)
def test_an_option_is_named_as_its_reader_would_give_it(given, as_flag, as_keyword):
    with naming_keywords():
        assert option(*given) == as_keyword
    assert option(*given) == as_flag


def test_one_mistake_names_a_keyword_in_python_and_a_flag_in_a_command(
    bert, reviews, tmp_path, capsys
):
    with pytest.raises(tfbert.TfbertError, match="Set `max_length` to 130 or less"):
        tfbert.fit(model=bert, train=reviews, max_length=500, out=tmp_path / "run")

    flags = ["--model", bert, "--train", reviews, "--max-length", 500, "--out", tmp_path / "run"]
    assert main(list(map(str, flags))) == 2
    assert "Set --max-length to 130 or less" in capsys.readouterr().err


def test_a_users_own_words_are_never_respelled(bert, reviews, tmp_path):
    with pytest.raises(tfbert.TfbertError, match=r"no column 'a --seed 3'.* Set `text` to"):
        tfbert.fit(model=bert, train=reviews, text="a --seed 3", out=tmp_path / "run")
