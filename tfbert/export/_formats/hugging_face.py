"""A folder for transformers' `pipeline`, with a model card."""

from dataclasses import replace
from pathlib import Path

from tfbert._checkpoints.save import save_model
from tfbert.export._card import model_card
from tfbert.export._formats.base import Format, Recipe, quoted

_COLLECT = """
options = {"batch_size": len(texts), "top_k": None, "function_to_apply": "none"}
raw = classify(examples, truncation=True, **options)
by_name = [{entry["label"]: entry["score"] for entry in row} for row in raw]
results["logits"] = [[row[label] for label in labels] for row in by_name]
"""


class HuggingFace(Format):
    name, reads_empty_second_text = "hf", False

    @property
    def notes(self) -> list[str]:
        return [
            "the pipeline reads a pair whose second text is empty as a single text, unlike "
            "training. Give it a space there."
        ] * self.source.pairs

    @classmethod
    def extras(cls, path: Path) -> Path:
        return path

    def refuse_impossible(self, path: Path) -> None:
        self._require("parity", "torch")

    def write(self, path: Path) -> None:
        source = self.source
        checkpoint = replace(source.checkpoint, tokenizer=source.tokenizer_files(padded=False))
        usage = replace(checkpoint.usage, max_length=source.max_length)
        start = replace(source.start, checkpoint=checkpoint)
        save_model(path, start, start.tensors(seed=0), usage)

    def write_extras(self, folder: Path) -> None:
        card = model_card(self.source, self.recipe(Path(folder.name)))
        (folder / "README.md").write_text(card, encoding="utf-8")

    def recipe(self, path: Path) -> Recipe:
        examples, shown = "texts", ""
        if self.source.pairs:
            examples, shown = "pairs", 'pairs = [{"text": a, "text_pair": b} for a, b in texts]\n'
        every = ", top_k=None" * (self.source.task.name == "multilabel")
        return Recipe(
            "from transformers import pipeline\n\n"
            f'classify = pipeline("text-classification", {quoted(path)})',
            f"{shown}outputs = classify({examples}, truncation=True{every})",
            _COLLECT.replace("examples", examples),
        )
