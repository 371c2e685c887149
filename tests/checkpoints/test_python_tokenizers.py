"""BERTweet's, PhoBERT's and Japanese BERT's tokenizers exist only in Python."""

import shutil

import numpy as np
import pytest
import support
import transformers
from exports import used

import tfbert

QUICK = {"precision": "float32", "xla": "off"}
TEXTS = ["the good film @you 😀", "映画はよかった", "a <mask> [MASK]  plot\nbad", "very poor " * 20]
KINDS = ("Bertweet", "Phobert", "BertJapanese")


@pytest.fixture(scope="module")
def checkpoints(checkpoint_of, tmp_path_factory):
    files = tmp_path_factory.mktemp("vocabularies")
    pieces = [*support.LETTERS, *(f"{letter}@@" for letter in support.LETTERS), "oo@@", "the"]
    (files / "vocab.txt").write_text("".join(f"{piece} 1\n" for piece in pieces))
    (files / "bpe.codes").write_text("o o 9\nt h 8\nth e</w> 7\n")
    words = [*support.BERT_SPECIALS, *support.WORDS, "映画", "は", "よかっ", "##た", "た"]
    (files / "words.txt").write_text("\n".join(words) + "\n", encoding="utf-8")
    folders = {}
    for kind in KINDS:
        if kind == "BertJapanese":
            options = {"word_tokenizer_type": "mecab", "mecab_kwargs": {"mecab_dic": "ipadic"}}
            tokenizer = transformers.BertJapaneseTokenizer(str(files / "words.txt"), **options)
            source = checkpoint_of("bert", num_hidden_layers=1)
        else:
            paths = str(files / "vocab.txt"), str(files / "bpe.codes")
            tokenizer = getattr(transformers, f"{kind}Tokenizer")(*paths)
            source = checkpoint_of("roberta", num_hidden_layers=1, vocab_size=len(tokenizer))
        leaving_out = shutil.ignore_patterns("tokenizer*")
        folders[kind] = shutil.copytree(source, files / kind, ignore=leaving_out)
        tokenizer.save_pretrained(folders[kind])
    return folders


def probabilities(folder, *columns, max_length=128):
    model, tokenizer = support.in_torch(folder)
    assert not tokenizer.is_fast
    inputs = support.torch_inputs(tokenizer, *columns, max_length=max_length)
    return model(**inputs).logits.softmax(-1).detach()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("length", [12, 13])
def test_ids_are_transformers(kind, length, checkpoints):
    reference = transformers.AutoTokenizer.from_pretrained(checkpoints[kind])
    tokenizer = tfbert.Tokenizer.from_pretrained(checkpoints[kind], max_length=length)
    for columns in ([TEXTS], [TEXTS, TEXTS[::-1]], [TEXTS, TEXTS]):
        expected = reference(*columns, truncation=True, max_length=length, padding=True)
        found = tokenizer(list(zip(*columns, strict=True)))
        assert found["token_ids"].tolist() == expected["input_ids"]


@pytest.mark.parametrize("kind", support.sampled(KINDS, "BertJapanese"))
def test_a_run_trains_and_predicts_as_pytorch(kind, checkpoints, reviews, tmp_path):
    run = tfbert.fit(
        model=checkpoints[kind], train=reviews, max_steps=2, out=tmp_path / "run", **QUICK
    )

    records = tfbert.load(run, **QUICK).predict([(text,) for text in TEXTS])

    found = [list(record["scores"].values()) for record in records]
    np.testing.assert_allclose(found, probabilities(run.path / "model", TEXTS), atol=1e-5)


def test_an_export_on_ids_uses_transformers_tokenizer(checkpoints, tmp_path, in_this_process):
    folder = checkpoints["Bertweet"]
    result = tfbert.load(folder).export(tmp_path / "model.keras")

    found = np.exp(used(result, TEXTS)["logits"])
    np.testing.assert_allclose(
        found / found.sum(1)[:, None], probabilities(folder, TEXTS), atol=1e-5
    )


def test_what_needs_offsets_or_a_graph_says_so(checkpoints, reviews, tmp_path):
    folder = checkpoints["Phobert"]
    questions = support.write_lines(tmp_path / "questions.jsonl", support.questions(10))
    tags = support.write_lines(tmp_path / "tags.jsonl", support.tagged(10))
    assert support.job_for(folder, tags).spec.task.name == "tagging"
    assert support.job_for(folder, reviews, task="mlm").spec.task.name == "mlm"
    for attempt, need in (
        (lambda: support.job_for(folder, questions), "offsets"),
        (lambda: support.job_for(folder, reviews, task="mlm", max_length=8), "offsets"),
        (lambda: tfbert.load(folder).export(tmp_path / "out", "savedmodel"), "graph"),
    ):
        with pytest.raises(tfbert.TfbertError, match=f"{need}.*PhobertTokenizer exists only in"):
            attempt()
