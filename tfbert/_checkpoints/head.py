"""A model's starting tensors: the checkpoint's, its head matched by label name."""

import math
from dataclasses import dataclass

import numpy as np

from tfbert._checkpoints.checkpoint import Checkpoint
from tfbert._checkpoints.family import Arrays, Row
from tfbert._console import say, warn
from tfbert._errors import TfbertError, listing
from tfbert._tasks import Classification, Multilabel, Regression, Seq2Seq, Tagging, Task
from tfbert._tasks.labels import by_name


@dataclass(frozen=True)
class Start:
    checkpoint: Checkpoint
    task: Task
    new_bias: np.ndarray | None = None  # for new outputs, in place of zeros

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

    @property
    def kept(self) -> list[int | None]:
        """For each label, the output of the checkpoint's head that it keeps."""
        if isinstance(self.task, Regression):
            return [0 if len(self.head) == 1 else None]
        return by_name(self.head, self.task.labels)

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
                    for output, source in enumerate(self.kept):
                        if source is not None:
                            tensors[name][output] = old[source]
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
        head, labels = self.head, self.task.labels
        new = [label for label, source in zip(labels, self.kept, strict=True) if source is None]
        if head and len(new) == len(labels):
            hint = ""
            if len(head) == len(labels) and all(label.isdecimal() for label in labels):
                hint = " To keep it, name your labels 0, 1 ... with --label-names."
            warn(f"the trained head ({listing(head)}) fits none of the labels, so it is new.{hint}")
        elif head and (new or len(head) > len(labels)):
            dropped = [name for i, name in enumerate(head) if i not in self.kept]
            say(
                "Head",
                f"new for {listing(new) or 'none'}; dropped for {listing(dropped) or 'none'}",
            )

    def _is_labelled(self, row: Row) -> bool:
        return row.ours.startswith("head.logits") and bool(self.task.labels)

    def _is_new(self, row: Row, name: str) -> bool:
        stored, shape = self.checkpoint.stored.get(name), row.shape
        if self._is_labelled(row):
            if set(self.kept) == {None}:
                return True
            shape = (len(self.head), *shape[1:])
        if stored and stored.shape != shape:
            raise TfbertError(
                f"{name} in {self.checkpoint.source} is {list(stored.shape)}, where its config "
                f"needs {list(shape)}. Give the weights their own config.json."
            )
        return stored is None


def trained(checkpoint: Checkpoint) -> Start:
    """The checkpoint as the model that it already is."""
    if checkpoint.head_kind == Seq2Seq.head:
        return Start(checkpoint, Seq2Seq(()))
    head = checkpoint.labels(checkpoint.head_kind or "text")
    kind = checkpoint.config.get("problem_type")
    fix = f"Fine-tune it first: tfbert train --model {checkpoint.source} --train FILE."
    if head is None:
        raise TfbertError(f"{checkpoint.source} has no trained head for texts or words. {fix}")
    task: type[Task] = Regression if len(head) == 1 else Classification
    if checkpoint.head_kind == Tagging.head:
        task = Tagging
    elif kind == Multilabel.problem_type:
        task = Multilabel
    elif kind == Regression.problem_type and len(head) > 1:
        raise TfbertError(
            f"{checkpoint.source} predicts {len(head)} numbers, and tfbert one. {fix}"
        )
    cuts = checkpoint.usage.thresholds
    if cuts and not (
        isinstance(cuts, list)
        and len(cuts) == len(head)
        and all(type(cut) is float and 0 < cut < 1 for cut in cuts)
    ):
        raise TfbertError(
            f"the thresholds in the config.json of {checkpoint.source} are wrong. Give one number "
            f"between 0 and 1 for each of its {len(head)} labels, or none."
        )
    start = Start(checkpoint, task(head, checkpoint.usage.numbered_labels, tuple(cuts or ())))
    if missing := start.new_names():
        raise TfbertError(f"the head of {checkpoint.source} lacks {listing(missing)}. {fix}")
    return start


def _modules(names: list[str]) -> str:
    """Tensor names, cut to their layers, or shorter if those are many."""
    cut = [name.removesuffix(".weight").removesuffix(".bias") for name in names]
    if len(set(cut)) > 3:
        cut = [".".join(name.split(".")[:2]) for name in cut]
    return listing(dict.fromkeys(cut), most=4)
