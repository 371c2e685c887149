"""The task's declaration."""

from tfbert._contracts.columns import Columns
from tfbert._contracts.task import Task
from tfbert._data.columns.assignment import Names
from tfbert._data.columns.examples import Examples, select_examples
from tfbert._data.readers.table import Table
from tfbert._families.heads import MASKED_LM
from tfbert._tasks.mlm.labels import MaskedTokens
from tfbert._tasks.mlm.masks import most_masks
from tfbert._tasks.mlm.preprocessor import MaskingPreprocessor
from tfbert._tasks.mlm.recipes import FillRecipes
from tfbert._tasks.mlm.scores import Perplexity


class UnlabelledColumns(Columns):
    has_labels = False

    def select(self, table: Table, text: Names, label: Names) -> Examples:
        """Any labels are left aside."""
        return select_examples(table, text, None, self.holds_lists)


class MaskedLanguageModelling(Task):
    name = "mlm"
    title = "Masked language modelling"
    head = MASKED_LM
    pipeline_tag = "fill-mask"
    columns = UnlabelledColumns()
    labels_type = MaskedTokens
    scores_type = Perplexity
    preprocessor_type = MaskingPreprocessor
    recipes_type = FillRecipes
    network = "tfbert._tasks.mlm.head:MaskFiller"
    predictor = "tfbert._tasks.mlm.predictor:FillPredictor"
    serving = "tfbert._tasks.mlm.serving:serve"
    reference = "tfbert._tasks.mlm.reference:MaskedReference"
    smooths_labels = False
    takes_own_loss = False
    outputs_are_logits = False
    reads_whole_vocabulary = True
    keeps_pooler = True

    def vocabulary_logit_rows(self, tokens: int, examples: int) -> int:
        return most_masks(tokens, examples)


TASKS = (MaskedLanguageModelling,)
