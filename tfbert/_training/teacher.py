"""A teacher's logits. They are cached, and come from a subprocess so that its memory is freed."""

import logging
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from tfbert._base.cache import NoCache, cached, temporary_root
from tfbert._base.console import say
from tfbert._base.errors import TfbertError
from tfbert._base.options import option
from tfbert._checkpoints.opening import open_checkpoint
from tfbert._config.run_config import RunConfig
from tfbert._contracts.model_spec import ModelSpec
from tfbert._data.batching.tokens import digest_texts
from tfbert._data.columns.examples import Texts
from tfbert._data.columns.token_ids import are_ids
from tfbert._families.weights import checksum_of
from tfbert._tasks.trained import trained
from tfbert._training.child_model import results_digest, run_in_child


class TeacherOutputs(NamedTuple):
    logits: np.ndarray
    texts_per_second: float | None


@dataclass(frozen=True)
class Teacher:
    spec: ModelSpec
    config: RunConfig

    @classmethod
    def open(cls, config: RunConfig) -> Self:
        assert config.teacher
        spec = trained(open_checkpoint(config.teacher))
        if not spec.task.labels.has_probabilities:
            raise TfbertError(
                f"the teacher does {spec.task.name}, and only classification and multilabel have "
                f"probabilities to learn. Choose another {option('teacher')}."
            )
        return cls(spec, config)

    def weights_digest(self) -> str:
        stored = self.spec.checkpoint.stored
        return checksum_of(stored[name].read() for name in self.spec.account()["used"])

    def outputs(self, texts: Texts, timed: Texts | None = None) -> TeacherOutputs:
        """Return the logits for `texts`, and the speed on `timed`."""
        if are_ids(texts[0]):
            raise TfbertError(
                f"a teacher has its own tokenizer, so it needs texts. Set {option('text')}."
            )
        checkpoint = self.spec.checkpoint
        digest = results_digest(checkpoint, self.config)
        for each in filter(None, (texts, timed)):
            digest_texts(digest, each)
        has_run = False

        def run(folder: Path) -> None:
            nonlocal has_run
            has_run = True
            say("Teacher", f"{checkpoint.source} reads {len(texts[0]):,} texts")
            _run_worker(str(checkpoint.folder), self.config, folder, texts=texts, timed=timed)

        try:
            outputs = _read(cached(f"teacher-{digest.hexdigest()[:32]}", run))
        except NoCache:
            with tempfile.TemporaryDirectory(dir=temporary_root()) as folder:
                run(Path(folder))
                return _read(Path(folder))
        if not has_run:
            say("Teacher", f"its results for {len(texts[0]):,} texts are in the cache")
        return outputs


def texts_per_second(model: Path, config: RunConfig, timed: Texts) -> float:
    """Time a saved model as a teacher is timed."""
    with tempfile.TemporaryDirectory(dir=temporary_root()) as folder:
        _run_worker(str(model), config, Path(folder), logging.WARNING, timed=timed)
        return float(np.load(Path(folder, "speed.npy")))


def _read(folder: Path) -> TeacherOutputs:
    speed = folder / "speed.npy"
    return TeacherOutputs(
        np.load(folder / "logits.npy"), float(np.load(speed)) if speed.exists() else None
    )


def _run_worker(
    model: str, config: RunConfig, folder: Path, log_level: int = 0, **inputs: Texts | None
) -> None:
    tables = {
        name: pa.table({str(number): column for number, column in enumerate(texts)})
        for name, texts in inputs.items()
        if texts
    }
    run_in_child("teacher_worker", {"model": model}, config, folder, tables, log_level)
