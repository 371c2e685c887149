"""The task's declaration."""

from tfbert._families.heads import CONDITIONAL_GENERATION
from tfbert._tasks.head_match import HeadMatch, StoredHead
from tfbert._tasks.seq2seq.columns import SourceAndTargetColumns
from tfbert._tasks.seq2seq.labels import TextLabels
from tfbert._tasks.seq2seq.preprocessor import Seq2SeqPreprocessor
from tfbert._tasks.seq2seq.scores import TextScores
from tfbert._tasks.task import Task


class Seq2Seq(Task):
    name = "seq2seq"
    head = CONDITIONAL_GENERATION
    pipeline_tag = "text-generation"
    columns = SourceAndTargetColumns()
    labels_type = TextLabels
    scores_type = TextScores
    preprocessor_type = Seq2SeqPreprocessor
    network = "tfbert._tasks.seq2seq.head:TextGenerator"
    serving = "tfbert._tasks.seq2seq.serving:serve"
    reference = "tfbert._tasks.seq2seq.reference:GeneratorReference"
    reads_whole_vocabulary = True  # the decoder may write any token

    def match_head(self, stored: StoredHead) -> HeadMatch:
        """The head is part of the pre-trained model, so there are no labels to match."""
        return HeadMatch(())
