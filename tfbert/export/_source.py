"""What is exported, and how. No framework."""

from dataclasses import dataclass, replace
from functools import cached_property

from tokenizers import Encoding, Tokenizer

from tfbert._checkpoints.checkpoint import Checkpoint
from tfbert._checkpoints.tokenizer import CheckpointTokenizer
from tfbert._contracts.model_spec import ModelSpec
from tfbert._contracts.preprocessor import Preprocessor
from tfbert._contracts.recipes import Recipes
from tfbert._contracts.task import Task
from tfbert._families.architecture import Architecture
from tfbert._families.heads import Axis
from tfbert._families.weights import Arrays, to_ours


@dataclass(frozen=True, kw_only=True)
class FormatOptions:
    """The options that only some formats take."""

    opset: int | None = None
    input_names: str = "tfbert"
    int8: bool = False
    trainable: bool = False


@dataclass(frozen=True)
class Source:
    spec: ModelSpec
    preprocessor: Preprocessor
    pairs: bool

    @classmethod
    def of(cls, spec: ModelSpec, preprocessor: Preprocessor, pairs: bool) -> "Source":
        tokenizer = preprocessor.saved_tokenizer(spec.checkpoint.tokenizer)
        checkpoint = replace(spec.checkpoint, tokenizer=tokenizer)
        return cls(replace(spec, checkpoint=checkpoint), preprocessor, pairs)

    @property
    def axis(self) -> Axis:
        return self.task.head.axis

    @property
    def generates(self) -> bool:
        return self.axis is Axis.TARGET_TOKEN

    @property
    def recipes(self) -> Recipes:
        return self.task.recipes_type(self.task.labels, self.preprocessor, self.pairs)

    @property
    def max_length(self) -> int:
        return self.preprocessor.max_length

    def prefixed(self, example: tuple[str, ...]) -> tuple[str, ...]:
        return (self.preprocessor.prefix or "") + example[0], *example[1:]

    def encode(self, example: tuple[str, ...]) -> Encoding:
        return self.tokenizer.encode(*self.prefixed(example))

    @cached_property
    def shown_target(self) -> list[int]:
        """What a decoder is shown in the check, whatever the source."""
        ids = self.tokenizer.encode("Two dogs play in the snow.").ids[:8]
        decoder = self.architecture.decoder
        return [decoder.start_id, *ids] if decoder and self.generates else []

    @property
    def checkpoint(self) -> Checkpoint:
        return self.spec.checkpoint

    @property
    def architecture(self) -> Architecture:
        return self.checkpoint.architecture

    @property
    def task(self) -> Task:
        return self.spec.task

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.architecture.inputs

    def arrays(self) -> Arrays:
        return to_ours(self.spec.rows, self.spec.tensors(seed=0))

    @cached_property
    def tokenizer(self) -> Tokenizer:
        """The tokenizer, set to truncate and pad a batch by itself."""
        original = self.checkpoint.tokenizer
        tokenizer = original.cut_at(self.max_length)
        pad = original.pad_id or 0
        tokenizer.enable_padding(pad_id=pad, pad_token=tokenizer.id_to_token(pad))
        return tokenizer

    def tokenizer_files(self, padded: bool) -> CheckpointTokenizer:
        original = self.checkpoint.tokenizer
        exported = original.with_config(model_max_length=self.max_length, padding_side="right")
        if not (padded and original.is_fast):
            return exported
        changed = {"tokenizer.json": self.tokenizer.to_str().encode()}
        return replace(exported, files=exported.files | changed)
