"""An export's lines for generated texts."""

from dataclasses import replace

from tfbert._contracts.recipes import Recipe, Recipes

_GENERATE = "outputs = tokenizer.batch_decode(model.generate(**batch), skip_special_tokens=True)"


class GenerationRecipes(Recipes):
    vocabulary_step = 16

    def in_transformers(self, path: str) -> Recipe:
        recipe = self._with_model("AutoModelForSeq2SeqLM", path).then(_GENERATE)
        return replace(recipe, collect=self._on_torch_ids("model", "tokenizer"))
