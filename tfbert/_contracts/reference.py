"""A task as transformers' own examples set it up, for parity: its model, inputs and results.

Only PyTorch's child process loads this and each task's `reference.py`. They use nothing of
tfbert's own tokenizing, batching or models, so that both sides cannot share a mistake.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
import transformers

Feature = dict[str, Any]  # one tokenized example
Inputs = dict[str, torch.Tensor]
TextColumns = list[list[Any]]  # of texts or lists of words: one, or two for pairs

IGNORED = -100  # a label that transformers' losses skip
_TEXTS_AT_ONCE = 10_000


@dataclass(frozen=True)
class Setup:
    checkpoint: str
    settings: dict[str, Any]  # a RunConfig's
    device: torch.device
    padding: dict[str, Any]  # DataCollatorWithPadding's arguments
    cls_only: bool  # whether tfbert's last hidden state is only each text's first token


class Reference(ABC):
    model_class: ClassVar[str]  # in transformers
    labels_are_ids: ClassVar[bool] = False  # if so, they are compared like the token ids

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.settings = setup.settings
        self.truncation = {"truncation": True, "max_length": setup.settings["max_length"]}
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(
            setup.checkpoint, padding_side="right", trust_remote_code=False
        )
        self.batch_size = setup.settings["batch_size"]  # in prediction

    @classmethod
    def create(cls, setup: Setup) -> "Reference":
        return cls(setup)

    @classmethod
    def load_model(cls, checkpoint: str, config: Any, settings: dict[str, Any]) -> Any:
        """`config` is transformers', and `settings` are a RunConfig's."""
        return getattr(transformers, cls.model_class).from_pretrained(
            checkpoint,
            config=config,
            dtype=torch.float32,
            ignore_mismatched_sizes=True,
            weights_only=True,
            trust_remote_code=False,
        )

    @abstractmethod
    def tokenize(self, columns: TextColumns) -> list[Feature]: ...

    @abstractmethod
    def stack_labels(self, labels: list[Any], inputs: Inputs) -> torch.Tensor:
        """Return a batch's labels as one tensor."""

    @abstractmethod
    def traced(self, outputs: Any, inputs: Inputs) -> tuple[list[torch.Tensor], torch.Tensor]:
        """Return the hidden states and the logits, without their padding."""

    @abstractmethod
    def results(self, model: Any, features: list[Feature], inputs: Inputs) -> list[Any]:
        """Return each example's output, as plain values."""

    def labels(self, feature: Feature, target: Any) -> Any:
        return target

    def inert_parameters(self, model: Any) -> tuple[str, ...]:
        """Return how the names end of those whose true gradient is zero, and so only rounding."""
        return ()

    def finish(self, results: list[Any]) -> None:  # noqa: B027
        """Do any work that `tfbert predict` does after the model, so that both are timed alike."""

    def ids(self, feature: Feature) -> list[int]:
        return feature["input_ids"]

    def input_tokens(self, inputs: Inputs) -> int:
        """Count a batch's tokens, with their padding."""
        return inputs["input_ids"].numel()

    def computed_tokens(self, inputs: Inputs) -> int:
        """Count them as training does, with any targets."""
        return self.input_tokens(inputs)

    def forward(self, model: Any, inputs: Inputs, **options: Any) -> Any:
        return model(**inputs, **options)

    def encode(self, columns: TextColumns, targets: list[Any] | None = None) -> list[Feature]:
        features = []
        for start in range(0, len(columns[0]), _TEXTS_AT_ONCE):
            features += self.tokenize([texts[start : start + _TEXTS_AT_ONCE] for texts in columns])
        for feature, target in zip(features, targets or (), strict=False):
            feature["labels"] = self.labels(feature, target)
        return features

    def collate(self, features: list[Feature]) -> Inputs:
        names = features[0].keys() & set(self.tokenizer.model_input_names)
        pad = transformers.DataCollatorWithPadding(self.tokenizer, **self.setup.padding)
        inputs = dict(pad([{name: feature[name] for name in names} for feature in features]))
        if "labels" in features[0]:
            labels = [feature["labels"] for feature in features]
            inputs["labels"] = self.stack_labels(labels, inputs)
        return {name: value.to(self.setup.device) for name, value in inputs.items()}


def by_example(fields: Any) -> list[Feature]:
    """Turn a tokenizer's dict of lists into a list of dicts."""
    return [dict(zip(fields, row, strict=True)) for row in zip(*fields.values(), strict=True)]


def padded_labels(labels: list[list[int]], width: int) -> torch.Tensor:
    return torch.tensor([row + [IGNORED] * (width - len(row)) for row in labels])
