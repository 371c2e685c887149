"""A model's starting tensors: the checkpoint's, with as much of its head as the task keeps."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tfbert._base.console import say, say_routinely, warn
from tfbert._base.errors import TfbertError, listing
from tfbert._base.options import option
from tfbert._checkpoints.checkpoint import Checkpoint
from tfbert._contracts.head_match import HeadMatch, KeptOutput, StoredHead, new_head
from tfbert._contracts.task import Task
from tfbert._families.architecture import Architecture
from tfbert._families.heads import (
    MASKED_LM,
    QUESTION_ANSWERING,
    SEQUENCE_CLASSIFICATION,
)
from tfbert._families.weights import Arrays, WeightRow

# BERT's pooler and ModernBERT's dense layer are not among these, since pre-training made them.
_CLASSIFIER_LAYERS = ("classifier.", "pre_classifier.", "classification_head.")
WITHOUT_LABELS = (QUESTION_ANSWERING, MASKED_LM)
_HEAD_STREAM = 0x4EAD  # keeps a new head's random numbers apart from others of the same seed


@dataclass(frozen=True)
class ModelSpec:
    checkpoint: Checkpoint
    task: Task
    new_bias: np.ndarray | None = None  # for new outputs, in place of zeros
    head_setting: str = "auto"  # RunConfig's `head`
    temperature: float = 1.0  # which divides the logits

    @property
    def architecture(self) -> Architecture:
        return self.checkpoint.architecture

    @cached_property
    def head_rows(self) -> list[WeightRow]:
        """The rows of the weight table that fine-tuning adds."""
        family = self.checkpoint.family
        return family.head_rows(self.architecture, self.task.head, len(self.task.labels))

    @cached_property
    def rows(self) -> list[WeightRow]:
        return self.checkpoint.family.body_rows(self.architecture) + self.head_rows

    @cached_property
    def carried(self) -> Arrays:
        """A pre-trained pooler that this head does not use, and that later ones will want."""
        if not self.task.keeps_pooler:
            return {}
        prefix = f"{self.checkpoint.family.tensor_prefix}pooler."
        stored = self.checkpoint.stored
        return {name: stored[name].read() for name in stored if name.startswith(prefix)}

    @property
    def stored_labels(self) -> tuple[str, ...]:
        """The labels of the checkpoint's own head, if that is of the task's class."""
        return self.checkpoint.labels(self.task.head) or ()

    @property
    def cls_only(self) -> bool:
        return self.architecture.reads_first_tokens(self.task.head)

    @property
    def takes_float16(self) -> bool:
        return self.checkpoint.family.supports_float16

    @property
    def sizes(self) -> dict[str, int]:
        """How many numbers each of our arrays holds."""
        return {row.ours: math.prod(row.shape) * len(row.theirs) for row in self.rows}

    @property
    def bytes(self) -> int:
        return 4 * sum(self.sizes.values())

    @cached_property
    def match(self) -> HeadMatch:
        if self.head_setting == "new" or not self.stored_labels:
            return new_head(self.task.labels, "")
        stored = StoredHead(self.stored_labels, self.checkpoint.config.get("problem_type"))
        if self.head_setting == "by_name":
            return self.task.match_head_by_name(stored)
        return self.task.match_head(stored)

    @property
    def kept(self) -> list[int | None]:
        """For each label, the output of the checkpoint's head that it keeps."""
        return [output.plus if output else None for output in self.match.outputs]

    def tensors(self, seed: int, only_head: bool = False) -> Arrays:
        """Return every tensor of transformers' model. New ones start as transformers' do.

        With `only_head`, those that are simply the checkpoint's are left out.
        """
        rng = np.random.default_rng([seed, _HEAD_STREAM])
        tensors = {}
        for row in self.rows:
            for name in row.theirs:
                if self._is_new(row, name):
                    tensors[name] = self._initial(row, rng)
                elif self._has_row_per_label(row):
                    tensors[name] = self._with_kept_outputs(name, self._initial(row, rng))
                    tensors[name] /= np.float32(self.temperature)
                elif not only_head:
                    tensors[name] = self.checkpoint.stored[name].read()
        return tensors

    @property
    def is_trained_for_task(self) -> bool:
        """Whether the checkpoint can do the task as it is."""
        if self.task.gives_vectors:
            return self.checkpoint.is_embedder
        keeps_all = all(self.match.outputs) and not self.new_names()
        return keeps_all and self.task.head in (
            self.checkpoint.trained_head,
            self.checkpoint.family.pretrained_head,
        )

    def new_names(self) -> list[str]:
        return [name for row in self.rows for name in row.theirs if self._is_new(row, name)]

    def account(self) -> dict[str, list[str]]:
        """Return the names of the tensors that are used, new and ignored."""
        new = self.new_names()
        stored = self.checkpoint.stored
        used = [name for row in self.rows for name in row.theirs if name not in new]
        ignored = sorted(stored[name].name for name in stored.keys() - set(used))
        return {"used": used, "new": new, "ignored": ignored}

    def describe(self) -> None:
        parts = []
        for kind, names in self.account().items():
            examples = f" ({_modules(names)})" if names and kind != "used" else ""
            parts.append(f"{len(names)} {kind}{examples}")
        say_routinely("Tensors", ", ".join(parts))
        for assumption in self.checkpoint.assumed:
            if self.task.head != SEQUENCE_CLASSIFICATION and "pooler" in assumption:
                continue
            say("Assumed", assumption)

    def describe_head(self) -> None:
        """Tell the user what training keeps and drops of the checkpoint's head."""
        checkpoint = self.checkpoint
        match = self.match
        if self.architecture.embedder:
            labels = ", then a logit for each label" if self.task.labels.names else ""
            say("Head", f"{self.architecture.embedder}{labels}")
            if self.stored_labels:
                say("Head", match.note or self._kept_and_dropped())
        elif self.task.head in WITHOUT_LABELS and not self.new_names():
            say("Head", "the checkpoint's own")
        elif self.task.head == MASKED_LM:
            warn(
                f"{checkpoint.source} has no head that fills masks, so a new one starts, and "
                "disturbs the encoder until it has learned. Prefer a checkpoint that has one."
            )
        elif checkpoint.other_head:
            say("Head", f"new; the checkpoint has {checkpoint.other_head}, which is dropped")
        elif not checkpoint.trained_head:
            return
        elif self.head_setting == "new":
            say("Head", f"new, as {option('head')} asks; the trained one is dropped")
        elif checkpoint.trained_head != self.task.head:
            say("Head", f"new; the trained one {checkpoint.trained_head.purpose}, and is dropped")
        elif match.keeps_nothing:
            stored = listing(self.stored_labels)
            warn(f"the trained head ({stored}) is dropped, and a new one starts. {match.note}")
        else:
            say("Head", match.note or self._kept_and_dropped())

    def _kept_and_dropped(self) -> str:
        pairs = list(zip(self.task.labels.names, self.kept, strict=True))
        groups = {
            "kept": [label for label, source in pairs if source is not None],
            "new": [label for label, source in pairs if source is None],
            "dropped": [name for i, name in enumerate(self.stored_labels) if i not in self.kept],
        }
        return "; ".join(f"{fate} for {listing(names)}" for fate, names in groups.items() if names)

    def _initial(self, row: WeightRow, rng: np.random.Generator) -> np.ndarray:
        """Every tensor draws its numbers, so that a seed gives the same head in every release."""
        mean = 1.0 if row.ours.endswith("gamma") else 0.0
        if not row.ours.endswith("kernel"):
            spread = 0.0
        elif self._has_row_per_label(row):
            spread = self.architecture.heads[self.task.head].logits_spread
        else:
            spread = self.architecture.initializer_range
        tensor = rng.normal(mean, spread, row.shape).astype(np.float32)
        if row.ours == "head.logits.bias" and self.new_bias is not None:
            tensor[:] = self.new_bias
        return tensor

    def _with_kept_outputs(self, name: str, initial: np.ndarray) -> np.ndarray:
        stored = self.checkpoint.stored[name].read()
        for place, output in enumerate(self.match.outputs):
            if output:
                initial[place] = _kept_row(stored, output)
        return initial

    def _has_row_per_label(self, row: WeightRow) -> bool:
        return row.ours.startswith("head.logits") and row in self.head_rows

    def _is_new(self, row: WeightRow, name: str) -> bool:
        stored = self.checkpoint.stored.get(name)
        shape = row.shape
        if self._has_row_per_label(row):
            if self.match.keeps_nothing:
                return True
            shape = (len(self.stored_labels), *shape[1:])
        elif self.head_setting == "new" and name.startswith(_CLASSIFIER_LAYERS):
            return True
        if stored and stored.shape != shape:
            raise TfbertError(
                f"{name} in {self.checkpoint.source} is {list(stored.shape)}, where its config "
                f"needs {list(shape)}. Give the weights their own config.json."
            )
        return stored is None


def _kept_row(stored: np.ndarray, output: KeptOutput) -> np.ndarray:
    """Return one output's starting weights, or its bias, from those of all stored outputs."""
    row = np.zeros_like(stored[0]) if output.plus is None else stored[output.plus]
    return row if output.minus is None else row - stored[output.minus]


def _modules(names: list[str]) -> str:
    """Return tensor names, cut to their layers, or shorter if those are many."""
    cut = [name.removesuffix(".weight").removesuffix(".bias") for name in names]
    if len(set(cut)) > 3:
        cut = [".".join(name.split(".")[:2]) for name in cut]
    return listing(dict.fromkeys(cut), most=4)
