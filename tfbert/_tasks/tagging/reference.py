"""A tag for each word's first token, in PyTorch."""

from typing import Any

import torch
from tokenizers.pre_tokenizers import ByteLevel

from tfbert._contracts.reference import (
    IGNORED,
    Feature,
    Inputs,
    Reference,
    TextColumns,
    by_example,
    padded_labels,
)


class TaggerReference(Reference):
    model_class = "AutoModelForTokenClassification"
    labels_are_ids = True

    def tokenize(self, columns: TextColumns) -> list[Feature]:
        (texts,) = columns
        if isinstance(self.tokenizer.backend_tokenizer.pre_tokenizer, ByteLevel):
            # As add_prefix_space does.
            texts = [[f" {word.removeprefix(' ')}" for word in words] for words in texts]
        found = self.tokenizer(texts, is_split_into_words=True, **self.truncation)
        readable = [self._with_unknowns(words, found.word_ids(i)) for i, words in enumerate(texts)]
        if readable != texts:
            found = self.tokenizer(readable, is_split_into_words=True, **self.truncation)
        features = by_example(found)
        for row, feature in enumerate(features):
            word_ids = found.word_ids(row)
            feature["firsts"] = [word_ids.index(word) for word in range(len(texts[row]))]
        return features

    def labels(self, feature: Feature, target: Any) -> Any:
        tags = dict(zip(feature["firsts"], target, strict=True))
        return [tags.get(place, IGNORED) for place in range(len(feature["input_ids"]))]

    def stack_labels(self, labels: list[Any], inputs: Inputs) -> torch.Tensor:
        return padded_labels(labels, inputs["input_ids"].shape[1])

    def traced(self, outputs: Any, inputs: Inputs) -> tuple[list[torch.Tensor], torch.Tensor]:
        is_real = inputs["attention_mask"].bool()
        return [state[is_real] for state in outputs.hidden_states], outputs.logits[is_real]

    def results(self, model: Any, features: list[Feature], inputs: Inputs) -> list[Any]:
        rows = zip(model(**inputs).logits.float(), features, strict=True)
        return [logits[feature["firsts"]].tolist() for logits, feature in rows]

    def _with_unknowns(self, words: list[str], word_ids: list[int | None]) -> list[str]:
        """A word of which the tokenizer keeps nothing would lose its tag."""
        kept = set(word_ids)
        return [word if i in kept else self.tokenizer.unk_token for i, word in enumerate(words)]
