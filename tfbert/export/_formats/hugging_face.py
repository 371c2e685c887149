"""A folder for transformers' `pipeline`, with a model card."""

import sys
from dataclasses import replace
from pathlib import Path

from tfbert._base.processes import has_torch, torch_python
from tfbert._contracts.recipes import Recipe
from tfbert._contracts.save import save_model
from tfbert.export._card import model_card
from tfbert.export._formats.base import Format, quoted

_UNACTIVATED = "logits = model.predict(texts, activation_fn=lambda logits: logits)\n"


class HuggingFace(Format):
    name = "hf"
    reads_empty_second_text = False

    @property
    def notes(self) -> list[str]:
        if not self.source.pairs or self.source.task.columns.needs_pairs:
            return []
        return [
            "the pipeline reads a pair whose second text is empty as a single text, unlike "
            "training. Give it a space there."
        ]

    @property
    def searches(self) -> bool:
        return True

    @classmethod
    def extras(cls, path: Path) -> Path:
        return path

    def refuse_impossible(self, path: Path) -> None:
        if not has_torch():
            self._require("parity", "torch")
        if self.source.architecture.embedder and self.python == sys.executable:
            self._require("parity", "sentence_transformers")

    @property
    def python(self) -> str:
        return torch_python()

    def write(self, path: Path) -> None:
        source = self.source
        checkpoint = replace(source.checkpoint, tokenizer=source.tokenizer_files(padded=False))
        spec = replace(source.spec, checkpoint=checkpoint)
        save_model(
            path, spec, spec.tensors(seed=0), source.preprocessor, checkpoint.inference_config
        )

    def write_extras(self, folder: Path) -> None:
        card = model_card(self.source, self.recipe(Path(folder.name)))
        (folder / "README.md").write_text(card, encoding="utf-8")

    def recipe(self, path: Path) -> Recipe:
        recipes = self.source.recipes
        if not self.source.architecture.embedder:
            return recipes.in_transformers(quoted(path))
        if self.source.task.labels_whole_texts:
            return Recipe(
                "from sentence_transformers import CrossEncoder\n\n"
                f"model = CrossEncoder({quoted(path)})",
                "scores = model.predict(texts)",
                _UNACTIVATED + recipes.collecting("logits.reshape(len(texts), -1)"),
            )
        return Recipe(
            "from sentence_transformers import SentenceTransformer\n\n"
            f"model = SentenceTransformer({quoted(path)})",
            f"{recipes.result_name} = model.encode(texts)",
            recipes.collecting(recipes.result_name),
        )
