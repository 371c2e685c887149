"""A config field has the effect that it has in transformers, or is refused by name."""

import numpy as np
import pytest
import torch
from support import edited_copy, in_torch, torch_inputs

from tfbert import TfbertError
from tfbert._checkpoints.opening import open_checkpoint
from tfbert._engine.build import load_network
from tfbert._models.padded import Padded
from tfbert._tasks.trained import trained

TEXT = "the film was very good and the plot is a poor story"
NEVER_READ = {"position_embedding_type": "sans_pos", "is_decoder": True}
NEVER_READ |= {"add_cross_attention": True}


def logits_in_torch(folder):
    model, tokenizer = in_torch(folder)
    inputs = torch_inputs(tokenizer, [TEXT])
    if model.config.is_encoder_decoder:
        inputs["decoder_input_ids"] = inputs["input_ids"][:, :4]
    with torch.no_grad():
        return inputs, model(**inputs).logits.numpy()


@pytest.mark.parametrize(
    ("family", "fields"),
    [
        ("modernbert", {"sliding_window": 1}),
        ("modernbert", {"rope_scaling": {"rope_type": "default", "rope_theta": 3.0}}),
        ("modernbert", {"layer_types": ["attention", "attention", "sliding_attention"]}),
        ("distilbert", {"num_attention_heads": 6, "num_hidden_layers": 1}),
        ("t5", {"num_hidden_layers": 1}),
        ("deberta-v2", {"pos_att_type": "p2c", "norm_rel_ebd": "none", "conv_kernel_size": 0}),
        ("deberta-v2", {"pos_att_type": ["c2p"], "pooler_hidden_act": "tanh"}),
        ("deberta-v2", {"position_buckets": -1, "max_relative_positions": 8}),
        ("deberta-v2", {"relative_attention": False}),
    ],
)
def test_a_field_that_changes_the_logits_is_honoured(family, fields, checkpoint_of, tmp_path):
    folder = edited_copy(checkpoint_of(family), tmp_path / "model", **fields)
    inputs, expected = logits_in_torch(folder)
    assert np.abs(expected - logits_in_torch(checkpoint_of(family))[1]).max() > 1e-3
    batch = {"token_ids": inputs["input_ids"], "padding_mask": inputs["attention_mask"]}
    if family == "t5":
        batch["decoder_token_ids"] = inputs["decoder_input_ids"]
    spec = trained(open_checkpoint(str(folder)))
    model = Padded(load_network(spec, spec.tensors(0), "float32"))

    logits = model({name: ids.numpy() for name, ids in batch.items()})

    np.testing.assert_allclose(logits, expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize(
    ("family", "fields"),
    [
        ("modernbert", NEVER_READ),
        ("distilbert", NEVER_READ),
        ("t5", NEVER_READ),
        ("flan", {"feed_forward_proj": "gelu_new", "is_gated_act": True}),
        ("t5", {"d_model": 8, "hidden_size": 24, "d_kv": 2, "head_dim": 6}),
    ],
)
def test_fields_that_leave_the_logits_alone_are_accepted(family, fields, checkpoint_of, tmp_path):
    original = checkpoint_of(family)
    edited = edited_copy(original, tmp_path / "model", **fields)

    np.testing.assert_array_equal(logits_in_torch(edited)[1], logits_in_torch(original)[1])
    assert open_checkpoint(str(edited)).architecture == open_checkpoint(str(original)).architecture


@pytest.mark.parametrize(
    "fields",
    [
        {"sliding_window": "wide"},
        {"head_dim": 4},
        {"is_causal": True},
        {"per_layer_config": {"1": {"local_attention": 2}}},
        {"rope_parameters": {"full_attention": {"type": "linear", "factor": 2.0}}},
        {"rope_scaling": {"rope_type": "yarn", "factor": 2.0}},
    ],
)
def test_a_field_that_cannot_be_honoured_is_refused(fields, checkpoint_of, tmp_path):
    folder = edited_copy(checkpoint_of("modernbert"), tmp_path / "model", **fields)
    with pytest.raises(TfbertError, match=f"sets {next(iter(fields))} to"):
        open_checkpoint(str(folder))
