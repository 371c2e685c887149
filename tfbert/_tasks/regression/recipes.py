"""An export's lines for one number, or for several."""

from tfbert._contracts.recipes import Recipe
from tfbert._tasks.classification.recipes import ClassRecipes

_BY_NAME = 'values = [dict(zip(manifest["labels"], row)) for row in logits.tolist()]'


class NumberRecipes(ClassRecipes):
    def decoded(self, recipe: Recipe) -> Recipe:
        if self.labels.activation == "sigmoid":
            return recipe.then("values = np.exp(-np.logaddexp(0, -logits[:, 0]))")
        return recipe.then("values = logits[:, 0]" if len(self.labels) == 1 else _BY_NAME)
