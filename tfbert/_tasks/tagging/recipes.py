"""An export's lines for tags."""

from typing import Any

from tfbert._contracts.labels import Record
from tfbert._contracts.recipes import Recipe, Recipes

_TAGS = 'tags = [[manifest["labels"][best] for best in row] for row in logits.argmax(-1)]'


class TagRecipes(Recipes):
    def decoded(self, recipe: Recipe) -> Recipe:
        return recipe.then(_TAGS, 'results["tags"] = tags')

    def is_served(self, row: dict[str, Any], record: Record) -> bool:
        served = zip(row["labels"], row["starts"], row["ends"], strict=True)
        expected = [(each["label"], each["start"], each["end"]) for each in record["entities"]]
        return [entity for entity in served if entity[0]] == expected

    def in_transformers(self, path: str) -> Recipe:
        return Recipe(
            f'from transformers import pipeline\n\ntag = pipeline("ner", {path})',
            'outputs = tag(texts, aggregation_strategy="first")',
            self._on_torch_ids("tag.model", "tag.tokenizer"),
        )
