"""A checkpoint as the model that it already is."""

from dataclasses import replace

from tfbert._base.errors import TfbertError, listing
from tfbert._base.options import option
from tfbert._checkpoints.checkpoint import Checkpoint
from tfbert._checkpoints.sentence_files import SETFIT_HEAD
from tfbert._contracts.head_match import MULTI_LABEL
from tfbert._contracts.model_spec import WITHOUT_LABELS, ModelSpec
from tfbert._families.heads import EMBEDDING
from tfbert._tasks.registry import stored_task


def trained(checkpoint: Checkpoint, pooling: str | None = None) -> ModelSpec:
    """Return the checkpoint as the model that it already is. `pooling` makes it an embedder."""
    source = checkpoint.source
    command = f"tfbert train --model {source} --train FILE."
    fix = f"Embed texts with {option('pooling', 'mean')}, or fine-tune it first: {command}"
    checkpoint = replace(checkpoint, is_published=not checkpoint.inference_config.text)
    if checkpoint.is_cross_encoder and not pooling:
        checkpoint = checkpoint.as_cross_encoder()
    head = checkpoint.trained_head or checkpoint.family.pretrained_head
    if not pooling and (checkpoint.folder / SETFIT_HEAD).exists():
        raise TfbertError(
            f"{source} is a SetFit model. Its classifier, {SETFIT_HEAD}, is a pickle, which tfbert "
            f"never opens. Embed texts with {option('pooling', 'mean')}, or train a new one on its "
            f"embedder: tfbert train --model {source} --train FILE --few-shot."
        )
    if pooling or checkpoint.is_embedder:
        checkpoint = checkpoint.as_embedder(pooling)
        head = EMBEDDING
    elif head is None and checkpoint.named_head in WITHOUT_LABELS:
        raise TfbertError(
            f"the config of {source} names {checkpoint.other_head}, but its weights have none "
            f"that tfbert can run. {fix}"
        )
    elif checkpoint.other_head and head not in WITHOUT_LABELS:
        raise TfbertError(
            f"{source} has {checkpoint.other_head}, which tfbert cannot run, and no trained head "
            "that it can. Run it with the library that made it, or train a new head on it: "
            f"{command}"
        )
    elif head is None:
        raise TfbertError(f"{source} has no trained head for texts or words. {fix}")

    assert head
    names = checkpoint.labels(head) or ()
    config = checkpoint.config
    activation = checkpoint.score_activation
    if activation == "sigmoid" and len(names) > 1:
        config = config | {"problem_type": MULTI_LABEL}
    task = stored_task(head, config, len(names)).with_names(
        names, checkpoint.inference_config.numbered_labels, checkpoint.thresholds(len(names))
    )
    if len(names) == 1:
        task = task.with_labels(activation=activation)
    trained_as = checkpoint.inference_config
    if task.labels.are_exclusive:
        task = task.with_labels(min_confidence=trained_as.min_confidence)
    spec = ModelSpec(checkpoint, task, head_setting="by_name", temperature=trained_as.temperature)
    missing = spec.new_names()
    if missing:
        raise TfbertError(f"the head of {source} lacks {listing(missing)}. {fix}")
    return spec
