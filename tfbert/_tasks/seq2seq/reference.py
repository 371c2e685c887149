"""Teacher forcing and `generate`, in PyTorch."""

from typing import Any

import torch
import transformers

from tfbert._contracts.reference import (
    IGNORED,
    Feature,
    Inputs,
    Reference,
    Setup,
    TextColumns,
    by_example,
    padded_labels,
)

_LEAST_GENERATED_AT_ONCE = 32  # generation has room for more than training


class GeneratorReference(Reference):
    model_class = "AutoModelForSeq2SeqLM"
    labels_are_ids = True

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.batch_size = max(self.batch_size, _LEAST_GENERATED_AT_ONCE)

    def tokenize(self, columns: TextColumns) -> list[Feature]:
        prefix = self.settings["prefix"] or ""
        return by_example(self.tokenizer([prefix + text for text in columns[0]], **self.truncation))

    def labels(self, feature: Feature, target: Any) -> Any:
        limit = self.settings["max_target_length"]
        return self.tokenizer(text_target=target, truncation=True, max_length=limit)["input_ids"]

    def stack_labels(self, labels: list[Any], inputs: Inputs) -> torch.Tensor:
        if self.setup.padding["padding"] == "max_length":
            return padded_labels(labels, self.settings["max_target_length"])
        return padded_labels(labels, max(map(len, labels)))

    def computed_tokens(self, inputs: Inputs) -> int:
        return inputs["input_ids"].numel() + inputs["labels"].numel()

    def forward(self, model: Any, inputs: Inputs, **options: Any) -> Any:
        return model(**inputs, use_cache=False, **options)

    def traced(self, outputs: Any, inputs: Inputs) -> tuple[list[torch.Tensor], torch.Tensor]:
        is_source = inputs["attention_mask"].bool()
        is_target = inputs["labels"] != IGNORED
        states = [state[is_source] for state in outputs.encoder_hidden_states]
        states += [state[is_target] for state in outputs.decoder_hidden_states]
        return states, outputs.logits[is_target]

    def results(self, model: Any, features: list[Feature], inputs: Inputs) -> list[Any]:
        config = transformers.GenerationConfig(
            max_new_tokens=self.settings["max_target_length"],
            num_beams=self.settings["beams"],
            decoder_start_token_id=getattr(model.config, "decoder_start_token_id", 0),
            eos_token_id=model.config.eos_token_id,
            pad_token_id=model.config.pad_token_id,
            # Fine-tuning drops the checkpoint's own values of these.
            min_length=0,
            length_penalty=1.0,
            early_stopping=False,
            no_repeat_ngram_size=0,
            repetition_penalty=1.0,
            do_sample=False,
        )
        ids = model.generate(**inputs, generation_config=config)
        return self.tokenizer.batch_decode(ids, skip_special_tokens=True)
