"""The job that `tfbert train` does on PhraseBank, as an expert would write it in plain PyTorch.

Its arguments are MODEL TRAIN DEV OUT STEPS PRECISION. With 0 steps, it trains one epoch.
"""

import sys
from pathlib import Path
from typing import Any

import torch
import transformers

BATCH_SIZE = 32
MAX_LENGTH = 128
BATCHES_SORTED_TOGETHER = 50  # as in Trainer's group_by_length


def read(path: str, tokenizer: Any, labels: list[str]) -> list[dict[str, Any]]:
    """Return tokenized examples. New label names are added to `labels`."""
    rows = [line.rsplit("@", 1) for line in Path(path).read_text("latin-1").splitlines()]
    labels += sorted({label for _, label in rows} - set(labels))
    ids = tokenizer([text for text, _ in rows], truncation=True, max_length=MAX_LENGTH)["input_ids"]
    return [
        {"input_ids": own_ids, "labels": labels.index(label)}
        for own_ids, (_, label) in zip(ids, rows, strict=True)
    ]


def sorted_batches(examples: list[dict[str, Any]]) -> list[list[dict[str, Any]]]:
    examples = sorted(examples, key=lambda example: -len(example["input_ids"]))
    return [examples[start : start + BATCH_SIZE] for start in range(0, len(examples), BATCH_SIZE)]


def grouped_epoch(examples: list[dict[str, Any]]) -> list[list[dict[str, Any]]]:
    """The batches are shuffled too, so that a few steps are of ordinary length."""
    shuffled = [examples[row] for row in torch.randperm(len(examples))]
    size = BATCH_SIZE * BATCHES_SORTED_TOGETHER
    groups = (shuffled[start : start + size] for start in range(0, len(shuffled), size))
    batches = [batch for group in groups for batch in sorted_batches(group)]
    return [batches[number] for number in torch.randperm(len(batches))]


def main(name: str, train_path: str, dev_path: str, out: str, steps: str, precision: str) -> None:
    torch.manual_seed(0)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    labels: list[str] = []
    train = read(train_path, tokenizer, labels)
    dev = read(dev_path, tokenizer, labels)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        name, num_labels=len(labels)
    )
    batches = grouped_epoch(train)[: int(steps) or None]
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-5, fused=True)
    schedule = transformers.get_linear_schedule_with_warmup(
        optimizer, len(batches) // 10, len(batches)
    )
    autocast = torch.autocast("cpu", torch.bfloat16, enabled=precision == "bfloat16")

    model.train()
    for batch in batches:
        with autocast:
            loss = model(**tokenizer.pad(batch, return_tensors="pt")).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()

    model.eval()
    right = 0
    with torch.inference_mode(), autocast:
        for batch in sorted_batches(dev):
            inputs = tokenizer.pad(batch, return_tensors="pt")
            right += int((model(**inputs).logits.argmax(-1) == inputs["labels"]).sum())
    print(f"accuracy {right / len(dev):.4f}")
    model.save_pretrained(out)
    tokenizer.save_pretrained(out)


if __name__ == "__main__":
    main(*sys.argv[1:])
