"""A model's starting tensors: the checkpoint's, with as much of its head as the task keeps."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tfbert._base.console import say, warn
from tfbert._base.errors import TfbertError, listing
from tfbert._checkpoints.checkpoint import Checkpoint
from tfbert._families.family import Arrays, Row
from tfbert._tasks import Classification, Multilabel, Regression, Seq2Seq, Tagging, Task
from tfbert._tasks.head_match import HeadMatch, Output, match_head

# BERT's pooler and ModernBERT's dense layer are not among these, since pre-training made them.
_CLASSIFIER_LAYERS = ("classifier.", "pre_classifier.")


@dataclass(frozen=True)
class ModelSpec:
    checkpoint: Checkpoint
    task: Task
    new_bias: np.ndarray | None = None  # for new outputs, in place of zeros
    head_setting: str = "auto"  # RunConfig's `head`

    @property
    def rows(self) -> list[Row]:
        checkpoint, task = self.checkpoint, self.task
        return checkpoint.family.rows(checkpoint.settings, len(task.labels), task.head)

    @property
    def head(self) -> tuple[str, ...]:
        """The labels of the checkpoint's own head, if it suits the task."""
        return self.checkpoint.labels(self.task.head) or ()

    @property
    def takes_float16(self) -> bool:
        return not self.checkpoint.settings.decoder

    @property
    def sizes(self) -> dict[str, int]:
        """How many numbers each of our arrays holds."""
        return {row.ours: math.prod(row.shape) * len(row.theirs) for row in self.rows}

    @property
    def bytes(self) -> int:
        return 4 * sum(self.sizes.values())

    @cached_property
    def match(self) -> HeadMatch:
        return match_head(self.checkpoint, self.task, self.head_setting)

    @property
    def kept(self) -> list[int | None]:
        """For each label, the output of the checkpoint's head that it keeps."""
        return [output.plus if output else None for output in self.match.outputs]

    def tensors(self, seed: int, only_head: bool = False) -> Arrays:
        """Every tensor of transformers' classifier. New ones start as transformers' do."""
        rng, tensors = np.random.default_rng([seed, 0x4EAD]), {}
        family, settings = self.checkpoint.family, self.checkpoint.settings
        for row in self.rows:
            for name in row.theirs:
                is_new, is_logits = self._is_new(row, name), self._is_labelled(row)
                if not (is_new or is_logits):
                    if not only_head:
                        tensors[name] = self.checkpoint.stored[name].read()
                    continue
                spread = family.logits_spread(settings) if is_logits else settings.initializer_range
                spread *= row.ours.endswith("kernel")
                mean = float(row.ours.endswith("gamma"))
                tensors[name] = rng.normal(mean, spread, row.shape).astype(np.float32)
                if row.ours == "head.logits.bias" and self.new_bias is not None:
                    tensors[name][:] = self.new_bias
                if not is_new:
                    old = self.checkpoint.stored[name].read()
                    for place, output in enumerate(self.match.outputs):
                        if output:
                            tensors[name][place] = _kept_row(old, output)
        return tensors

    def new_names(self) -> list[str]:
        return [name for row in self.rows for name in row.theirs if self._is_new(row, name)]

    def account(self) -> dict[str, list[str]]:
        new, stored = self.new_names(), self.checkpoint.stored
        used = [name for row in self.rows for name in row.theirs if name not in new]
        ignored = sorted(stored[name].name for name in stored.keys() - set(used))
        return {"used": used, "new": new, "ignored": ignored}

    def describe(self) -> None:
        parts = [
            f"{len(names)} {kind}" + (f" ({_modules(names)})" if names and kind != "used" else "")
            for kind, names in self.account().items()
        ]
        say("Tensors", ", ".join(parts))
        for assumption in self.checkpoint.assumed:
            say("Assumed", assumption)

    def describe_head(self) -> None:
        """Tell the user what training keeps and drops of the checkpoint's head."""
        checkpoint, match = self.checkpoint, self.match
        if checkpoint.other_head:
            say("Head", f"new; the checkpoint has {checkpoint.other_head}, which is dropped")
        elif not checkpoint.has_trained_head:
            return
        elif self.head_setting == "new":
            say("Head", "new, as --head asks; the trained one is dropped")
        elif checkpoint.head_kind != self.task.head:
            unit = "words" if checkpoint.head_kind == Tagging.head else "whole texts"
            say("Head", f"new; the trained one labels {unit}, and is dropped")
        elif match.keeps_nothing:
            stored = listing(self.head)
            warn(f"the trained head ({stored}) is dropped, and a new one starts. {match.note}")
        else:
            say("Head", match.note or self._kept_and_dropped())

    def _kept_and_dropped(self) -> str:
        pairs = list(zip(self.task.labels, self.kept, strict=True))
        groups = {
            "kept": [label for label, source in pairs if source is not None],
            "new": [label for label, source in pairs if source is None],
            "dropped": [name for i, name in enumerate(self.head) if i not in self.kept],
        }
        return "; ".join(f"{fate} for {listing(names)}" for fate, names in groups.items() if names)

    def _is_labelled(self, row: Row) -> bool:
        return row.ours.startswith("head.logits") and bool(self.task.labels)

    def _is_new(self, row: Row, name: str) -> bool:
        stored, shape = self.checkpoint.stored.get(name), row.shape
        if self._is_labelled(row):
            if self.match.keeps_nothing:
                return True
            shape = (len(self.head), *shape[1:])
        elif self.head_setting == "new" and name.startswith(_CLASSIFIER_LAYERS):
            return True
        if stored and stored.shape != shape:
            raise TfbertError(
                f"{name} in {self.checkpoint.source} is {list(stored.shape)}, where its config "
                f"needs {list(shape)}. Give the weights their own config.json."
            )
        return stored is None


def trained(checkpoint: Checkpoint) -> ModelSpec:
    """The checkpoint as the model that it already is."""
    source = checkpoint.source
    command = f"tfbert train --model {source} --train FILE."
    other_fix = f"Run it with the library that made it, or train a new head on it: {command}"
    if checkpoint.other_head:
        raise TfbertError(
            f"{source} has {checkpoint.other_head}, which tfbert cannot run, and no trained head "
            f"that it can. {other_fix}"
        )
    if checkpoint.head_kind == Seq2Seq.head:
        return ModelSpec(checkpoint, Seq2Seq(()))
    head = checkpoint.labels(checkpoint.head_kind or "text")
    fix = f"Fine-tune it first: {command}"
    if head is None:
        raise TfbertError(f"{source} has no trained head for texts or words. {fix}")
    kind = stored_task_type(checkpoint.config, len(head))
    if kind is Regression and len(head) > 1:
        raise TfbertError(
            f"{source} has a regression head for {len(head)} numbers, and tfbert predicts one. "
            f"{other_fix}"
        )
    task = kind(head, checkpoint.usage.numbered_labels, checkpoint.thresholds(len(head)))
    spec = ModelSpec(checkpoint, task, head_setting="by_name")
    if missing := spec.new_names():
        raise TfbertError(f"the head of {checkpoint.source} lacks {listing(missing)}. {fix}")
    return spec


def stored_task_type(config: Mapping[str, Any], outputs: int) -> type[Task]:
    """Return the task of an encoder's trained head, as transformers reads it from config.json."""
    if "Token" in str(config.get("architectures")):
        return Tagging
    if config.get("problem_type") == Multilabel.problem_type:
        return Multilabel
    if outputs == 1 or config.get("problem_type") == Regression.problem_type:
        return Regression
    return Classification


def _kept_row(stored: np.ndarray, output: Output) -> np.ndarray:
    """Return one output's starting weights, or its bias, from those of all stored outputs."""
    row = np.zeros_like(stored[0]) if output.plus is None else stored[output.plus]
    return row if output.minus is None else row - stored[output.minus]


def _modules(names: list[str]) -> str:
    """Tensor names, cut to their layers, or shorter if those are many."""
    cut = [name.removesuffix(".weight").removesuffix(".bias") for name in names]
    if len(set(cut)) > 3:
        cut = [".".join(name.split(".")[:2]) for name in cut]
    return listing(dict.fromkeys(cut), most=4)
