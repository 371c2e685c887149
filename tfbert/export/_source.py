"""What is exported, and how. No framework."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from tokenizers import Encoding, Tokenizer

from tfbert._checkpoints.checkpoint import Checkpoint
from tfbert._checkpoints.family import Arrays, Settings, to_ours
from tfbert._checkpoints.feeding import Feeding
from tfbert._checkpoints.head import Start
from tfbert._checkpoints.tokenizer import CheckpointTokenizer
from tfbert._tasks import Task


@dataclass(frozen=True, kw_only=True)
class Options:
    """Those that belong to one format."""

    opset: int | None = None
    int8: bool = False
    trainable: bool = False


@dataclass(frozen=True)
class Source:
    start: Start
    feeding: Feeding
    pairs: bool

    @classmethod
    def of(cls, start: Start, feeding: Feeding, pairs: bool) -> "Source":
        if start.task.head == "token":
            checkpoint = replace(
                start.checkpoint, tokenizer=start.checkpoint.tokenizer.for_tagging()
            )
            start = replace(start, checkpoint=checkpoint)
        return cls(start, feeding, pairs)

    @property
    def max_length(self) -> int:
        return self.feeding.max_length

    def prefixed(self, example: tuple[str, ...]) -> tuple[str, ...]:
        return (self.feeding.prefix or "") + example[0], *example[1:]

    def encode(self, example: tuple[str, ...]) -> Encoding:
        return self.tokenizer.encode(*self.prefixed(example))

    @cached_property
    def shown_target(self) -> list[int]:
        """What a decoder is shown in the check, whatever the source."""
        ids = self.tokenizer.encode("Two dogs play in the snow.").ids[:8]
        return [self.settings.decoder.start_id, *ids] if self.settings.decoder else []

    @property
    def checkpoint(self) -> Checkpoint:
        return self.start.checkpoint

    @property
    def settings(self) -> Settings:
        return self.checkpoint.settings

    @property
    def task(self) -> Task:
        return self.start.task

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.settings.inputs

    @property
    def run(self) -> Path | None:
        """The run folder that the model lies in."""
        folder = self.checkpoint.folder.resolve()
        is_run = all((folder.parent / name).is_file() for name in ("config.yaml", "metrics.json"))
        return folder.parent if is_run and folder.name == "model" else None

    def arrays(self) -> Arrays:
        return to_ours(self.start.rows, self.start.tensors(seed=0))

    @cached_property
    def tokenizer(self) -> Tokenizer:
        """Cuts and pads a batch by itself."""
        original = self.checkpoint.tokenizer
        tokenizer, pad = original.cut_at(self.max_length), original.pad_id or 0
        tokenizer.enable_padding(pad_id=pad, pad_token=tokenizer.id_to_token(pad))
        return tokenizer

    def tokenizer_files(self, padded: bool) -> CheckpointTokenizer:
        original = self.checkpoint.tokenizer
        exported = original.with_config(model_max_length=self.max_length, padding_side="right")
        if not padded:
            return exported
        changed = {"tokenizer.json": self.tokenizer.to_str().encode()}
        return replace(exported, files=exported.files | changed)
