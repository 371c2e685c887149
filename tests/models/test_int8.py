"""int8 gives nearly float32's results, on tfbert's kernels and on XLA's."""

import random

import numpy as np
import pytest
from support import needs_kernels, relative_error, sentence, write_csv

import tfbert
from tfbert.__main__ import main
from tfbert._families.int8 import quantize
from tfbert._inference import loaded_model
from tfbert._inference.inputs import open_data

TEXTS = [sentence(random.Random(seed)) for seed in range(30)]


def logits(model, texts=TEXTS):
    inference = model._model
    table = next(open_data(inference, texts, {})())
    outputs = inference.outputs(inference.task.columns.cells(table, [0]))
    return np.vstack([row for chunk in outputs for row in chunk])


@pytest.mark.parametrize("seed", range(5))
def test_a_quantized_kernel_is_within_half_a_step_of_its_source(seed):
    rng = np.random.default_rng(seed)
    kernel = (rng.normal(size=(9, 7)) * 10.0 ** rng.integers(-6, 3, 7)).astype(np.float32)
    kernel[:, 0] = 0

    whole, scales = quantize(kernel, input_axis=0)

    assert (np.abs(whole * scales - kernel) <= 0.501 * scales).all()
    assert np.abs(whole).max(axis=0).tolist() == [0] + 6 * [127]


@pytest.mark.parametrize("kernels", [pytest.param("own", marks=needs_kernels), "XLA's"])
@pytest.mark.parametrize(
    ("family", "head"), [("roberta", "token"), ("modernbert", "text"), ("mpnet", "text")]
)
def test_it_is_close_to_float32(kernels, family, head, checkpoint_of, request, capsys):
    if kernels != "own":
        request.getfixturevalue("without_kernels")
    folder = checkpoint_of(family, head)
    expected = logits(tfbert.load(folder, precision="float32"))

    found = logits(tfbert.load(folder, precision="int8", xla="on"))

    assert 1e-4 < relative_error(found, expected) < 0.1
    messages = capsys.readouterr().err
    assert ("int8, XLA with " if kernels == "own" else "has no fast int8") in messages
    assert "against float32 on 30 texts: agreement" in messages


def test_a_texts_result_does_not_depend_on_compiling_or_on_its_neighbours(bert):
    compiled = logits(tfbert.load(bert, precision="int8", xla="on"))

    alone = logits(tfbert.load(bert, precision="int8"), TEXTS[:2])

    rounding = relative_error(compiled, logits(tfbert.load(bert, precision="float32")))
    assert relative_error(alone, compiled[:2]) < rounding / 10


def test_poor_agreement_is_a_warning_and_is_checked_once(bert, monkeypatch, capsys):
    right = loaded_model.LoadedModel._in_float32
    monkeypatch.setattr(loaded_model.LoadedModel, "_in_float32", lambda *given: -right(*given))
    model = tfbert.load(bert, precision="int8")

    model.predict(TEXTS)
    model.predict(TEXTS)

    messages = capsys.readouterr().err
    assert messages.count("agreement 0.000") == 1
    assert "int8 changes many" in messages


def test_evaluate_takes_int8(bert, tmp_path, capsys):
    labels = [record["label"] for record in tfbert.load(bert).predict(TEXTS)]
    data = write_csv(tmp_path / "dev.csv", ["text", "label"], zip(TEXTS, labels, strict=True))
    capsys.readouterr()

    assert main(["evaluate", str(bert), "--data", str(data), "--precision", "int8"]) == 0

    assert "int8, XLA" in capsys.readouterr().err


def test_training_and_generation_refuse_int8(checkpoint_of, reviews, tmp_path):
    with pytest.raises(tfbert.TfbertError, match="int8 is not for a model that writes text"):
        tfbert.load(checkpoint_of("t5"), precision="int8")
    with pytest.raises(tfbert.TfbertError, match="int8 is for predict and evaluate"):
        tfbert.fit(model="any", train=reviews, out=tmp_path / "run", precision="int8")
