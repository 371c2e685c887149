"""An export's lines for any number of labels."""

from tfbert._contracts.recipes import Recipe
from tfbert._tasks.classification.recipes import ClassRecipes

_ABOVE_THRESHOLDS = """\
scores = np.exp(-np.logaddexp(0, -logits))
chosen = scores > np.array(manifest["thresholds"] or 0.5)
labels = [np.array(manifest["labels"])[row].tolist() for row in chosen]"""


class MultilabelRecipes(ClassRecipes):
    def decoded(self, recipe: Recipe) -> Recipe:
        return recipe.then(_ABOVE_THRESHOLDS, 'results["labels"] = labels')
