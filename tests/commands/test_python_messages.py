import pytest

import tfbert
from tfbert._api.messages import with_keywords
from tfbert.train import main


@pytest.mark.parametrize(
    ("for_command_line", "for_python"),
    [
        ("Set --max-length to 128 or less.", "Set `max_length` to 128 or less."),
        ("Use --precision bfloat16, or float32.", 'Use precision="bfloat16", or float32.'),
        (
            "Train with --lora-rank 8 or --freeze-layers",
            "Train with lora_rank=8 or `freeze_layers`",
        ),
        ("Add --overwrite, or use --format keras.", 'Add overwrite=True, or use format="keras".'),
        ("the label '--text' is unknown; --verbose", "the label '--text' is unknown; --verbose"),
        ("Remove --out. Run: tfbert train --model x", "Remove `out`. Run: tfbert train --model x"),
    ],
)
def test_flags_become_keywords(for_command_line, for_python):
    assert with_keywords(for_command_line) == for_python


def test_one_mistake_names_a_keyword_in_python_and_a_flag_in_a_command(
    bert, reviews, tmp_path, capsys
):
    with pytest.raises(tfbert.TfbertError, match="Set `max_length` to 130 or less"):
        tfbert.fit(model=bert, train=reviews, max_length=500, out=tmp_path / "run")

    flags = ["--model", bert, "--train", reviews, "--max-length", 500, "--out", tmp_path / "run"]
    assert main(list(map(str, flags))) == 2
    assert "Set --max-length to 130 or less" in capsys.readouterr().err
