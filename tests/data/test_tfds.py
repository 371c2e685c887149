import json
import shutil

import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
from tables import read, rows_of

from tfbert import RunConfig, TfbertError
from tfbert._data.readers.sources import locate
from tfbert._tasks.labelled import read_labelled

NAMES = locate("sample:goemotions/labels.txt")[0].read_text().split()
ROWS = [row[:2] for row in rows_of(read("sample:goemotions/dev.tsv"))[:200]]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """A part of GoEmotions, as TFDS prepares it."""
    root = tmp_path_factory.mktemp("tfds")
    columns = {"text": [t for t, _ in ROWS], "label": [int(y.split(",")[0]) for _, y in ROWS]}
    rows = tf.data.Dataset.from_tensor_slices(columns)
    tfds.dataset_builders.store_as_tfds_dataset(
        name="emotions",
        version="1.0.0",
        config="first",
        data_dir=root,
        features=tfds.features.FeaturesDict(
            {"text": tfds.features.Text(), "label": tfds.features.ClassLabel(names=NAMES)}
        ),
        split_datasets={"train": rows.take(160).skip(0), "validation": rows.skip(160)},
        disable_shuffling=True,
    )
    return root


def test_a_prepared_data_set_gives_its_slices_and_label_names(root, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(root))
    config = RunConfig(
        model="m", train="tfds:emotions/first@train[:25%]", eval="tfds:emotions/first"
    )

    task, train, scored = read_labelled(config, {})

    assert task.labels.names == tuple(NAMES)
    assert train.texts[0].to_pylist() == [text for text, _ in ROWS[:40]]
    assert task.labels.targets(scored).tolist() == [int(y.split(",")[0]) for _, y in ROWS[160:]]
    assert len(read(f"tfds:{root}/emotions/first/1.0.0@validation")) == 40
    with pytest.raises(TfbertError, match=r"Did you mean 'emotions'.*--download"):
        read("tfds:emotion")


def test_a_data_set_that_names_other_code_is_refused(root, tmp_path):
    folder = shutil.copytree(root / "emotions/first/1.0.0", tmp_path / "copy")
    features = (folder / "features.json").read_text()
    (folder / "features.json").write_text(features.replace("tensorflow_datasets.core", "mine"))
    with pytest.raises(TfbertError, match="never runs"):
        read(folder)


@pytest.mark.full
def test_download_has_tfds_prepare_the_data_set(tmp_path, monkeypatch):
    """TFDS builds Newsroom from files that its user supplies, so this needs no network."""
    manual = tmp_path / "downloads" / "manual"
    manual.mkdir(parents=True)
    words = ("summary", "title", "url", "date", "density_bin", "coverage_bin", "compression_bin")
    others = dict.fromkeys(words, "x") | dict.fromkeys(("density", "coverage", "compression"), 0.5)
    for split in ("train", "dev", "test"):
        lines = (json.dumps({"text": text, **others}) for text, _ in ROWS[:5])
        (manual / f"{split}.jsonl").write_text("\n".join(lines))
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))

    table = read("tfds:newsroom@test", download=True)

    assert sorted(table.strings(table.find("text")).to_pylist()) == sorted(t for t, _ in ROWS[:5])
