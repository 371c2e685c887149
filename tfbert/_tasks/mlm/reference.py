"""transformers' masked LM, which computes logits at every token, on tfbert's own masks."""

from typing import Any

import torch

from tfbert._contracts.reference import (
    IGNORED,
    Feature,
    Inputs,
    Reference,
    TextColumns,
    by_example,
    padded_labels,
)

_BEST = 5


class MaskedReference(Reference):
    model_class = "AutoModelForMaskedLM"

    def tokenize(self, columns: TextColumns) -> list[Feature]:
        return by_example(self.tokenizer(*columns, **self.truncation))

    def collate(self, features: list[Feature]) -> Inputs:
        if "labels" in features[0]:
            features = [each | {"input_ids": each["labels"]["ids"]} for each in features]
        return super().collate(features)

    def stack_labels(self, labels: list[Any], inputs: Inputs) -> torch.Tensor:
        return padded_labels([each["labels"] for each in labels], inputs["input_ids"].shape[1])

    def traced(self, outputs: Any, inputs: Inputs) -> tuple[list[torch.Tensor], torch.Tensor]:
        is_real = inputs["attention_mask"].bool()
        states = [state[is_real] for state in outputs.hidden_states]
        is_masked = inputs["labels"] != IGNORED
        states[-1] = outputs.hidden_states[-1][is_masked]  # tfbert computes no others
        return states, outputs.logits[is_masked]

    def results(self, model: Any, features: list[Feature], inputs: Inputs) -> list[Any]:
        is_mask = inputs["input_ids"] == self.tokenizer.mask_token_id
        rows = zip(model(**inputs).logits, is_mask, strict=True)
        return [logits[own].float().softmax(-1).topk(_BEST).values.tolist() for logits, own in rows]
