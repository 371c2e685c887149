"""Logits for whole texts, in PyTorch."""

from collections.abc import Callable
from typing import Any

import torch

from tfbert._contracts.reference import Feature, Inputs, Reference, Setup, TextColumns, by_example


class ClassifierReference(Reference):
    model_class = "AutoModelForSequenceClassification"
    label_type = torch.int64
    # The model has its own loss. This one is for the mean logits of a text's windows.
    loss: Callable[..., torch.Tensor] = staticmethod(torch.nn.functional.cross_entropy)

    @classmethod
    def create(cls, setup: Setup) -> Reference:
        if setup.settings["long_texts"] == "windows":
            return _InWindows(setup, cls)
        return cls(setup)

    def encode(self, columns: TextColumns, targets: list[Any] | None = None) -> list[Feature]:
        prefix = self.settings["prefix"]
        first = [prefix + text for text in columns[0]] if prefix else columns[0]
        return super().encode([first, *columns[1:]], targets)

    def tokenize(self, columns: TextColumns) -> list[Feature]:
        if self.settings["long_texts"] == "head_tail":
            whole = by_example(self.tokenizer(*columns, verbose=False))
            return [self._head_and_tail(feature) for feature in whole]
        return by_example(self.tokenizer(*columns, **self.truncation))

    def stack_labels(self, labels: list[Any], inputs: Inputs) -> torch.Tensor:
        are_rows = isinstance(labels[0], list)
        return torch.tensor(labels, dtype=torch.float32 if are_rows else self.label_type)

    def forward(self, model: Any, inputs: Inputs, **options: Any) -> Any:
        labels = inputs.get("labels")
        if labels is None or labels.dtype == self.label_type:
            return model(**inputs, **options)
        # The model's own loss takes no probabilities.
        outputs = model(**{name: inputs[name] for name in inputs.keys() - {"labels"}}, **options)
        outputs.loss = self.loss(outputs.logits.float(), labels)
        return outputs

    def traced(self, outputs: Any, inputs: Inputs) -> tuple[list[torch.Tensor], torch.Tensor]:
        if "decoder_hidden_states" in outputs:
            by_layer = (*outputs.encoder_hidden_states, *outputs.decoder_hidden_states)
        else:
            by_layer = outputs.hidden_states
        states = [state[inputs["attention_mask"].bool()] for state in by_layer]
        if self.setup.cls_only:
            states[-1] = outputs.hidden_states[-1][:, 0]
        return states, outputs.logits

    def results(self, model: Any, features: list[Feature], inputs: Inputs) -> list[Any]:
        return self.forward(model, inputs).logits.float().tolist()

    def finish(self, results: list[Any]) -> None:
        torch.tensor(results).softmax(-1).tolist()

    def _head_and_tail(self, feature: Feature) -> Feature:
        limit = self.settings["max_length"]
        if len(feature["input_ids"]) <= limit:
            return feature
        head = 1 + (limit - 2) // 4
        return {name: values[:head] + values[head - limit :] for name, values in feature.items()}


class _InWindows(ClassifierReference):
    """The tokenizer's overflowing windows, and the mean of their logits."""

    def __init__(self, setup: Setup, task: type[ClassifierReference]) -> None:
        super().__init__(setup)
        self.label_type = task.label_type
        self.loss = task.loss

    def tokenize(self, columns: TextColumns) -> list[Feature]:
        features: list[Feature] = [{"windows": []} for _ in columns[0]]
        windows = self.tokenizer(
            *columns,
            **self.truncation,
            stride=self.settings["overlap"],
            return_overflowing_tokens=True,
        )
        for window in by_example(windows):
            features[window["overflow_to_sample_mapping"]]["windows"].append(window)
        return features

    def ids(self, feature: Feature) -> list[int]:
        return [token for window in feature["windows"] for token in window["input_ids"]]

    def collate(self, features: list[Feature]) -> Inputs:
        inputs = super().collate([window for feature in features for window in feature["windows"]])
        inputs["counts"] = torch.tensor([len(feature["windows"]) for feature in features])
        if "labels" in features[0]:
            labels = self.stack_labels([feature["labels"] for feature in features], inputs)
            inputs["labels"] = labels.to(self.setup.device)
        return inputs

    def forward(self, model: Any, inputs: Inputs, **options: Any) -> Any:
        own = {name: value for name, value in inputs.items() if name not in ("counts", "labels")}
        outputs = model(**own, **options)
        by_text = outputs.logits.float().split(inputs["counts"].tolist())
        outputs.logits = torch.stack([windows.mean(0) for windows in by_text])
        if "labels" in inputs:
            outputs.loss = self.loss(outputs.logits, inputs["labels"])
        return outputs
