"""A PEFT adapter loads on its base model, and gives PEFT's numbers."""

import json

import numpy as np
import peft
import pytest
import torch
from support import in_torch, torch_inputs

import tfbert

TEXTS = ["a good film", "the plot was very bad"]


def saved_adapter(base, folder, **options):
    """Its head has two outputs, where the base model's has three."""
    torch.manual_seed(0)
    model, tokenizer = in_torch(base, num_labels=2, ignore_mismatched_sizes=True)
    config = peft.LoraConfig(task_type="SEQ_CLS", r=3, lora_alpha=7, **options)
    model = peft.get_peft_model(model, config)
    for parameter in filter(lambda parameter: parameter.requires_grad, model.parameters()):
        parameter.data += 0.2 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    return model.eval()(**torch_inputs(tokenizer, TEXTS)).logits.softmax(-1).detach()


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("bert", {"target_modules": ["query", "word_embeddings"], "bias": "lora_only"}),
        ("roberta", {"use_rslora": True, "rank_pattern": {"value": 2}}),
    ],
)
def test_an_adapter_gives_pefts_scores(family, options, checkpoint_of, tmp_path):
    expected = saved_adapter(checkpoint_of(family), tmp_path / "adapter", **options)
    model = tfbert.load(tmp_path / "adapter", precision="float32", xla="off")

    found = [list(record["scores"].values()) for record in model.predict(TEXTS)]
    model.save(tmp_path / "merged")

    merged, tokenizer = in_torch(tmp_path / "merged")
    again = merged(**torch_inputs(tokenizer, TEXTS)).logits.softmax(-1).detach()
    np.testing.assert_allclose(found, expected, atol=1e-5)
    np.testing.assert_allclose(again, expected, atol=1e-5)


def test_what_cannot_be_merged_is_named(bert, checkpoint_of, tmp_path):
    saved_adapter(bert, tmp_path)
    path = tmp_path / "adapter_config.json"
    config = json.loads(path.read_text())
    for fields, message in (
        ({"use_dora": True}, "sets use_dora"),
        ({"peft_type": "IA3"}, "sets peft_type"),
        ({"base_model_name_or_path": str(tmp_path / "gone")}, "an adapter for .* no folder"),
        ({"base_model_name_or_path": str(checkpoint_of("distilbert"))}, "fits no weight"),
    ):
        path.write_text(json.dumps(config | fields))
        with pytest.raises(tfbert.TfbertError, match=message):
            tfbert.load(tmp_path)
