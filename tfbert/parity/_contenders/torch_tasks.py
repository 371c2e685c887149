"""Each kind of head as transformers' own examples set it up: its model, inputs and results."""

from typing import Any

import numpy as np
import torch
import transformers
from tokenizers.pre_tokenizers import ByteLevel

from tfbert.parity._spec import Spec

Feature = dict[str, Any]
Inputs = dict[str, torch.Tensor]
Columns = list[list[Any]]

_CHUNK = 10_000
_IGNORED = -100


class Texts:
    """Logits for whole texts."""

    model_class = "AutoModelForSequenceClassification"

    def __init__(self, spec: Spec, device: torch.device, padding: dict[str, Any]) -> None:
        self._spec, self._config, self._device, self._padding = spec, spec.config, device, padding
        self._cut = {"truncation": True, "max_length": spec.config["max_length"]}
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(
            spec.checkpoint, padding_side="right", trust_remote_code=False
        )
        self.batch_size = spec.config["batch_size"]  # in prediction

    def encode(self, columns: Columns, targets: list[Any] | None = None) -> list[Feature]:
        features = []
        for start in range(0, len(columns[0]), _CHUNK):
            features += self._features([column[start : start + _CHUNK] for column in columns])
        for feature, target in zip(features, targets or (), strict=False):
            feature["labels"] = self._labels(feature, target)
        return features

    def ids(self, feature: Feature) -> list[int]:
        return feature["input_ids"]

    def collate(self, features: list[Feature]) -> Inputs:
        names = features[0].keys() & set(self._tokenizer.model_input_names)
        inputs = dict(self._padded([{name: f[name] for name in names} for f in features]))
        if "labels" in features[0]:
            inputs["labels"] = self._stacked([f["labels"] for f in features], inputs)
        return {name: value.to(self._device) for name, value in inputs.items()}

    def forward(self, model: Any, inputs: Inputs, **options: Any) -> Any:
        return model(**inputs, **options)

    def traced(self, outputs: Any, inputs: Inputs) -> tuple[list[torch.Tensor], torch.Tensor]:
        """The hidden states and logits that count."""
        states = [state[inputs["attention_mask"].bool()] for state in outputs.hidden_states]
        if self._spec.cls_only:
            states[-1] = outputs.hidden_states[-1][:, 0]
        return states, outputs.logits

    def results(self, model: Any, features: list[Feature], inputs: Inputs) -> list[Any]:
        return self.forward(model, inputs).logits.float().tolist()

    def _features(self, columns: Columns) -> list[Feature]:
        if self._config["long_texts"] != "head_tail":
            return _by_row(self._tokenizer(*columns, **self._cut))
        limit = self._config["max_length"]
        head = 1 + (limit - 2) // 4
        return [
            {k: v if len(v) <= limit else v[:head] + v[head - limit :] for k, v in row.items()}
            for row in _by_row(self._tokenizer(*columns, verbose=False))
        ]

    def _labels(self, feature: Feature, target: Any) -> Any:
        return target

    def _padded(self, features: list[Feature]) -> Any:
        return transformers.DataCollatorWithPadding(self._tokenizer, **self._padding)(features)

    def _stacked(self, labels: list[Any], inputs: Inputs) -> torch.Tensor:
        array = np.array(labels)
        return torch.from_numpy(array.astype(np.int64 if array.ndim == 1 else np.float32))


class Windows(Texts):
    """The tokenizer's overflowing windows, and the mean of their logits."""

    def ids(self, feature: Feature) -> list[int]:
        return [token for window in feature["windows"] for token in window["input_ids"]]

    def collate(self, features: list[Feature]) -> Inputs:
        inputs = super().collate([window for feature in features for window in feature["windows"]])
        inputs["counts"] = torch.tensor([len(feature["windows"]) for feature in features])
        if "labels" in features[0]:
            labels = self._stacked([feature["labels"] for feature in features], inputs)
            inputs["labels"] = labels.to(self._device)
        return inputs

    def forward(self, model: Any, inputs: Inputs, **options: Any) -> Any:
        own = {name: value for name, value in inputs.items() if name not in ("counts", "labels")}
        outputs = model(**own, **options)
        texts = outputs.logits.float().split(inputs["counts"].tolist())
        outputs.logits = torch.stack([windows.mean(0) for windows in texts])
        if "labels" in inputs:
            loss = {
                "regression": torch.nn.functional.mse_loss,
                "multi_label_classification": torch.nn.functional.binary_cross_entropy_with_logits,
            }.get(self._spec.problem_type, torch.nn.functional.cross_entropy)
            outputs.loss = loss(outputs.logits, inputs["labels"])
        return outputs

    def _features(self, columns: Columns) -> list[Feature]:
        stride = self._config["overlap"]
        features: list[Feature] = [{"windows": []} for _ in columns[0]]
        found = self._tokenizer(
            *columns, **self._cut, stride=stride, return_overflowing_tokens=True
        )
        for window in _by_row(found):
            features[window["overflow_to_sample_mapping"]]["windows"].append(window)
        return features


class Words(Texts):
    model_class = "AutoModelForTokenClassification"

    def traced(self, outputs: Any, inputs: Inputs) -> tuple[list[torch.Tensor], torch.Tensor]:
        return super().traced(outputs, inputs)[0], outputs.logits[inputs["attention_mask"].bool()]

    def results(self, model: Any, features: list[Feature], inputs: Inputs) -> list[Any]:
        logits = model(**inputs).logits.float()
        return [row[f["firsts"]].tolist() for row, f in zip(logits, features, strict=True)]

    def _features(self, columns: Columns) -> list[Feature]:
        tokenizer, texts = self._tokenizer, columns[0]
        if isinstance(tokenizer.backend_tokenizer.pre_tokenizer, ByteLevel):  # add_prefix_space
            texts = [[f" {word.removeprefix(' ')}" for word in words] for words in texts]
        found = tokenizer(texts, is_split_into_words=True, **self._cut)
        lacking = [set(range(len(words))) - set(found.word_ids(i)) for i, words in enumerate(texts)]
        if any(lacking):  # a word of which the tokenizer keeps nothing would lose its tag
            texts = [
                [tokenizer.unk_token if i in gaps else word for i, word in enumerate(words)]
                for words, gaps in zip(texts, lacking, strict=True)
            ]
            found = tokenizer(texts, is_split_into_words=True, **self._cut)
        return [
            feature | {"firsts": list(map(found.word_ids(i).index, range(len(texts[i]))))}
            for i, feature in enumerate(_by_row(found))
        ]

    def _labels(self, feature: Feature, target: Any) -> Any:
        tags = dict(zip(feature["firsts"], target, strict=True))
        return [tags.get(place, _IGNORED) for place in range(len(feature["input_ids"]))]

    def _stacked(self, labels: list[Any], inputs: Inputs) -> torch.Tensor:
        return _filled(labels, inputs["input_ids"].shape[1])


class Targets(Texts):
    model_class = "AutoModelForSeq2SeqLM"

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.batch_size = max(self.batch_size, 32)  # generation has room for more than training

    def forward(self, model: Any, inputs: Inputs, **options: Any) -> Any:
        return model(**inputs, use_cache=False, **options)

    def traced(self, outputs: Any, inputs: Inputs) -> tuple[list[torch.Tensor], torch.Tensor]:
        sources, targets = inputs["attention_mask"].bool(), inputs["labels"] != _IGNORED
        states = [state[sources] for state in outputs.encoder_hidden_states]
        return states + [s[targets] for s in outputs.decoder_hidden_states], outputs.logits[targets]

    def results(self, model: Any, features: list[Feature], inputs: Inputs) -> list[Any]:
        config = transformers.GenerationConfig(
            max_new_tokens=self._config["max_target_length"],
            num_beams=self._config["beams"],
            decoder_start_token_id=getattr(model.config, "decoder_start_token_id", 0),
            eos_token_id=model.config.eos_token_id,
            pad_token_id=model.config.pad_token_id,
        )
        ids = model.generate(**inputs, generation_config=config)
        return self._tokenizer.batch_decode(ids, skip_special_tokens=True)

    def _features(self, columns: Columns) -> list[Feature]:
        return super()._features([[(self._config["prefix"] or "") + text for text in columns[0]]])

    def _labels(self, feature: Feature, target: Any) -> Any:
        limit = self._config["max_target_length"]
        return self._tokenizer(text_target=target, truncation=True, max_length=limit)["input_ids"]

    def _stacked(self, labels: list[Any], inputs: Inputs) -> torch.Tensor:
        is_fixed = self._padding["padding"] == "max_length"
        return _filled(
            labels, self._config["max_target_length"] if is_fixed else max(map(len, labels))
        )


def kind_for(spec: Spec) -> type[Texts]:
    plain = Windows if spec.config["long_texts"] == "windows" else Texts
    return {"token": Words, "target": Targets}.get(spec.head, plain)


def _by_row(fields: Any) -> list[Feature]:
    return [dict(zip(fields, row, strict=True)) for row in zip(*fields.values(), strict=True)]


def _filled(labels: list[list[int]], width: int) -> torch.Tensor:
    return torch.tensor([row + [_IGNORED] * (width - len(row)) for row in labels])
