"""The lines of Python that go with an export. Its check runs the very lines that users are shown.

Labels and thresholds are read from the export's `manifest`, so that users' text never becomes code.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

from tfbert._contracts.labels import Labels, Record
from tfbert._contracts.preprocessor import Preprocessor

_ON_TORCH_IDS = """
import torch
names = {"token_ids": "input_ids", "padding_mask": "attention_mask"}
names |= {"decoder_token_ids": "decoder_input_ids"}
ids = {names[name]: torch.tensor(rows).long() for name, rows in inputs.items() if name in names}
logits = MODEL(**ids).logits.detach().numpy()
results["token_ids"] = TOKENIZER(TEXTS, truncation=True, padding=True)["input_ids"]
"""


@dataclass(frozen=True)
class Recipe:
    """Python that uses an export. The check runs the very lines that the user is shown."""

    load: str
    run: str  # on `texts`
    # The check's own lines: they fill `results`, and may read the right token `inputs`.
    collect: str = 'results["logits"] = logits'

    def then(self, run: str, collect: str = "") -> "Recipe":
        return Recipe(self.load, f"{self.run}\n{run}", f"{self.collect}\n{collect}")

    def shown(self, pairs: bool) -> str:
        texts = '[("A man sings.", "Someone makes music.")]' if pairs else '["A fine film"]'
        return f"{self.load}\n\ntexts = {texts}\n{self.run}"


@dataclass(frozen=True)
class Recipes:
    """A task's `recipes.py` has a subclass."""

    result_name: ClassVar[str] = "logits"  # of the variable that holds the model's output

    labels: Labels
    preprocessor: Preprocessor
    pairs: bool

    def decoded(self, recipe: Recipe) -> Recipe:
        """Add the lines from an encoder's `logits`, and its tokenizer's `rows`, to results."""
        return recipe

    def in_transformers(self, path: str) -> Recipe:
        """Return the lines that use a folder that is no embedder's. `path` is a string literal."""
        raise NotImplementedError

    def is_served(self, row: dict[str, Any], record: Record) -> bool:
        """Return whether a SavedModel's results for a text are `predict`'s record, scores aside."""
        return all(row[name] == record[name] for name in record if name != "score")

    @property
    def vocabulary_step(self) -> int:
        """Logits over the vocabulary are compared at every so many of its tokens."""
        return 1

    @property
    def texts(self) -> str:
        """An expression for the texts as the tokenizer must be given them."""
        prefix = self.preprocessor.prefix
        if prefix and self.pairs:
            return f"[({prefix!r} + first, second) for first, second in texts]"
        return f"[{prefix!r} + text for text in texts]" if prefix else "texts"

    def collecting(self, logits: str, name: str = "logits") -> str:
        some = f"[..., ::{self.vocabulary_step}]" if self.vocabulary_step > 1 else ""
        return f'results["{name}"] = {logits}{some}'

    def _on_torch_ids(self, model: str, tokenizer: str) -> str:
        """Return the check's lines, where the shown ones give no logits."""
        lines = _ON_TORCH_IDS.replace("MODEL", model).replace("TOKENIZER", tokenizer)
        return lines.replace("TEXTS", self.texts) + self.collecting("logits")

    def _with_model(self, model_class: str, path: str) -> Recipe:
        """Return lines that load `model` and make its `batch`, for a task with no pipeline."""
        return Recipe(
            f"import torch\nfrom transformers import {model_class}, AutoTokenizer\n\n"
            f"model = {model_class}.from_pretrained({path})\n"
            f"tokenizer = AutoTokenizer.from_pretrained({path})",
            f"sources = {self.texts}\n"
            'batch = tokenizer(sources, padding=True, truncation=True, return_tensors="pt")',
            self.collecting("logits"),
        )
