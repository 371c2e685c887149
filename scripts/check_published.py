"""Compare published T5 and tagging checkpoints with PyTorch in float32, on the data in data/."""

from pathlib import Path

import numpy as np
import torch
import transformers
from seqeval.metrics import f1_score

import tfbert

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


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    translation("google-t5/t5-small")
    translation("google/flan-t5-small")
    entities("dslim/bert-base-NER", "data/conll2003/valid.txt")
