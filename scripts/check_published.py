"""Compare published checkpoints with PyTorch in float32, on the data in data/.

The arguments choose among the parts in PARTS.
"""

import json
import sys
from pathlib import Path

import numpy as np
import torch
import transformers
from scipy.stats import spearmanr
from sentence_transformers import SentenceTransformer
from seqeval.metrics import f1_score

import tfbert
from tfbert._contracts.reference import Setup
from tfbert._tasks.qa.reference import AnswerReference
from tfbert._tasks.qa.task import QuestionAnswering

PREFIX = "translate English to German: "
SENTENCES = 200
BATCH = 25


def lines(path: str) -> list[str]:
    return Path(path).read_text(encoding="utf-8").splitlines()


def translation(name: str) -> None:
    sources, targets = (lines(f"data/multi30k/val.{end}")[:SENTENCES] for end in ("en", "de"))
    ours = tfbert.load(name, prefix=PREFIX, precision="float32")
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name).eval()
    expected = []
    gap = 0.0
    for start in range(0, SENTENCES, BATCH):
        texts = [PREFIX + text for text in sources[start:][:BATCH]]
        inputs = tokenizer(texts, padding=True, return_tensors="pt")
        ids = model.generate(**inputs, max_new_tokens=256)
        expected += tokenizer.batch_decode(ids, skip_special_tokens=True)
        shown = tokenizer(targets[start:][:BATCH], padding=True, return_tensors="pt").input_ids
        shown = model.prepare_decoder_input_ids_from_labels(shown)
        arrays = (x.int().numpy() for x in (inputs.input_ids, inputs.attention_mask, shown))
        names = "token_ids", "padding_mask", "decoder_token_ids"
        logits = ours.keras_model(dict(zip(names, arrays, strict=True))).numpy()
        theirs = model(**inputs, decoder_input_ids=shown).logits.numpy()
        gap = max(gap, float(np.linalg.norm(logits - theirs) / np.linalg.norm(theirs)))
    found = [record["output"] for record in ours.predict(sources)]
    same = sum(a == b for a, b in zip(found, expected, strict=True))
    print(f"{name}: {same} of {SENTENCES} texts agree; the logits' relative error is {gap:.1e}")


def entities(name: str, path: str) -> None:
    blocks = (
        [line.split() for line in b.splitlines()] for b in "\n".join(lines(path)).split("\n\n")
    )
    sentences = sorted((b for b in blocks if b and b[0][0] != "-DOCSTART-"), key=len)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForTokenClassification.from_pretrained(name).eval()
    tags = []
    for start in range(0, len(sentences), BATCH):
        words = [[row[0] for row in sentence] for sentence in sentences[start:][:BATCH]]
        inputs = tokenizer(words, is_split_into_words=True, padding=True, return_tensors="pt")
        for row, best in enumerate(model(**inputs).logits.argmax(-1).tolist()):
            firsts = map(inputs.word_ids(row).index, range(len(words[row])))
            tags.append([model.config.id2label[best[first]] for first in firsts])
    theirs = f1_score([[row[-1] for row in sentence] for sentence in sentences], tags)
    ours = tfbert.load(name, precision="float32").evaluate(path)
    print(f"{name}: entity F1 {ours['entity_f1']:.5f} on {ours['rows']} rows; PyTorch {theirs:.5f}")


def embeddings(name: str) -> None:
    rows = [line.split("\t")[-3:] for line in lines("data/stsb/dev.tsv")[1:]]
    first, second, scores = map(list, zip(*rows, strict=True))
    model = tfbert.load(name, precision="float32")
    reference = SentenceTransformer(name)
    vectors = [reference.encode(texts) for texts in (first, second)]
    texts = [*first[:SENTENCES], " ".join(first[:100])]  # the last is over the length limit
    gap = np.abs(model.embed(texts) - reference.encode(texts)).max()
    theirs = spearmanr(reference.similarity_pairwise(*vectors), list(map(float, scores)))[0]
    ours = model.evaluate("data/stsb/dev.tsv")["spearman"]
    print(f"{name}: vectors within {gap:.1e}; Spearman {ours:.5f}, and theirs {theirs:.5f}")


def answers(name: str, path: str) -> None:
    articles = json.loads(Path(path).read_bytes())["data"]
    asked = [(qa, p["context"]) for each in articles for p in each["paragraphs"] for qa in p["qas"]]
    pairs = [(qa["question"], context) for qa, context in asked]
    settings = {"max_length": 384, "overlap": 128, "max_answer_length": 30, "batch_size": 1}
    settings["allow_no_answer"] = False
    reference = AnswerReference(Setup(name, settings, torch.device("cpu"), {}, False))
    model = transformers.AutoModelForQuestionAnswering.from_pretrained(name).eval()
    ours = tfbert.load(name, precision="float32")
    expected = []
    gap = 0.0
    for number, feature in enumerate(reference.encode(list(map(list, zip(*pairs, strict=True))))):
        inputs = reference.collate([feature])
        expected += reference.results(model, [feature], inputs)
        if number % 10 == 0:
            mask = inputs["attention_mask"].numpy()
            logits = ours.keras_model(
                {"token_ids": inputs["input_ids"].numpy(), "padding_mask": mask}
            )
            gaps = np.abs(logits - reference.forward(model, inputs).logits.numpy())
            gap = max(gap, gaps[mask == 1].max())
    targets = [{"context": c, "texts": [a["text"] for a in qa["answers"]]} for qa, c in asked]
    theirs = QuestionAnswering.with_names().scores.compute(np.array(expected), np.array(targets))
    spans = [[record["start"], record["end"]] for record in ours.predict(path)]
    same = sum(span == other[:2] for span, other in zip(spans, expected, strict=True))
    print(f"{path}: {same} of {len(spans)} spans agree; logits within {gap:.1e}")
    print(f"  tfbert {ours.evaluate(path)}; PyTorch {theirs}")


def zero_shot(name: str) -> None:
    texts = [line.rpartition(",")[0] for line in lines("data/banking77/dev.csv")[1::80]]
    labels = ["cards", "transfers", "fees"]
    expected = transformers.pipeline("zero-shot-classification", name, dtype="float32")(
        texts, labels
    )
    records = tfbert.load(name, precision="float32").predict(texts, labels=labels)
    gap = max(
        abs(record["scores"][label] - score)
        for record, theirs in zip(records, expected, strict=True)
        for label, score in zip(theirs["labels"], theirs["scores"], strict=True)
    )
    print(f"{name}: zero-shot scores of {len(texts)} texts within {gap:.1e}")


SQUAD = "distilbert/distilbert-base-cased-distilled-squad"
PARTS = {
    translation: [("google-t5/t5-small",), ("google/flan-t5-small",)],
    entities: [("dslim/bert-base-NER", "data/conll2003/valid.txt")],
    embeddings: [
        ("sentence-transformers/all-MiniLM-L6-v2",),
        ("sentence-transformers/all-mpnet-base-v2",),
        ("intfloat/e5-small-v2",),
        ("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",),
    ],
    answers: [(SQUAD, "data/xquad/dev.en.json"), (SQUAD, "data/xquad/dev.zh.json")],
    zero_shot: [
        ("cross-encoder/nli-MiniLM2-L6-H768",),
        ("MoritzLaurer/deberta-v3-xsmall-zeroshot-v1.1-all-33",),
    ],
}

if __name__ == "__main__":
    torch.set_grad_enabled(False)
    for check, cases in PARTS.items():
        if not sys.argv[1:] or check.__name__ in sys.argv[1:]:
            for case in cases:
                check(*case)
