"""One model in every format, written by the library that owns the format."""

import json
import os
import shutil
import string
from contextlib import suppress
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file, save_file
from support import edited_copy, in_torch, run_command, tiny_tokenizer, torch_inputs, write_csv
from tables import mutations

import tfbert
from tfbert import TfbertError
from tfbert._checkpoints.formats.weights import list_tensors
from tfbert._checkpoints.opening import open_checkpoint
from tfbert._tasks.trained import trained

TESTS = Path(__file__).parents[1]
MODEL, FOREIGN = TESTS / "stored/run-1/model", TESTS / "foreign"
TEXTS = ["the film was good", "a very poor story and cast"]


def without_weights(folder, source=MODEL):
    return Path(shutil.copytree(source, folder, ignore=shutil.ignore_patterns("*.safetensors")))


def as_bin(change=lambda state: state, **options):
    def write(folder):
        state = change(in_torch(MODEL)[0].state_dict())
        torch.save(state, folder / "pytorch_model.bin", **options)

    return write


def as_views(state):
    """All in one storage, and each matrix transposed in it."""
    flat = torch.cat([torch.zeros(3), *(tensor.t().flatten() for tensor in state.values())])
    parts = flat[3:].split([tensor.numel() for tensor in state.values()])
    return {k: p.view(v.t().shape).t() for (k, v), p in zip(state.items(), parts, strict=True)}


def as_wrapped(state):
    named = {f"module.{k}".replace("Norm.weight", "Norm.gamma"): v for k, v in state.items()}
    return {"epoch": 3, "state_dict": {k: torch.nn.Parameter(v) for k, v in named.items()}}


def as_bin_shards(folder):
    state = in_torch(MODEL)[0].state_dict()
    files = {name: f"pytorch_model-0000{i % 2 + 1}-of-00002.bin" for i, name in enumerate(state)}
    for file in set(files.values()):
        torch.save({k: v for k, v in state.items() if files[k] == file}, folder / file)
    (folder / "pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": files}))


OLD = {"_use_new_zipfile_serialization": False}
WRITERS = {
    "bin": as_bin(),
    "bin-old": as_bin(**OLD),
    "bin-views": as_bin(as_views, pickle_protocol=4),
    "bin-old-views": as_bin(as_views, **OLD),
    "bin-wrapped": as_bin(as_wrapped),
    "bin-shards": as_bin_shards,
    "h5": lambda folder: shutil.copy(FOREIGN / "h5/tf_model.h5", folder),
    "h5-shards": lambda folder: shutil.copytree(FOREIGN / "h5-shards", folder, dirs_exist_ok=True),
    "safetensors": lambda folder: shutil.copy(MODEL / "model.safetensors", folder),
}


def probabilities(folder):
    records = tfbert.load(folder, precision="float32").predict(TEXTS)
    return [list(record["scores"].values()) for record in records]


@pytest.mark.parametrize("kind", WRITERS)
def test_every_format_gives_the_same_tensors_and_logits(kind, tmp_path):
    WRITERS[kind](folder := without_weights(tmp_path / "m"))
    reference, tokenizer = in_torch(MODEL)
    expected = reference(**torch_inputs(tokenizer, TEXTS)).logits.softmax(-1).detach()

    tensors = trained(open_checkpoint(str(folder))).tensors(0)

    np.testing.assert_equal(tensors, load_file(MODEL / "model.safetensors"))
    np.testing.assert_allclose(probabilities(folder), expected, atol=1e-6)


@pytest.mark.parametrize("options", [{}, OLD])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_weights_load_exactly(dtype, options, tmp_path):
    state = {name: tensor.to(dtype) for name, tensor in in_torch(MODEL)[0].state_dict().items()}
    torch.save(state, without_weights(tmp_path / "m") / "pytorch_model.bin", **options)
    tensors = trained(open_checkpoint(str(tmp_path / "m"))).tensors(0)
    np.testing.assert_equal(tensors, {name: t.float().numpy() for name, t in state.items()})


@pytest.mark.parametrize("options", [{}, OLD])
def test_pickled_code_is_named_and_never_run(options, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    as_bin(lambda state: {**state, "x": Trap()}, **options)(without_weights(tmp_path / "m"))
    with pytest.raises(TfbertError, match=r"pickled code \(posix.mkdir\)"):
        tfbert.load(tmp_path / "m")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("kind", "count"), [("bin", 150), ("bin-old", 300), ("safetensors", 150), ("h5", 8)]
)
def test_damaged_weights_give_tensors_or_a_clear_error(kind, count, tmp_path):
    WRITERS[kind](tmp_path)
    (path,), refused = tmp_path.iterdir(), 0
    for content in mutations(path.read_bytes(), count):
        path.write_bytes(content)
        refused += 1
        with suppress(TfbertError):
            assert all(t.read().shape == t.shape for t in list_tensors(tmp_path, "m"))
            refused -= 1
    assert refused, "the changes must be able to break the file"


def test_a_checkpoint_shaped_like_finbert_predicts_as_it_is(bert, tmp_path):
    reference, tokenizer = in_torch(bert)
    state = reference.state_dict() | {"bert.embeddings.position_ids": torch.arange(130)[None]}
    torch.save(state, tmp_path / "pytorch_model.bin")
    shutil.copy(bert / "config.json", tmp_path)
    (tmp_path / "tf_model.h5").write_text("not needed")
    (tmp_path / "tokenizer_config.json").write_text('{"do_lower_case": true}')
    vocabulary = tokenizer.get_vocab()
    (tmp_path / "vocab.txt").write_text("\n".join(sorted(vocabulary, key=vocabulary.get)))
    expected = reference(**torch_inputs(tokenizer, TEXTS)).logits.softmax(-1).detach()

    result = run_command("predict", tmp_path, *TEXTS, "--precision", "float32", without=["torch"])

    records = [json.loads(line) for line in result.stdout.splitlines()]
    assert list(records[0]["scores"]) == ["positive", "negative", "neutral"]
    sentiments = [record["sentiment"] for record in records]
    np.testing.assert_allclose(sentiments, expected[:, 0] - expected[:, 1], atol=1e-5)


def test_a_bare_cased_checkpoint_loads_and_says_what_is_assumed(bert, tmp_path):
    pairs = ["".join(pair) for pair in product(string.ascii_letters[20:32], repeat=2)]
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *pairs]
    tensors = {k: v for k, v in load_file(bert / "model.safetensors").items() if "pooler" not in k}
    tensors["bert.embeddings.word_embeddings.weight"] = np.zeros((len(tokens), 24), np.float32)
    save_file(tensors, tmp_path / "model.safetensors")
    config = json.loads((bert / "config.json").read_text()) | {"vocab_size": len(tokens)}
    del config["model_type"], config["architectures"]
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "vocab.txt").write_text("\n".join(tokens))

    checkpoint = open_checkpoint(str(tmp_path))

    assert checkpoint.tokenizer.cut_at(None).encode("Az").tokens == ["[CLS]", "Az", "[SEP]"]
    expected = ["taken as bert", "no architectures", "keeps its capitals", "no pooler"]
    for assumption, words in zip(checkpoint.assumed, expected, strict=True):
        assert words in assumption


@pytest.mark.parametrize("kind", ["Bert", "DistilBert", "Roberta"])
def test_a_kerashub_preset_gives_kerashubs_logits(kind, tmp_path):
    import keras_hub

    tokenizer = tiny_tokenizer(kind.lower())
    vocabulary = tokenizer.get_vocab()
    if kind == "Roberta":
        merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
        given = {"vocabulary": vocabulary, "merges": [" ".join(pair) for pair in merges]}
    else:
        given = {"vocabulary": sorted(vocabulary, key=vocabulary.get), "lowercase": True}

    def part(name):
        return getattr(keras_hub.models, kind + name)

    preprocessor = part("TextClassifierPreprocessor")(part("Tokenizer")(**given), 32)
    backbone = part("Backbone")(len(vocabulary), 2, 3, 24, 40, max_sequence_length=32)
    model, rng = part("TextClassifier")(backbone, 3, preprocessor), np.random.default_rng(0)
    model.set_weights([w + rng.normal(0, 0.2, w.shape) for w in model.get_weights()])
    model.save_to_preset(str(tmp_path))

    expected = torch.tensor(model(preprocessor(TEXTS)).numpy()).softmax(-1)
    np.testing.assert_allclose(probabilities(tmp_path), expected, atol=1e-5)


def test_a_sharded_electra_backbone_gives_kerashubs_states(tmp_path):
    import keras_hub

    vocabulary, rng = tiny_tokenizer("electra").get_vocab(), np.random.default_rng(0)
    backbone = keras_hub.models.ElectraBackbone(len(vocabulary), 2, 3, 24, 10, 40, 0.1, 32)
    backbone.set_weights([w + rng.normal(0, 0.2, w.shape) for w in backbone.get_weights()])
    backbone.save_to_preset(str(tmp_path), max_shard_size=2e-5)
    words = sorted(vocabulary, key=vocabulary.get)
    keras_hub.models.ElectraTokenizer(words, lowercase=True).save_to_preset(str(tmp_path))
    data = write_csv(tmp_path / "a.csv", ["text", "label"], zip(TEXTS, "ab", strict=True))

    run = tfbert.fit(
        model=tmp_path, train=data, out=tmp_path / "run", holdout=0, xla="off", max_steps=1
    )

    # The one step has a rate of 0, as it warms up, so the run holds the preset's own weights.
    reference, tokenizer = in_torch(run.path / "model")
    ids = torch_inputs(tokenizer, TEXTS[:1])["input_ids"]
    inputs = {"token_ids": ids, "segment_ids": 0 * ids, "padding_mask": 0 * ids + 1}
    expected = backbone({name: value.numpy() for name, value in inputs.items()})["sequence_output"]
    assert (tmp_path / "model.weights.json").exists()
    np.testing.assert_allclose(reference.electra(ids)[0].detach(), expected, atol=1e-5)


def test_a_preset_of_another_family_is_refused_with_the_supported_ones(bert, tmp_path):
    with pytest.raises(TfbertError, match=r"GemmaBackbone.*BertBackbone, ElectraBackbone"):
        tfbert.load(edited_copy(bert, tmp_path / "m", class_name="GemmaBackbone"))
