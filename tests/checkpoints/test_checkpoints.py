import json
import string
from itertools import product

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from support import LABELS, edited_copy, in_torch, job_for, write_csv

import tfbert
from tfbert import TfbertError
from tfbert._checkpoints.opening import open_checkpoint
from tfbert._contracts.model_spec import ModelSpec
from tfbert._tasks.classification.task import Classification
from tfbert._tasks.trained import trained


def with_tensors(bert, folder, change, **fields):
    edited_copy(bert, folder, **fields)
    save_file(change(load_file(bert / "model.safetensors")), folder / "model.safetensors")
    return str(folder)


def test_head_rows_follow_their_label_names(bert):
    old = load_file(bert / "model.safetensors")
    spec = ModelSpec(
        open_checkpoint(str(bert)), Classification.with_names(("Neutral", "other", "POSITIVE"))
    )

    tensors = spec.tensors(0)

    for name in ("classifier.weight", "classifier.bias"):
        np.testing.assert_array_equal(
            tensors[name][[0, 2]], old[name][[LABELS.index("neutral"), 0]]
        )
    assert tensors["classifier.bias"][1] == 0
    assert 0.01 < tensors["classifier.weight"][1].std() < 0.03


def test_a_head_that_fits_no_label_is_new_and_says_so(bert, capsys):
    spec = ModelSpec(open_checkpoint(str(bert)), Classification.with_names(("0", "1", "2")))
    spec.describe_head()
    names = ["classifier.weight", "classifier.bias"]
    assert (spec.account()["new"], spec.account()["ignored"]) == (names, sorted(names))
    assert "--label-names" in capsys.readouterr().err


def test_old_and_bare_names_load_and_every_tensor_is_accounted_for(bert, tmp_path):
    def old_style(tensors):
        kept = {k: v for k, v in tensors.items() if "pooler" not in k and "classifier" not in k}
        renamed = {
            k.removeprefix("bert.").replace("Norm.weight", "Norm.gamma"): v for k, v in kept.items()
        }
        return renamed | {"cls.seq_relationship.bias": np.zeros(2, np.float32)}

    folder = with_tensors(bert, tmp_path / "m", old_style, architectures=None)
    spec = ModelSpec(open_checkpoint(folder), Classification.with_names(("a", "b")))
    account, tensors = spec.account(), spec.tensors(0)

    assert account["ignored"] == ["cls.seq_relationship.bias"]
    assert {name.rpartition(".")[0] for name in account["new"]} == {
        "bert.pooler.dense",
        "classifier",
    }
    original = load_file(bert / "model.safetensors")
    np.testing.assert_equal(
        {k: tensors[k] for k in account["used"]}, {k: original[k] for k in account["used"]}
    )
    with pytest.raises(TfbertError, match=r"no trained head.*tfbert train"):
        tfbert.load(folder)


def test_sharded_bfloat16_weights_load(bert, tmp_path):
    import torch

    model, tokenizer = in_torch(bert)
    model.to(torch.bfloat16).save_pretrained(tmp_path, max_shard_size="10KB")
    tokenizer.save_pretrained(tmp_path)
    assert len(list(tmp_path.glob("model-*"))) > 1
    original = load_file(bert / "model.safetensors")
    rounded = {k: v.astype(ml_dtypes.bfloat16).astype(np.float32) for k, v in original.items()}
    np.testing.assert_equal(trained(open_checkpoint(str(tmp_path))).tensors(0), rounded)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"model_type": "gpt2"}, "model type 'gpt2'.*bert, roberta"),
        ({"hidden_act": "mish"}, "hidden_act"),
        ({"position_embedding_type": "relative_key"}, "position_embedding_type"),
        ({"is_decoder": True}, "is_decoder"),
        ({"auto_map": {"AutoModel": "code.Model"}}, "auto_map"),
        ({"num_attention_heads": 5}, "num_attention_heads"),
        ({"num_hidden_layers": 3}, "lacks 16 of"),
        ({"intermediate_size": 8}, "shapes do not fit"),
        ({"id2label": {"0": "a"}}, "id2label"),
        ({"architectures": ["BertForMultipleChoice"]}, "no trained head"),
        ({"tfbert": {"format_version": 99}}, "Upgrade"),
    ],
)
def test_a_config_that_cannot_be_honoured_is_refused_by_name(fields, words, bert, tmp_path):
    with pytest.raises(TfbertError, match=words):
        tfbert.load(edited_copy(bert, tmp_path / "m", **fields))


@pytest.mark.parametrize("name", ["config.json", "model.safetensors", "tokenizer.json"])
def test_a_file_cut_short_is_called_damaged(name, bert, tmp_path):
    file = edited_copy(bert, tmp_path / "m") / name
    file.write_bytes(file.read_bytes()[:-40])
    with pytest.raises(TfbertError, match="damaged"):
        tfbert.load(file.parent)


def test_weights_that_are_not_numbers_are_called_damaged(bert, tmp_path):
    folder = with_tensors(
        bert, tmp_path / "m", lambda t: t | {"classifier.bias": np.full(3, np.nan, "f")}
    )
    with pytest.raises(TfbertError, match=r"classifier\.bias holds NaN"):
        tfbert.load(folder).predict(["a"])


@pytest.mark.parametrize(
    ("cased", "lowers", "rows", "words"),
    [
        (True, True, 707, "lower-cases text, but the vocabulary is cased"),
        (False, False, 707, "keeps capitals, but the vocabulary is uncased"),
        (False, True, 600, "707 tokens, and the embeddings 600 rows"),
        (False, True, 2000, "707 tokens, and the embeddings 2,000 rows"),
    ],
)
def test_a_tokenizer_from_other_weights_is_refused(cased, lowers, rows, words, bert, tmp_path):
    table = {"bert.embeddings.word_embeddings.weight": np.zeros((rows, 24), np.float32)}
    folder = tmp_path / "m"
    with_tensors(bert, folder, lambda tensors: tensors | table, vocab_size=rows)
    pairs = ["".join(pair) for pair in product(string.ascii_lowercase, repeat=2)]
    pairs[:300] = [pair.title() if cased else pair for pair in pairs[:300]]
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *string.ascii_lowercase, *pairs]
    (folder / "tokenizer.json").unlink()
    (folder / "vocab.txt").write_text("\n".join(tokens))
    (folder / "tokenizer_config.json").write_text(json.dumps({"do_lower_case": lowers}))

    with pytest.raises(TfbertError, match=f"does not fit its weights.*{words}"):
        tfbert.load(folder)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["a"] * 10 + ["b"] * 3, [np.log(3) / 2, -np.log(3) / 2]),
        (["a;b"] * 3 + ["a"] * 7 + [""] * 3, [np.log(3), -np.log(3)]),
        ([0.5, 1.5, 4.0], [2.0]),
    ],
)
def test_a_prior_bias_starts_at_the_base_rates(labels, expected, bert, tmp_path):
    data = write_csv(tmp_path / "a.csv", ["text", "label"], [("a film", y) for y in labels])
    biases = [
        job_for(bert, data, prior_bias=on).spec.tensors(0)["classifier.bias"]
        for on in (True, False)
    ]
    np.testing.assert_allclose(biases, [expected, np.zeros(len(expected))], rtol=1e-6)
