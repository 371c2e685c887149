"""A folder for transformers' `pipeline`, with a model card."""

import sys
from dataclasses import replace
from pathlib import Path

from tfbert._base.processes import has_torch, torch_python
from tfbert._families import heads
from tfbert._specs.save import save_model
from tfbert.export._card import model_card
from tfbert.export._formats.base import Format, Recipe, quoted

_COLLECT = """
options = {"batch_size": len(texts), "top_k": None, "function_to_apply": "none"}
raw = classify(examples, truncation=True, **options)
by_name = [{entry["label"]: entry["score"] for entry in row} for row in raw]
results["logits"] = [[row[label] for label in labels] for row in by_name]
"""

# The pipeline knows nothing of these.
_THRESHOLDS = """
config = classify.model.config
limits = {config.id2label[i]: limit for i, limit in enumerate(config.tfbert["thresholds"])}
chosen = [[s["label"] for s in row if s["score"] > limits[s["label"]]] for row in outputs]"""

_ON_IDS = """
import torch

names = {"token_ids": "input_ids", "padding_mask": "attention_mask"}
names |= {"decoder_token_ids": "decoder_input_ids"}
ids = {names[name]: torch.tensor(rows).long() for name, rows in inputs.items() if name in names}
logits = MODEL(**ids).logits.detach().numpy()
results["token_ids"] = TOKENIZER(TEXTS, truncation=True, padding=True)["input_ids"]
"""
_BATCH = 'batch = tokenizer(texts, padding=True, truncation=True, return_tensors="pt")'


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
    def beams(self) -> int:
        return self.source.preprocessor.beams or 1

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
        usage = replace(checkpoint.usage, **source.preprocessor.settings)
        spec = replace(source.spec, checkpoint=checkpoint)
        save_model(path, spec, spec.tensors(seed=0), usage)

    def write_extras(self, folder: Path) -> None:
        card = model_card(self.source, self.recipe(Path(folder.name)))
        (folder / "README.md").write_text(card, encoding="utf-8")

    def recipe(self, path: Path) -> Recipe:
        recipes = {
            heads.SEQUENCE_CLASSIFICATION: self._for_whole_texts,
            heads.EMBEDDING: self._for_sentence_transformers,
            heads.TOKEN_CLASSIFICATION: self._for_words,
            heads.QUESTION_ANSWERING: self._for_answers,
            heads.MASKED_LM: self._for_masks,
            heads.CONDITIONAL_GENERATION: self._for_generation,
        }
        return recipes[self.source.task.head](path)

    def _for_whole_texts(self, path: Path) -> Recipe:
        examples = "texts"
        shown = ""
        if self.source.pairs:
            examples = "pairs"
            shown = 'pairs = [{"text": a, "text_pair": b} for a, b in texts]\n'
        task = self.source.task
        own_arguments = ("top_k=None",) if task.labels.thresholds else task.pipeline_arguments
        run = (
            f"{shown}outputs = classify({', '.join((examples, 'truncation=True', *own_arguments))})"
        )
        return Recipe(
            "from transformers import pipeline\n\n"
            f'classify = pipeline("text-classification", {quoted(path)})',
            run + _THRESHOLDS if task.labels.thresholds else run,
            _COLLECT.replace("examples", examples),
        )

    def _for_sentence_transformers(self, path: Path) -> Recipe:
        name = self._result_name
        return Recipe(
            "from sentence_transformers import SentenceTransformer\n\n"
            f"model = SentenceTransformer({quoted(path)})",
            f"{name} = model.encode(texts)",
            self._collecting(name),
        )

    def _for_words(self, path: Path) -> Recipe:
        return Recipe(
            f'from transformers import pipeline\n\ntag = pipeline("ner", {quoted(path)})',
            'outputs = tag(texts, aggregation_strategy="first")',
            self._on_torch_ids("tag.model", "tag.tokenizer"),
        )

    def _for_answers(self, path: Path) -> Recipe:
        """transformers has no pipeline for these."""
        return Recipe(
            _loading("AutoModelForQuestionAnswering", path),
            f"{_BATCH}\noutputs = model(**batch)\n"
            "logits = torch.stack([outputs.start_logits, outputs.end_logits], 2).detach().numpy()",
        )

    def _for_masks(self, path: Path) -> Recipe:
        return Recipe(
            _loading("AutoModelForMaskedLM", path),
            f"{_BATCH}\nlogits = model(**batch).logits.detach().numpy()",
            self._collecting("logits"),
        )

    def _for_generation(self, path: Path) -> Recipe:
        """transformers has no pipeline for these."""
        return Recipe(
            "from transformers import AutoModelForSeq2SeqLM, AutoTokenizer\n\n"
            f"model = AutoModelForSeq2SeqLM.from_pretrained({quoted(path)})\n"
            f"tokenizer = AutoTokenizer.from_pretrained({quoted(path)})",
            f"sources = {self._texts}\n"
            'batch = tokenizer(sources, padding=True, truncation=True, return_tensors="pt")\n'
            "outputs = tokenizer.batch_decode(model.generate(**batch), skip_special_tokens=True)",
            self._on_torch_ids("model", "tokenizer"),
        )

    def _on_torch_ids(self, model: str, tokenizer: str) -> str:
        lines = _ON_IDS.replace("MODEL", model).replace("TOKENIZER", tokenizer)
        return lines.replace("TEXTS", self._texts) + self._collecting("logits")


def _loading(model_class: str, path: Path) -> str:
    return (
        f"import torch\nfrom transformers import {model_class}, AutoTokenizer\n\n"
        f"model = {model_class}.from_pretrained({quoted(path)})\n"
        f"tokenizer = AutoTokenizer.from_pretrained({quoted(path)})"
    )
