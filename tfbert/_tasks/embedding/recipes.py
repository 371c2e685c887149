"""An export's lines for vectors."""

from tfbert._contracts.recipes import Recipes


class EmbeddingRecipes(Recipes):
    result_name = "embeddings"
