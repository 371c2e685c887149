"""What sentence-transformers saves gives its answers, here and after tfbert has saved it again."""

import json
import shutil

import numpy as np
import pytest
import support
import torch
from exports import used
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.sentence_transformer import modules

import tfbert
from tfbert.export._formats import FORMATS

QUICK = {"precision": "float32", "xla": "off"}
TEXTS = ["A GOOD film", "the plot was very bad and the cast was awful " * 4, "fine"]
PAIRS = [("a good story", text) for text in TEXTS]
PROMPTED = {"prompts": {"ask": "the plot is "}, "default_prompt_name": "ask"}


def scores(folder):
    return [record["value"] for record in tfbert.load(folder, **QUICK).predict(PAIRS)]


def edit(path, **fields):
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


def with_random_norms(model):
    for parameter in list(model.parameters())[-5:]:
        parameter.data += 0.2 * torch.randn_like(parameter)
    return model


@pytest.fixture
def of_modules(bert, tmp_path):
    torch.manual_seed(0)
    layers = [
        modules.Transformer(str(bert), max_seq_length=20),
        modules.Pooling(24, "cls"),
        modules.Dense(24, 12, bias=False, activation_function=torch.nn.GELU()),
        modules.Dropout(0.3),
        modules.LayerNorm(12),
        modules.Dense(12, 1, activation_function=None, module_output_name="scores"),
    ]
    with_random_norms(CrossEncoder(modules=layers, **PROMPTED)).save(str(tmp_path / "modules"))
    return tmp_path / "modules"


@pytest.mark.parametrize(
    "settings", [{"max_length": 16}, PROMPTED, {"activation_fn": torch.nn.Sigmoid()}], ids=list
)
def test_a_cross_encoders_settings_hold(settings, cross_encoder, tmp_path):
    CrossEncoder(str(cross_encoder), **settings).save(str(tmp_path / "saved"))
    expected = CrossEncoder(str(tmp_path / "saved")).predict(PAIRS)
    assert np.abs(expected - CrossEncoder(str(cross_encoder)).predict(PAIRS)).max() > 1e-3
    model = tfbert.load(tmp_path / "saved", **QUICK)

    model.save(tmp_path / "copy")

    ranks = sorted(model.rank(PAIRS[0][0], TEXTS), key=lambda rank: rank["index"])
    again = CrossEncoder(str(tmp_path / "copy")).predict(PAIRS)
    for found in ([rank["score"] for rank in ranks], scores(tmp_path / "copy"), again):
        np.testing.assert_allclose(found, expected, atol=1e-5)
    with pytest.raises(tfbert.TfbertError, match="pairs"):
        model.predict(TEXTS)


def test_an_unknown_activation_is_refused(cross_encoder, tmp_path):
    fields = {"sbert_ce_default_activation_function": "my.Own"}
    with pytest.raises(tfbert.TfbertError, match=r"activation_fn to my\.Own"):
        tfbert.load(support.edited_copy(cross_encoder, tmp_path / "model", **fields))


def test_a_cross_encoder_of_modules_predicts_and_trains_on(of_modules, tmp_path):
    expected = CrossEncoder(str(of_modules)).predict(PAIRS)
    np.testing.assert_allclose(scores(of_modules), expected, atol=1e-5)

    run = tfbert.fit(
        model=of_modules,
        train=support.ranked(8),
        task="ranking",
        max_steps=2,
        learning_rate=0.01,
        out=tmp_path / "run",
        **QUICK,
    )

    trained = CrossEncoder(str(run.path / "model"))
    assert (len(trained), trained.default_prompt_name) == (6, "ask")
    np.testing.assert_allclose(scores(run), trained.predict(PAIRS), atol=1e-5)


@pytest.mark.parametrize("form", support.sampled(["keras", "savedmodel", "onnx", "hf"], "keras"))
def test_such_a_cross_encoder_exports(form, of_modules, tmp_path, in_this_process):
    result = tfbert.load(of_modules).export(tmp_path / f"a{FORMATS[form].suffix}", form, pair=True)

    names = used(result, PAIRS)
    found = names["outputs"]["value"] if form == "savedmodel" else names.get("values")
    expected = CrossEncoder(str(of_modules)).predict(PAIRS)
    np.testing.assert_allclose(names["scores"] if form == "hf" else found, expected, atol=1e-5)


def test_our_regression_on_pairs_gives_its_values_in_cross_encoder(shallow, tmp_path):
    rows = [(*PAIRS[i % 3], i / 3) for i in range(12)]
    run = tfbert.fit(model=shallow, train=rows, text=(0, 1), max_steps=1, out=tmp_path, **QUICK)

    expected = CrossEncoder(str(run.path / "model")).predict(PAIRS)
    np.testing.assert_allclose(scores(run), expected, atol=1e-5)


def move_to_a_subfolder(folder):
    (folder / "0_Transformer").mkdir()
    for pattern in ("config.json", "model.safetensors", "tokenizer*", "sentence_bert*"):
        for file in folder.glob(pattern):
            file.rename(folder / "0_Transformer" / file.name)
    listed = json.loads((folder / "modules.json").read_text())
    listed[0]["path"] = "0_Transformer"
    (folder / "modules.json").write_text(json.dumps(listed))


def use_an_older_name(folder):
    (folder / "sentence_bert_config.json").unlink()
    (folder / "sentence_roberta_config.json").write_text('{"max_seq_length": 7}')


def with_arguments(**arguments):
    return lambda folder: edit(folder / "sentence_bert_config.json", **arguments)


@pytest.mark.parametrize(
    "change",
    [
        move_to_a_subfolder,
        use_an_older_name,
        with_arguments(config_args={"hidden_act": "relu"}),
        with_arguments(tokenizer_args={"do_lower_case": False, "model_max_length": 9}),
    ],
)
def test_an_embedders_layout_and_arguments_hold(change, bert, tmp_path):
    layers = [modules.Transformer(str(bert)), modules.Pooling(24), modules.Dropout()]
    whole = with_random_norms(SentenceTransformer(modules=[*layers, modules.LayerNorm(24)]))
    whole.save(str(tmp_path / "saved"), create_model_card=False)
    change(tmp_path / "saved")
    expected = SentenceTransformer(str(tmp_path / "saved")).encode(TEXTS)
    assert change is move_to_a_subfolder or np.abs(expected - whole.encode(TEXTS)).max() > 1e-3
    model = tfbert.load(tmp_path / "saved", **QUICK)

    model.save(tmp_path / "copy")

    np.testing.assert_allclose(model.embed(TEXTS), expected, atol=1e-5)
    again = SentenceTransformer(str(tmp_path / "copy")).encode(TEXTS)
    np.testing.assert_allclose(again, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("fields", "name"),
    [
        ({"tokenizer_args": {"additional_special_tokens": ["<q>"]}}, "additional_special_tokens"),
        ({"model_args": {"load_in_8bit": True}}, "load_in_8bit"),
        ({"tokenizer_name_or_path": "other"}, "tokenizer_name_or_path"),
        ({"query_length": 8}, "query_length"),
        ({"modality_config": {"text": {"method_output_name": "pooler_output"}}}, "modality_config"),
    ],
)
def test_a_key_that_cannot_be_honoured_is_named(fields, name, embedder, tmp_path):
    folder = shutil.copytree(embedder, tmp_path / "model")
    edit(folder / "sentence_bert_config.json", **fields)
    with pytest.raises(tfbert.TfbertError, match=f"sets {name} to"):
        tfbert.load(folder)


def test_a_setfit_model_is_no_bare_embedder(embedder, tmp_path):
    folder = shutil.copytree(embedder, tmp_path / "model")
    (folder / "model_head.pkl").write_bytes(b"never read")

    with pytest.raises(tfbert.TfbertError, match=r"SetFit.*model_head\.pkl"):
        tfbert.load(folder)
    assert tfbert.load(folder, pooling="mean").task == "embedding"
