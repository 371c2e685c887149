"""Overflowing windows, and their start and end positions, as in transformers' examples."""

from typing import Any

import torch

from tfbert._contracts.reference import Feature, Inputs, Reference, TextColumns, by_example


class AnswerReference(Reference):
    model_class = "AutoModelForQuestionAnswering"
    labels_are_ids = True

    def tokenize(self, columns: TextColumns) -> list[Feature]:
        found = self.tokenizer(
            *columns,
            truncation="only_second",
            max_length=self.settings["max_length"],
            stride=self.settings["overlap"],
            return_overflowing_tokens=True,
            return_offsets_mapping=True,
        )
        features: list[Feature] = [{"windows": [], "context": context} for context in columns[1]]
        for number, window in enumerate(by_example(found)):
            window["inside"] = [i for i, text in enumerate(found.sequence_ids(number)) if text == 1]
            features[window["overflow_to_sample_mapping"]]["windows"].append(window)
        for feature in features:
            for name in found.keys() & {"input_ids", "token_type_ids"}:
                feature[name] = [value for window in feature["windows"] for value in window[name]]
        return features

    def labels(self, feature: Feature, target: Any) -> Any:
        """Return a number for each token: 1 at the start, plus 2 at the end."""
        answer_positions = []
        for window in feature["windows"]:
            window["positions"] = _positions(window, target["span"])
            own = [0] * len(window["input_ids"])
            for position, bit in zip(window["positions"], (1, 2), strict=True):
                own[position] += bit
            answer_positions += own
        return answer_positions

    def stack_labels(self, labels: list[Any], inputs: Inputs) -> torch.Tensor:
        return torch.tensor(labels, device=self.setup.device)

    def collate(self, features: list[Feature]) -> Inputs:
        windows = [window for feature in features for window in feature["windows"]]
        inputs = super().collate(windows)
        if "labels" in features[0]:
            inputs["labels"] = self.stack_labels([each["positions"] for each in windows], inputs)
        return inputs

    def forward(self, model: Any, inputs: Inputs, **options: Any) -> Any:
        """The model's own loss counts padding among the positions, so it depends on the batch."""
        outputs = model(**{name: inputs[name] for name in inputs.keys() - {"labels"}}, **options)
        outputs.logits = torch.stack([outputs.start_logits, outputs.end_logits], dim=2).float()
        if "labels" in inputs:
            is_padding = inputs["attention_mask"][..., None] == 0
            logits = outputs.logits.masked_fill(is_padding, -torch.inf)
            outputs.loss = torch.nn.functional.cross_entropy(logits, inputs["labels"])
        return outputs

    def inert_parameters(self, model: Any) -> tuple[str, ...]:
        """These add the same to every token's logit, which a softmax over the tokens ignores."""
        last = f"layer.{model.config.num_hidden_layers - 1}"
        norms = (f"{last}.output.LayerNorm", f"{last}.output_layer_norm", "head.norm")
        return tuple(f"{layer}.bias" for layer in ("qa_outputs", "classifier", *norms))

    def traced(self, outputs: Any, inputs: Inputs) -> tuple[list[torch.Tensor], torch.Tensor]:
        is_real = inputs["attention_mask"].bool()
        return [state[is_real] for state in outputs.hidden_states], outputs.logits[is_real]

    def results(self, model: Any, features: list[Feature], inputs: Inputs) -> list[Any]:
        logits = iter(self.forward(model, inputs).logits.cpu())
        return [self._answer(each, [next(logits) for _ in each["windows"]]) for each in features]

    def _answer(self, feature: Feature, logits: list[torch.Tensor]) -> list[float]:
        spans = []
        empty = []
        for window, own in zip(feature["windows"], logits, strict=True):
            inside = window["inside"]
            log_total = own[[0, *inside]].logsumexp(0).sum()
            empty.append((own[0].sum(), 0, 0, (own[0].sum() - log_total).exp().item()))
            sums = own[inside, 0, None] + own[inside, 1]
            fits = torch.ones_like(sums).triu().tril(self.settings["max_answer_length"] - 1).bool()
            first, last = divmod(int(sums.masked_fill(~fits, -torch.inf).argmax()), len(inside))
            start, end_of_first = window["offset_mapping"][inside[first]]
            if feature["context"][start:end_of_first][:1].isspace():
                start += 1
            end = max(start, window["offset_mapping"][inside[last]][1])
            spans.append(
                (sums[first, last], start, end, (sums[first, last] - log_total).exp().item())
            )
        best = max(spans, key=lambda span: span[0])
        if self.settings["allow_no_answer"]:
            best = max(best, min(empty), key=lambda span: span[0])
        return list(best[1:])


def _positions(window: Feature, span: list[int] | None) -> tuple[int, int]:
    offsets = window["offset_mapping"]
    inside = window["inside"]
    if not span or offsets[inside[0]][0] > span[0] or offsets[inside[-1]][1] < span[1]:
        return 0, 0
    start = max(token for token in inside if offsets[token][0] <= span[0])
    return start, min(token for token in inside if offsets[token][1] >= span[1])
