"""Which predictor runs a network."""

from tfbert._engine.answer_predictor import AnswerPredictor
from tfbert._engine.fill_predictor import FillPredictor
from tfbert._engine.generator import Generator
from tfbert._engine.predictor import Predictor, WordPredictor
from tfbert._engine.runtime import Runtime
from tfbert._families import heads
from tfbert._families.heads import HeadClass
from tfbert._models.network import Network
from tfbert._tasks.preprocessor import Preprocessor

PREDICTORS: dict[HeadClass, type[Predictor]] = {
    heads.SEQUENCE_CLASSIFICATION: Predictor,
    heads.EMBEDDING: Predictor,
    heads.TOKEN_CLASSIFICATION: WordPredictor,
    heads.QUESTION_ANSWERING: AnswerPredictor,
    heads.MASKED_LM: FillPredictor,
    heads.CONDITIONAL_GENERATION: Generator,
}


def predictor_for(
    model: Network, runtime: Runtime, most_tokens: int, preprocessor: Preprocessor
) -> Predictor:
    return PREDICTORS[model.head_class].create(model, runtime, most_tokens, preprocessor)
