"""A SavedModel's results: each text's number."""

from tfbert._contracts.serving import ServedModel
from tfbert._models import Tensors
from tfbert._tasks.regression.labels import NumberLabels


def serve(model: ServedModel, labels: NumberLabels, inputs: Tensors) -> Tensors:
    logits = model.logits(inputs)
    return {"logits": logits, "value": logits[:, 0]}
