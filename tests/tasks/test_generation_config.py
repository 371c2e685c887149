"""A checkpoint's own rules for generating give transformers' texts, or are refused by name."""

import json
import shutil

import pytest
from support import in_full, in_torch, job_for, rewritten, torch_inputs, write_lines

import tfbert

SOURCES = [row["source"] for row in rewritten(12, seed=5)]
QUICK = {"precision": "float32", "xla": "off"}
OF_A_SUMMARIZER = {
    "num_beams": 3,
    "min_length": 6,
    "max_length": 12,
    "length_penalty": 2.0,
    "no_repeat_ngram_size": 2,
    "early_stopping": True,
    "forced_bos_token_id": 0,
}


@pytest.fixture
def with_rules(checkpoint_of, tmp_path):
    """A BART that often ends early, with these fields in its generation config."""

    def edited(rules):
        folder = shutil.copytree(checkpoint_of("bart", "generation"), tmp_path / "model")
        model, _ = in_torch(folder)
        table = model.model.shared.weight.data
        last_norm = model.model.decoder.layers[-1].final_layer_norm
        last_norm.bias.data += 1.5 * table[2] / table[2].norm() ** 2
        model.save_pretrained(folder)
        path = folder / "generation_config.json"
        own = json.loads(path.read_text()) | {"_from_model_config": False}
        path.write_text(json.dumps(own | rules))
        return folder

    return edited


def written_by_torch(folder):
    model, tokenizer = in_torch(folder)
    ids = model.generate(**torch_inputs(tokenizer, SOURCES))
    return tokenizer.batch_decode(ids, skip_special_tokens=True)


@pytest.mark.parametrize(
    "rules",
    [
        OF_A_SUMMARIZER,
        {"max_new_tokens": 8, "min_new_tokens": 3, "repetition_penalty": 1.5},
        in_full({"num_beams": 2, "max_length": 9, "early_stopping": "never"}),
        in_full(
            {"num_beams": 4, "max_length": 9, "length_penalty": 0.5, "repetition_penalty": 2.0}
        ),
    ],
)
def test_the_rules_give_pytorchs_texts_and_are_saved(rules, with_rules, tmp_path):
    folder = with_rules(rules)
    expected = written_by_torch(folder)
    model = tfbert.load(folder, **QUICK)

    assert [record["output"] for record in model.predict(SOURCES)] == expected
    assert len(set(expected)) > 1
    model.save(tmp_path / "copy")
    assert written_by_torch(tmp_path / "copy") == expected


def test_sampling_is_refused_unless_a_search_is_given(with_rules, capsys):
    folder = with_rules({"do_sample": True})
    with pytest.raises(tfbert.TfbertError, match="generates with do_sample"):
        tfbert.load(folder)
    tfbert.load(folder, beams=2)
    assert "the checkpoint's do_sample" in capsys.readouterr().err


def test_fine_tuning_keeps_only_the_forced_tokens(with_rules, tmp_path, capsys):
    job = job_for(with_rules(OF_A_SUMMARIZER), write_lines(tmp_path / "a.jsonl", rewritten(12)))

    rules = job.preprocessor.generation
    assert (rules.beams, rules.limits_tokens, rules.first_id, rules.last_id) == (1, False, 0, 2)
    assert "min_length" in capsys.readouterr().err
