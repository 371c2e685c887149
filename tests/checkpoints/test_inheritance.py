"""Training on from a run keeps the way in which that run read its inputs."""

from dataclasses import asdict, replace

import pytest
import yaml
from support import as_begun, job_for, reviews, rewritten, tagged, write_csv, write_lines

from tfbert import RunConfig
from tfbert._config.config_files import StoredRun, make_config, to_yaml
from tfbert._contracts.save import save_model
from tfbert._training.prepare import prepare

TEXTS = [text for text, _ in reviews(30)]
WINDOWS = {"max_length": 16, "long_texts": "windows", "overlap": 2}


@pytest.fixture
def labelled(tmp_path):
    """Write the texts with these labels, in turn."""

    def write(*labels):
        rows = [(text, labels[i % len(labels)]) for i, text in enumerate(TEXTS)]
        return write_csv(tmp_path / "labelled.csv", ["text", "label"], rows)

    return write


@pytest.fixture
def run_of(bert, tmp_path):
    """Save the model folder of a run with these settings, untrained."""

    def save(data, model=bert, thresholds=(), **settings):
        job = job_for(model, data, **settings)
        trained_as = replace(job.inference_config, thresholds=list(thresholds))
        save_model(tmp_path / "run", job.spec, job.spec.tensors(0), job.preprocessor, trained_as)
        return tmp_path / "run"

    return save


def further(run, data, **settings):
    """The job of further training, which its own config.yaml must repeat, as in a resume."""
    job = job_for(run, data, **settings)
    stored = yaml.safe_load(to_yaml(job.config))
    del stored["format_version"]
    again = prepare(make_config(None, stored))
    assert (again.config, again.spec.task) == (job.config, job.spec.task)
    return job


def windows_of(job):
    return [job.preprocessor.settings.get(name) for name in WINDOWS]


@pytest.mark.parametrize(
    ("given", "expected", "told"),
    [
        ({}, [16, "windows", 2], "the run's max_length 16; long_texts windows; overlap 2"),
        ({"max_length": 40}, [40, "windows", 10], "overlap 2 (no longer applies)"),
        ({"long_texts": "head"}, [16, "head", None], "overlap 2 (no longer applies)"),
        ({"overlap": 0}, [16, "windows", 0], "the run's max_length 16; long_texts windows\n"),
    ],
)
def test_lengths_are_inherited_unless_given(given, expected, told, run_of, labelled, capsys):
    data = labelled("a", "b")
    assert windows_of(further(run_of(data, **WINDOWS), data, **given)) == expected
    assert told in capsys.readouterr().err


def test_a_default_stays_not_given_in_a_copy_of_the_config(run_of, labelled):
    data = labelled("a", "b")
    config = RunConfig(model="another", train=data)
    copy = RunConfig(**asdict(replace(config, model=run_of(data, **WINDOWS))))

    assert config.long_texts is yaml.safe_load(to_yaml(config))["long_texts"] is None
    assert prepare(copy).config.long_texts == "windows"


def test_windows_are_dropped_for_pairs(run_of, labelled, tmp_path, capsys):
    run = run_of(labelled("a", "b"), **WINDOWS)
    rows = zip(TEXTS, TEXTS[::-1], "ab" * 15, strict=True)
    pairs = write_csv(tmp_path / "pairs.csv", ["sentence1", "sentence2", "label"], rows)

    assert windows_of(further(run, pairs)) == [16, "head", None]
    told = capsys.readouterr().err
    assert "long_texts windows; overlap 2 (no longer applies)" in told
    assert "text text (the columns were detected anew)" in told


def test_a_taggers_windows_stay_for_tagging_alone(run_of, labelled, tmp_path):
    tags = write_lines(tmp_path / "tags.jsonl", tagged(12))
    run = run_of(tags, max_length=16, overlap=2)

    assert windows_of(further(run, tags)) == [16, "windows", 2]
    assert windows_of(further(run, labelled("a", "b"))) == [16, "head", None]


def test_generation_settings_are_inherited(run_of, checkpoint_of, tmp_path):
    data = write_lines(tmp_path / "rows.jsonl", rewritten(12))
    settings = {"max_length": 30, "prefix": "a story: ", "max_target_length": 9, "beams": 3}
    run = run_of(data, checkpoint_of("t5"), **settings)

    assert further(run, data).preprocessor.settings.items() >= settings.items()


def test_chosen_columns_are_inherited(run_of, tmp_path):
    rows = zip(TEXTS, TEXTS[::-1], "ab" * 15, "xyz" * 10, strict=True)
    data = write_csv(tmp_path / "wide.csv", ["text", "title", "label", "topic"], rows)

    run = run_of(data, text="title", label="topic")

    config = further(run, data).config
    assert (config.text, config.label) == (("title",), ("topic",))
    config = further(run, data, text="topic").config
    assert (config.text, config.label) == (("topic",), ("label",))


def test_a_skipped_row_is_reported_once(run_of, labelled, capsys):
    run = run_of(labelled("a", "b"))
    job_for(run, labelled("a", "b", ""))
    assert capsys.readouterr().err.count("skipped 10 with no label") == 1


@pytest.mark.parametrize(
    ("task", "first", "second", "expected"),
    [
        ("regression", [1, 2, 3], [1, 2, 3], "regression"),
        ("regression", [1, 2, 3], [0, 1], "classification"),
        ("classification", [0.5, 1, 1.5], [0.5, 1, 1.5], "classification"),
        ("classification", ["a", "b"], [0.5, 1, 1.5], "regression"),
        ("multilabel", ["a;b", "b;c", "a"], ["a", "c"], "multilabel"),
        ("multilabel", ["a;b", "b;c", "a"], ["x", "y"], "classification"),
        ("multilabel", [0, 1], [0, 1], "multilabel"),
    ],
)
def test_the_task_is_inherited_where_labels_fit(task, first, second, expected, run_of, labelled):
    run = run_of(labelled(*first), task=task)
    assert further(run, labelled(*second)).config.task == expected


def test_label_names_are_inherited_by_the_same_numbers_alone(run_of, labelled, capsys):
    names = ("negative", "neutral", "positive")
    run = run_of(labelled(0, 1, 2), label_names=names)

    same = further(run, labelled(2, 1, 0)).spec
    assert (same.task.labels.names, same.kept) == (names, [0, 1, 2])
    assert "Dropped" not in capsys.readouterr().err
    fewer = further(run, labelled(0, 1)).spec
    assert (fewer.task.labels.names, fewer.kept) == (("0", "1"), [None, None])
    assert "Dropped    the run's label_names" in capsys.readouterr().err


def test_thresholds_are_tuned_again_or_kept_or_said_to_be_dropped(run_of, labelled, capsys):
    run = run_of(labelled("a;b", "b", "a"), thresholds=(0.2, 0.7))
    data = labelled("b;c", "b", "c")

    assert further(run, data, holdout=0.2).config.tune_thresholds is True
    assert further(run, data).spec.task.labels.thresholds == (0.7, 0.5)
    assert "Dropped" not in capsys.readouterr().err
    declined = further(run, data, holdout=0.2, tune_thresholds=False)
    assert (declined.config.tune_thresholds, declined.spec.task.labels.thresholds) == (False, ())
    assert "Dropped    the run's tuned thresholds" in capsys.readouterr().err


def test_an_older_run_that_started_from_a_run_resumes_as_it_began(run_of, labelled):
    data = labelled(0, 1)
    run = run_of(data, label_names=("bad", "good"), **WINDOWS)
    stored = {"model": str(run), "train": str(data), "max_length": 130, "long_texts": "head"}

    settings = StoredRun(as_begun(stored), True).under(asdict(RunConfig(model=run, train=data)))
    job = prepare(make_config(None, settings))

    assert (job.config.head, job.spec.task.labels.names) == ("by_name", ("0", "1"))
    assert windows_of(job) == [130, "head", None]
