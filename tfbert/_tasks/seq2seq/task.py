"""The task's declaration."""

from tfbert._base.console import say
from tfbert._base.errors import listing
from tfbert._checkpoints.checkpoint import Checkpoint
from tfbert._contracts.task import Task
from tfbert._families.heads import CONDITIONAL_GENERATION
from tfbert._tasks.seq2seq.columns import SourceAndTargetColumns
from tfbert._tasks.seq2seq.labels import TextLabels
from tfbert._tasks.seq2seq.preprocessor import Seq2SeqPreprocessor
from tfbert._tasks.seq2seq.recipes import GenerationRecipes
from tfbert._tasks.seq2seq.scores import TextScores


class Seq2Seq(Task):
    name = "seq2seq"
    head = CONDITIONAL_GENERATION
    pipeline_tag = "text-generation"
    columns = SourceAndTargetColumns()
    labels_type = TextLabels
    scores_type = TextScores
    preprocessor_type = Seq2SeqPreprocessor
    recipes_type = GenerationRecipes
    network = "tfbert._tasks.seq2seq.head:TextGenerator"
    predictor = "tfbert._tasks.seq2seq.predictor:Generator"
    serving = "tfbert._tasks.seq2seq.serving:serve"
    reference = "tfbert._tasks.seq2seq.reference:GeneratorReference"
    reads_whole_vocabulary = True  # the decoder may write any token

    @classmethod
    def adapted(cls, checkpoint: Checkpoint, pooling: str | None) -> Checkpoint:
        """Lengths and penalties that suit a checkpoint's own task would distort a new one's."""
        plain = checkpoint.with_plain_search()
        dropped = checkpoint.generation_config.keys() - plain.generation_config.keys()
        if dropped and not checkpoint.inference_config.text:
            say("Dropped", f"the checkpoint's {listing(sorted(dropped))}, in generation")
        return super().adapted(plain, pooling)


TASKS = (Seq2Seq,)
