"""The command, its check in a fresh process, and what each format promises."""

import json
import re
import zipfile
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
import yaml
from safetensors.numpy import load_file, save_file
from support import edited_copy, reviews, run_command, sampled, tiny_tokenizer, write_csv

import tfbert
from tfbert._base.errors import CheckFailed
from tfbert.export import _check, _source
from tfbert.export.__main__ import main
from tfbert.export._formats import FORMATS, base
from tfbert.export._formats.onnx_file import OPSETS, OnnxFile

MANUAL = Path(tfbert.__file__).parent.parent / "docs/export.md"
MARKUP = "<b>good</b> | [a](b)"


@pytest.fixture(scope="module")
def run(shallow, tmp_path_factory):
    folder = tmp_path_factory.mktemp("private-folder")
    rows = reviews(60, labels=(MARKUP, "bad"))
    data = write_csv(folder / "reviews.csv", ["text", "label"], rows)
    settings = {"max_steps": 4, "xla": "off", "max_length": 32, "holdout": 0.25}
    return tfbert.fit(model=shallow, train=data, out=folder / "run", **settings)


def everything_in(folder):
    return {file: file.is_file() and file.read_bytes() for file in folder.rglob("*")}


def test_the_command_checks_in_a_fresh_process_and_needs_no_torch(run, tmp_path):
    done = run_command("export", run.path, "--out", "a/b/m.onnx", cwd=tmp_path, without=["torch"])

    assert done.returncode == 0, done.stderr
    assert float(re.search(r"^gap +(\S+)", done.stdout, re.M)[1]) < 1e-5
    assert re.search(r"^size +\d", done.stdout, re.M)
    assert 'InferenceSession("a/b/m.onnx")' in done.stdout
    assert sorted(file.name for file in tmp_path.glob("*/*/*")) == ["m.onnx", "m.onnx.assets"]


def test_the_fresh_process_cannot_import_tfbert(run, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(OnnxFile, "write", lambda self, path: path.touch())
    monkeypatch.setattr(OnnxFile, "recipe", lambda *_: base.Recipe("import tfbert", ""))

    assert main([str(run.path), "--out", str(tmp_path / "new/m.onnx")]) == 1
    assert "import of tfbert halted" in capsys.readouterr().err
    assert not everything_in(tmp_path)


@pytest.mark.parametrize("form", sampled(FORMATS, "onnx"))
def test_the_manuals_lines_run(form, run, tmp_path, monkeypatch, in_this_process):
    section = MANUAL.read_text().partition(f"\n## `{form}`")[2].partition("\n## ")[0]
    command = re.search(r"^    tfbert export runs/reviews (.*)", section, re.M)[1].split()
    monkeypatch.chdir(tmp_path)
    assert main([str(run.path), *command]) == 0
    names = {}
    for code in re.findall(r"```python\n(.*?)```", section, re.S):
        exec(code, names)

    (record,) = tfbert.load(run, precision="float32").predict(names["texts"])
    PROMISES[form](Path(command[command.index("--out") + 1]), names, record)


def assert_scores(logits, record):
    found = tf.nn.softmax(logits).numpy()[0]
    assert found == pytest.approx(list(record["scores"].values()), abs=1e-5)


def keras_is_stock_and_trains(path, names, record):
    assert_scores(names["logits"], record)
    config = zipfile.ZipFile(path).read("config.json").decode()
    assert all(module.startswith("keras") for module in re.findall('"module": "(.*?)"', config))
    assert "Lambda" not in config
    model, inputs = names["model"], names["inputs"]
    assert isinstance(model, keras.Function)
    moved = model.predict_on_batch(inputs)  # the manual has trained it towards label 1
    assert moved[0, 1] - moved[0, 0] > names["logits"][0, 1] - names["logits"][0, 0]
    left = {name: np.pad(value, [(0, 0), (3, 0)]) for name, value in inputs.items()}
    np.testing.assert_allclose(model(left), moved, atol=1e-5)


def savedmodel_serves_rows(path, names, record):
    assert_scores(names["outputs"]["logits"], record)
    assert names["outputs"]["label"].numpy()[0].decode() == record["label"]
    serve = names["model"].signatures["serving_default"]
    for count in (0, 3):
        outputs = serve(text=tf.constant(["a"] * count, tf.string))
        assert {value.shape[0] for value in outputs.values()} == {count}
    assert b"PyFunc" not in (path / "saved_model.pb").read_bytes()


def kerashub_is_exact(path, names, record):
    assert_scores(names["logits"], record)
    (again,) = tfbert.load(path, precision="float32").predict(names["texts"])
    assert_scores(names["logits"], again)


def hf_has_a_card(path, names, record):
    assert names["outputs"][0]["label"] == record["label"]
    card = (path / "README.md").read_text()
    assert yaml.safe_load(card.split("---")[1])["pipeline_tag"] == "text-classification"
    assert re.search(r"`accuracy` \| \d.*", card)
    assert "reviews.csv" in card
    assert not re.search(r"<b>|\[a\]|private-folder", card)
    assert len(names["classify"](["good " * 500], truncation=True)) == 1
    assert tfbert.load(path).labels == tuple(record["scores"])
    with pytest.raises(tfbert.TfbertError, match="holds the model"):
        tfbert.load(path).export(path, "savedmodel", overwrite=True)


def onnx_is_standard(path, names, record):
    import onnx

    assert_scores(names["logits"], record)
    onnx.checker.check_model(model := onnx.load(path), full_check=True)
    assert [(entry.domain, entry.version) for entry in model.opset_import] == [("", 14)]
    inputs = names["session"].get_inputs()
    assert [entry.name for entry in inputs] == ["token_ids", "padding_mask", "segment_ids"]
    assert {(entry.type, *entry.shape) for entry in inputs} == {
        ("tensor(int32)", "batch", "length")
    }


def litert_is_built_in(path, names, record):
    from tensorflow.lite.tools.flatbuffer_utils import read_model

    assert_scores(names["logits"], record)
    assert not any(code.customCode for code in read_model(str(path)).operatorCodes)


PROMISES = {
    "keras": keras_is_stock_and_trains,
    "savedmodel": savedmodel_serves_rows,
    "kerashub": kerashub_is_exact,
    "hf": hf_has_a_card,
    "onnx": onnx_is_standard,
    "litert": litert_is_built_in,
}


@pytest.mark.parametrize("opset", [OPSETS[0], OPSETS[-1]])
def test_the_opset_can_be_set(opset, checkpoint_of, tmp_path, in_this_process):
    import onnx

    tfbert.load(checkpoint_of("roberta")).export(tmp_path / "m.onnx", opset=opset)
    onnx.checker.check_model(model := onnx.load(tmp_path / "m.onnx"), full_check=True)
    assert model.opset_import[0].version == opset


@pytest.mark.parametrize("suffix", sampled([".keras", ".onnx", ".tflite"], ".onnx"))
def test_segments_that_the_tokenizer_does_not_give(suffix, bert, tmp_path, in_this_process):
    folder = edited_copy(bert, tmp_path / "source")
    tiny_tokenizer("distilbert").save_pretrained(folder)
    result = tfbert.load(folder, max_length=24).export(tmp_path / f"m{suffix}", pair=True)
    assert "segment_ids" in result["inputs"]
    assert result["check"]["gap"] < 1e-5


@pytest.mark.parametrize(("name", "opset"), [("m.tflite", None), ("m.onnx", None), ("m.onnx", 18)])
def test_int8_is_scored_on_the_runs_held_out_rows(name, opset, run, tmp_path, in_this_process):
    check = tfbert.load(run).export(tmp_path / name, int8=True, opset=opset)["check"]

    if name == "m.onnx":
        import onnx

        model = onnx.load(tmp_path / name)
        onnx.checker.check_model(model, full_check=True)
        assert "MatMulInteger" in {node.op_type for node in model.graph.node}
    assert check["rows"] == run.metrics["eval"]["rows"]
    assert check["scores"]["accuracy"]["source"] == run.metrics["eval"]["accuracy"]
    assert 0.8 <= check["agreement"] <= 1
    assert check["gap"] > 0


def test_int8_on_texts_without_labels_and_with_a_model_that_ignores_them(
    run, tmp_path, monkeypatch, in_this_process
):
    model, texts = tfbert.load(run), [text for text, _ in reviews(9)]
    check = model.export(tmp_path / "a.tflite", int8=True, data=texts)["check"]
    assert (check["rows"], "scores" in check) == (9, False)

    logits = _check.ExportResults.logits
    monkeypatch.setattr(_check.ExportResults, "logits", lambda a: 0 * logits(a) + logits(a).mean(0))
    with pytest.raises(tfbert.TfbertError, match="Leave out int8=True"):
        model.export(tmp_path / "b.tflite", int8=True)


def test_a_difference_is_measured_and_needs_the_flag(bert, tmp_path, in_this_process, capsys):
    arguments = [str(bert), "--format", "kerashub", "--pair", "--out", str(tmp_path / "preset")]
    arguments += ["--max-length", "24", "--json"]

    assert main(arguments) == 2
    assert re.search(r"tanh GELU in place of exact GELU.* up to \d", capsys.readouterr().err)
    assert not everything_in(tmp_path)
    assert main([*arguments, "--accept-differences"]) == 0
    assert json.loads(capsys.readouterr().out)["check"]["gap"] > 1e-5
    assert json.loads((tmp_path / "preset/task.json").read_text())["class_name"].startswith("Bert")


def test_a_wrong_export_leaves_the_old_one(run, tmp_path, monkeypatch, in_this_process):
    model, out = tfbert.load(run), tmp_path / "m.keras"
    model.export(out)
    before, arrays = everything_in(tmp_path), _source.Source.arrays

    def a_little_off(source):
        found = arrays(source)
        return found | {"head.logits.bias": found["head.logits.bias"] + 2e-4}

    with pytest.raises(tfbert.TfbertError, match="add overwrite=True"):
        model.export(out)
    with monkeypatch.context() as patch:
        patch.setattr(_source.Source, "arrays", a_little_off)
        with pytest.raises(CheckFailed, match=r"up to 2\.0e-04"):
            model.export(out, overwrite=True)
    with monkeypatch.context() as patch:
        rename = Path.rename

        def full(path, target):
            if (path.parent.name, path.name) == ("new", out.name):
                raise OSError("No space left")
            return rename(path, target)

        patch.setattr(Path, "rename", full)
        with pytest.raises(tfbert.TfbertError, match="No space left"):
            model.export(out, overwrite=True)
    assert everything_in(tmp_path) == before
    assert tfbert.load(run, max_length=9).export(out, overwrite=True)["max_length"] == 9
    assert everything_in(tmp_path).keys() == before.keys()


def test_float32s_own_noise_is_measured_and_said(bert, tmp_path, in_this_process, capsys):
    tensors = load_file((large := edited_copy(bert, tmp_path / "large")) / "model.safetensors")
    tensors["classifier.weight"] = tensors["classifier.weight"] * 1e4
    save_file(tensors, large / "model.safetensors")

    check = tfbert.load(large, max_length=24).export(tmp_path / "m.onnx")["check"]

    assert check["texts_beyond_float32"] > 0
    assert 1e-4 < check["gap"] < 0.1
    assert "float32 cannot hold this model to 1e-04" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--format onx --out m", "Did you mean 'onnx'"),
        ("--out m", "Set --format"),
        ("--out m.keras --int8", "--int8 is for onnx or litert"),
        ("--out m.onnx --opset 9", "give 13 to 18"),
        ("--out m.keras --opset 0", "--opset is for onnx"),
        ("--format keras --out m.h5", "end in .keras"),
        ("--format onnx --out mine", "is a file, such as"),
        ("--format hf --out mine/notes.txt", "where the export needs a folder"),
        ("--format hf --out mine --overwrite", "notes.txt, which no export wrote"),
        ("--format hf --out mine/notes.txt/m", "not a folder that can be written"),
        ("--format onnx --out mine/notes.txt --overwrite", "notes.txt is not an earlier export"),
        ("--format hf --out hollow", "inner, which no export wrote"),
        ("--format hf --out .", "holds the model or the working folder"),
        ("--format savedmodel --out a[1]", "as a pattern"),
        ("--out ~nobody-at-all/m.onnx", "cannot use"),
        (f"--out {'m' * 300}.onnx", "name too long"),
        ("--out m.onnx --pair", "trained on single texts"),
        ("--out m.onnx --text words", "are for --data"),
        ("--out m.onnx --data missing.csv", "missing.csv"),
    ],
)
def test_a_mistake_changes_nothing(flags, message, run, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("mine").mkdir()
    Path("hollow/inner").mkdir(parents=True)
    Path("mine/notes.txt").write_text("kept")
    before = everything_in(tmp_path)

    assert main([str(run.path), *flags.split()]) == 2
    assert message in capsys.readouterr().err
    assert everything_in(tmp_path) == before


def test_what_cannot_work_is_refused_before_tensorflow_loads(run, bert, tmp_path, monkeypatch):
    without = ["tf2onnx", "tensorflow"]
    done = run_command("export", run.path, "--out", tmp_path / "m.onnx", without=without)
    assert (done.returncode, ".[onnx]" in done.stderr) == (2, True)

    monkeypatch.setattr(base, "_LARGEST_MESSAGE", 1000)
    with pytest.raises(tfbert.TfbertError, match="one litert file holds"):
        tfbert.load(run).export(tmp_path / "m.tflite")
    bare = edited_copy(bert, tmp_path / "bare", architectures=["BertModel"])
    with pytest.raises(tfbert.TfbertError, match="fine-tune it first"):
        tfbert.load(bare).export(tmp_path / "m.keras")
