"""A SavedModel takes strings, and gives what `predict` does."""

import random

import numpy as np
import pytest
import support
from exports import used
from support import in_full

import tfbert

QUICK = {"precision": "float32", "xla": "off"}
TEXTS = [
    "the good plot, and a very bad cast",
    "Café 😀 naïve  @good e.g. 1,000.5 it's o'good\nawful http://a.b/c's 中文 ฉันไป",
    support.sentence(random.Random(0), support.WORDS, 3),
    " ".join(text for text, _ in support.reviews(6)),  # several windows
]


def served(model, tmp_path, texts):
    outputs = used(model.export(tmp_path / "served", "savedmodel"), texts)["outputs"]
    return {name: value.numpy() for name, value in outputs.items()}


@pytest.mark.parametrize(
    ("family", "is_ours"),
    [
        ("bert", False),
        ("roberta", True),
        *(in_full(family, False) for family in ("modernbert", "xlm-roberta", "deberta-v2")),
        in_full("bert", True),
    ],
)
def test_entities_with_their_offsets(family, is_ours, checkpoint_of, tmp_path, in_this_process):
    folder = checkpoint_of(family, "token", num_hidden_layers=1)
    if is_ours:
        trained_as = {"format_version": 3, "task": "tagging", "text": ["tokens"]}
        folder = support.edited_copy(folder, tmp_path / "ours", tfbert=trained_as)
    model = tfbert.load(folder, max_length=24, **QUICK)
    records = model.predict([(text,) for text in TEXTS])

    outputs = served(model, tmp_path, [*TEXTS, ""])

    width = max(len(record["entities"]) for record in records)
    assert width > 1
    for field, filler in (("start", -1), ("end", -1), ("label", ""), ("text", ""), ("score", -1.0)):
        rows = [[each[field] for each in record["entities"]] for record in records]
        expected = [row + [filler] * (width - len(row)) for row in [*rows, []]]
        found = outputs[f"{field}s"].tolist()
        if filler == "":
            found = [[cell.decode() for cell in row] for row in found]
        assert found == support.approximately(expected, abs=1e-4), field


@pytest.mark.parametrize(
    ("family", "allows_none"), [("bert", True), in_full("roberta", False), in_full("albert", False)]
)
def test_answers_with_their_offsets(family, allows_none, checkpoint_of, tmp_path, in_this_process):
    folder = checkpoint_of(family, "qa", num_hidden_layers=1)
    model = tfbert.load(folder, max_length=24, allow_no_answer=allows_none, **QUICK)
    pairs = [(question, text) for question in ("a film", TEXTS[-1]) for text in TEXTS]
    records = model.predict(pairs)

    outputs = served(model, tmp_path, [*pairs, ("a film", "")])

    assert [answer.decode() for answer in outputs["answer"]] == [r["answer"] for r in records] + [
        ""
    ]
    for field in ("start", "end", "score"):
        np.testing.assert_allclose(outputs[field][:-1], [r[field] for r in records], atol=1e-5)
    assert any(record["start"] > 0 for record in records)


def test_the_best_fills_of_each_mask(checkpoint_of, tmp_path, in_this_process):
    model = tfbert.load(checkpoint_of("bert", "mlm"), max_length=24, **QUICK)
    texts = ["a [MASK] film", "no mask", "[MASK] and [MASK]"]
    records = model.predict(texts)

    outputs = served(model, tmp_path, texts)

    assert {name: value.shape for name, value in outputs.items()} == dict.fromkeys(
        ("fills", "scores"), (3, 2, 5)
    )
    for record, tokens, scores in zip(records, outputs["fills"], outputs["scores"], strict=True):
        found = [
            [{"token": token.decode(), "score": score} for token, score in zip(*own, strict=True)]
            for own in zip(tokens.tolist(), scores.tolist(), strict=True)
            if own[1][0] >= 0
        ]
        assert found == support.approximately(record["fills"], abs=1e-5)
