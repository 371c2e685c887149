import json
import shutil
import statistics
from pathlib import Path

import pytest
import support

import tfbert
from tfbert.__main__ import main
from tfbert._experiments.comparison_page import describe_settings

FIRST_RELEASE = Path(__file__).parent.parent / "stored/run-1"
NAME = "<b>run\x1b[31m"


@pytest.fixture(scope="module")
def runs(shallow, checkpoint_of, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    scored = support.reviews(20, 1)
    base = {"model": shallow, "train": support.reviews(40), "eval": scored, "metric": "loss"}
    base |= {"epochs": 2, "xla": "off", "precision": "float32"}
    changes = {
        "a": {"seed": 1},
        "b": {"seed": 2, "micro_batches": 2},
        NAME: {"model": checkpoint_of("roberta"), "eval": scored[::-1]},
        "other": {"eval": support.reviews(20, 2)},
    }
    return {name: tfbert.fit(**base | own, out=folder / name) for name, own in changes.items()}


def compare(capsys, *paths):
    assert main(["compare", *(str(Path(path)) for path in paths), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_seeds_form_a_row_and_other_settings_separate_rows(runs, capsys):
    found = compare(capsys, runs["a"], runs[NAME], runs["b"], runs["a"])

    losses = [runs[name].metrics["eval"]["loss"] for name in ("a", "b", NAME)]
    seeds, single = found["groups"]
    assert found["differing"] == ["model", "eval", "max_length"]
    assert seeds["seeds"] == [1, 2]
    assert seeds["scores"]["loss"]["mean"] == pytest.approx(statistics.mean(losses[:2]))
    assert seeds["scores"]["loss"]["std"] == pytest.approx(statistics.stdev(losses[:2]))
    assert single["scores"]["loss"]["std"] is None
    assert found["best"] == (1 if losses[2] < statistics.mean(losses[:2]) else 0)
    assert found["warnings"] == []  # the same rows, under another tokenizer and in another order


@pytest.mark.parametrize("other", ["other", FIRST_RELEASE])
def test_scores_on_other_data_get_a_warning_and_no_best(other, runs, capsys):
    found = compare(capsys, runs["a"], runs.get(other, other))
    assert "were scored on different data" in found["warnings"][0]
    assert found["best"] is None


def test_a_long_list_does_not_push_the_scores_out_of_sight():
    settings = {"label_names": tuple("abcdefgh"), "text": ("x", "y"), "label": ()}
    assert describe_settings(settings) == "label_names a b c d e f and 2 more, text x y, label none"


def test_the_table_and_the_page_keep_text_as_text(runs, tmp_path, capsys):
    unfinished = shutil.copytree(runs["b"], tmp_path / "unfinished")
    (unfinished / "metrics.json").unlink()
    paths = [str(runs["a"].path), str(runs[NAME].path), str(unfinished)]

    done = support.run_command(
        "compare", *paths, "--out", tmp_path / "a.html", without=["tensorflow"]
    )

    assert "<b>run\\u001b[31m" in done.stdout
    assert "are not finished" in done.stderr
    page = (tmp_path / "a.html").read_text()
    assert "&lt;b&gt;run" in page
    assert "<b>" not in page
    assert page.count("<img") == 3
    assert main(["compare", str(tmp_path)]) == 2
    assert main(["compare", *paths, "--out", str(unfinished / "report.html")]) == 2
