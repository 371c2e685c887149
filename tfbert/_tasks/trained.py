"""A checkpoint as the model that it already is."""

from tfbert._base.errors import TfbertError, listing
from tfbert._base.options import option
from tfbert._checkpoints.checkpoint import Checkpoint
from tfbert._contracts.model_spec import WITHOUT_LABELS, ModelSpec
from tfbert._families.heads import EMBEDDING
from tfbert._tasks.registry import stored_task


def trained(checkpoint: Checkpoint, pooling: str | None = None) -> ModelSpec:
    """Return the checkpoint as the model that it already is. `pooling` makes it an embedder."""
    source = checkpoint.source
    command = f"tfbert train --model {source} --train FILE."
    fix = f"Embed texts with {option('pooling', 'mean')}, or fine-tune it first: {command}"
    head = checkpoint.family.pretrained_head or checkpoint.trained_head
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
    task = stored_task(head, checkpoint.config, len(names)).with_names(
        names, checkpoint.inference_config.numbered_labels, checkpoint.thresholds(len(names))
    )
    spec = ModelSpec(checkpoint, task, head_setting="by_name")
    missing = spec.new_names()
    if missing:
        raise TfbertError(f"the head of {source} lacks {listing(missing)}. {fix}")
    return spec
