"""sentence-transformers' own modules, with a batch for each column as its trainer has."""

from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from torch.nn import functional

from tfbert._contracts.reference import Feature, Inputs, Reference, Setup, TextColumns, by_example

_SCALE = 20.0


class SentenceModules(torch.nn.Module):
    """A SentenceTransformer whose tensors have the names that they have in a checkpoint."""

    def __init__(self, whole: SentenceTransformer, layers: list[Any]) -> None:
        super().__init__()
        encoder = whole[0].auto_model
        if getattr(encoder, "pooler", None):  # it would get no gradient
            encoder.pooler = None
        is_t5 = hasattr(encoder, "shared")
        children = encoder.named_children() if is_t5 else [(encoder.base_model_prefix, encoder)]
        for name, child in children:
            self.add_module(name, child)
        for number, layer in enumerate(layers, start=1):
            self.add_module(f"{number}_{type(layer).__name__}", layer)
        self._parts = (encoder, layers)  # a tuple, which PyTorch does not search for weights
        self._kept_width = whole.truncate_dim

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def forward(self, inputs: Inputs, prompt_length: int, **options: Any) -> Any:
        encoder, layers = self._parts
        outputs = encoder(**inputs, **options)
        features = {
            "token_embeddings": outputs.last_hidden_state,
            "attention_mask": inputs["attention_mask"],
            "prompt_length": prompt_length,
        }
        for layer in layers:
            features = layer(features)
        return features["sentence_embedding"][:, : self._kept_width], outputs.hidden_states


def load_embedder(checkpoint: str, pooling: str | None, **config: Any) -> SentenceTransformer:
    whole = SentenceTransformer(
        checkpoint, device="cpu", config_kwargs=config, model_kwargs={"dtype": torch.float32}
    )
    if pooling or not Path(checkpoint, "modules.json").is_file():
        width = whole[0].get_embedding_dimension()
        whole[1] = modules.Pooling(width, pooling or "mean", whole[1].include_prompt)
    stored = whole[0].auto_model.config
    if hasattr(stored, "tfbert") and stored.problem_type and isinstance(whole[-1], modules.Dense):
        del whole[len(whole) - 1]  # a few-shot run's labels
    return whole


class EmbedderReference(Reference):
    model_class = "AutoModel"

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        whole = load_embedder(setup.checkpoint, self.settings["pooling"])
        self.tokenizer = whole.tokenizer
        self.prompts = {name: prompt for name, prompt in whole.prompts.items() if prompt}
        self.default_prompt = self.prompts.get(whole.default_prompt_name or "")

    @classmethod
    def load_model(cls, checkpoint: str, config: Any, settings: dict[str, Any]) -> Any:
        rates = {name: rate for name, rate in config.to_dict().items() if "dropout" in name}
        whole = load_embedder(checkpoint, settings["pooling"], **rates)
        layers = cls.layers(whole, config.num_labels)
        for layer in layers:
            if isinstance(layer, modules.Dropout) and settings["dropout"] is not None:
                layer.dropout_layer.p = settings["dropout"]
        return SentenceModules(whole, layers)

    @classmethod
    def layers(cls, whole: SentenceTransformer, labels: int) -> list[Any]:
        return list(whole)[1:]

    def loss(self, vectors: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        """`vectors` is [examples, texts, width]."""
        raise NotImplementedError

    def prompt(self, column: int) -> str:
        return self.settings["prefix"] or ""

    def tokenize(self, columns: TextColumns) -> list[Feature]:
        by_column = [
            by_example(self.tokenizer([self.prompt(i) + text for text in texts], **self.truncation))
            for i, texts in enumerate(columns)
        ]
        return [{"texts": texts} for texts in zip(*by_column, strict=True)]

    def ids(self, feature: Feature) -> list[int]:
        return [token for text in feature["texts"] for token in text["input_ids"]]

    def collate(self, features: list[Feature]) -> Any:
        by_column = zip(*(feature["texts"] for feature in features), strict=True)
        inputs: dict[str, Any] = {"columns": [Reference.collate(self, list(c)) for c in by_column]}
        if "labels" in features[0]:
            labels = self.stack_labels([feature["labels"] for feature in features], inputs)
            inputs["labels"] = labels.to(self.setup.device)
        return inputs

    def stack_labels(self, labels: list[Any], inputs: Inputs) -> torch.Tensor:
        return torch.tensor(labels)

    def input_tokens(self, inputs: Any) -> int:
        return sum(column["input_ids"].numel() for column in inputs["columns"])

    def forward(self, model: Any, inputs: Any, **options: Any) -> Any:
        by_column = [model(column, self._prompt_length, **options) for column in inputs["columns"]]
        vectors = torch.stack([vectors for vectors, _ in by_column], dim=1).float()
        loss = self.loss(vectors, inputs["labels"]) if "labels" in inputs else None
        states = [states for _, states in by_column]
        return SimpleNamespace(logits=vectors.squeeze(1), loss=loss, states=states)

    def traced(self, outputs: Any, inputs: Any) -> tuple[list[torch.Tensor], torch.Tensor]:
        masks = [column["attention_mask"].bool() for column in inputs["columns"]]
        by_layer = list(zip(*outputs.states, strict=True))
        states = [torch.cat(columns, dim=1)[torch.cat(masks, dim=1)] for columns in by_layer]
        if self.setup.cls_only:
            states[-1] = torch.stack([state[:, 0] for state in by_layer[-1]], dim=1).flatten(0, 1)
        return states, outputs.logits.flatten(0, -2)

    def results(self, model: Any, features: list[Feature], inputs: Inputs) -> list[Any]:
        return self.forward(model, inputs).logits.tolist()

    @cached_property
    def _prompt_length(self) -> int:
        prompt = self.prompt(0)
        return len(self.tokenizer(prompt)["input_ids"]) - 1 if prompt else 0


class MatchingReference(EmbedderReference):
    def prompt(self, column: int) -> str:
        if self.settings["prefix"] != self.default_prompt:
            return super().prompt(column)
        names = ("document", "passage", "corpus") if column else ("query",)
        return next(filter(None, map(self.prompts.get, names)), self.default_prompt or "")

    def loss(self, vectors: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        """MultipleNegativesRankingLoss, without the negatives that repeat a query's own texts."""
        units = functional.normalize(vectors, dim=-1)
        scores = _SCALE * units[:, 0] @ units[:, 1:].transpose(0, 1).flatten(0, 1).T
        rows = labels.tolist()
        candidates = labels[:, 1:].T.flatten().tolist()
        is_repeat = []
        for place, (query, *_) in enumerate(rows):
            own = {query} | {row[1] for row in rows if row[0] == query}
            is_repeat.append([text in own and i != place for i, text in enumerate(candidates)])
        scores = scores.float().masked_fill(labels.new_tensor(is_repeat).bool(), -torch.inf)
        return functional.cross_entropy(scores, torch.arange(len(rows), device=scores.device))


class CosineReference(EmbedderReference):
    def loss(self, vectors: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return functional.mse_loss(torch.cosine_similarity(vectors[:, 0], vectors[:, 1]), labels)
