"""Which predictor runs a network."""

from tfbert._engine.generator import Generator
from tfbert._engine.predictor import Predictor, WordPredictor
from tfbert._engine.runtime import Runtime
from tfbert._families.heads import Axis
from tfbert._models.network import Network
from tfbert._tasks.preprocessor import Preprocessor

PREDICTORS: dict[Axis, type[Predictor]] = {
    Axis.EXAMPLE: Predictor,
    Axis.TOKEN: WordPredictor,
    Axis.TARGET_TOKEN: Generator,
}


def predictor_for(
    model: Network, runtime: Runtime, most_tokens: int, preprocessor: Preprocessor
) -> Predictor:
    return PREDICTORS[model.head_class.axis].create(model, runtime, most_tokens, preprocessor)
