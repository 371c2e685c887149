"""An export's lines for tags."""

from tfbert._contracts.recipes import Recipe, Recipes

_TAGS = 'tags = [[manifest["labels"][best] for best in row] for row in logits.argmax(-1)]'


class TagRecipes(Recipes):
    def decoded(self, recipe: Recipe) -> Recipe:
        return recipe.then(_TAGS, 'results["tags"] = tags')

    def in_transformers(self, path: str, pairs: bool) -> Recipe:
        return Recipe(
            f'from transformers import pipeline\n\ntag = pipeline("ner", {path})',
            'outputs = tag(texts, aggregation_strategy="first")',
            self._on_torch_ids("tag.model", "tag.tokenizer"),
        )
