"""A SavedModel's results: each text's number."""

from tfbert._tasks.regression.labels import NumberLabels
from tfbert._tasks.serving import ServedModel, Tensors


def serve(model: ServedModel, labels: NumberLabels, inputs: Tensors) -> Tensors:
    logits = model.logits(inputs)
    return {"logits": logits, "value": logits[:, 0]}
