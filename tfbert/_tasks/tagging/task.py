"""The task's declaration, and what it keeps of a trained head."""

from tfbert._contracts.head_match import HeadMatch, StoredHead, match_same_labels, new_head
from tfbert._contracts.task import Task
from tfbert._families.heads import TOKEN_CLASSIFICATION
from tfbert._tasks.tagging.columns import WordColumns
from tfbert._tasks.tagging.labels import TagLabels
from tfbert._tasks.tagging.preprocessor import WordPreprocessor
from tfbert._tasks.tagging.recipes import TagRecipes
from tfbert._tasks.tagging.scores import EntityScores


class Tagging(Task):
    name = "tagging"
    head = TOKEN_CLASSIFICATION
    pipeline_tag = "token-classification"
    columns = WordColumns()
    labels_type = TagLabels
    scores_type = EntityScores
    preprocessor_type = WordPreprocessor
    recipes_type = TagRecipes
    network = "tfbert._tasks.tagging.head:Tagger"
    predictor = "tfbert._engine.prediction.token_predictor:TokenPredictor"
    serving = "tfbert._tasks.tagging.serving:serve"
    reference = "tfbert._tasks.tagging.reference:TaggerReference"

    def match_head(self, stored: StoredHead) -> HeadMatch:
        match = match_same_labels(stored, self.labels)
        pairs = zip(self.labels.names, match.outputs, strict=True)
        kept = [tag for tag, output in pairs if output]
        if kept == ["O"]:  # which stood for every type that the head lacked, and so for these too
            return new_head(self.labels, "It has none of the entity types.")
        return match


TASKS = (Tagging,)
