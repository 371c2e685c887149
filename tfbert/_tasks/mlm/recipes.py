"""An export's lines for the tokens that fill masks."""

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
        return recipe.then(_FILLS.format(mask_id=self.preprocessor.masking.mask_id))

    def in_transformers(self, path: str, pairs: bool) -> Recipe:
        recipe = self._with_model("AutoModelForMaskedLM", path)
        return recipe.then("logits = model(**batch).logits.detach().numpy()")

    @property
    def vocabulary_step(self) -> int:
        """There are logits for every token of a long text, so few of each can be compared."""
        return self.preprocessor.checkpoint.architecture.embeddings.vocab_size // 64 + 1
