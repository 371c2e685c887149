"""An export's lines for the tokens that fill masks."""

from typing import Any

from tfbert._contracts.labels import Record
from tfbert._contracts.recipes import Recipe, Recipes
from tfbert._tasks.mlm.preprocessor import MaskingPreprocessor

_FILLS = """\
fills = []
for row, best in zip(rows, logits.argmax(-1).tolist()):
    masks = [token for token, given in enumerate(row.ids) if given == {mask_id}]
    fills.append([tokenizer.decode([best[token]]).strip() for token in masks])"""


class FillRecipes(Recipes):
    preprocessor: MaskingPreprocessor

    def decoded(self, recipe: Recipe) -> Recipe:
        if not self.preprocessor.checkpoint.tokenizer.is_fast:
            return recipe
        return recipe.then(_FILLS.format(mask_id=self.preprocessor.masking.mask_id))

    def is_served(self, row: dict[str, Any], record: Record) -> bool:
        expected = [fills[0]["token"] for fills in record["fills"]]
        return [fills[0] for fills in row["fills"][: len(expected)]] == expected

    def in_transformers(self, path: str) -> Recipe:
        recipe = self._with_model("AutoModelForMaskedLM", path)
        return recipe.then("logits = model(**batch).logits.detach().numpy()")

    @property
    def vocabulary_step(self) -> int:
        """There are logits for every token of a long text, so few of each can be compared."""
        return self.preprocessor.checkpoint.architecture.embeddings.vocab_size // 64 + 1
