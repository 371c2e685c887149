"""What a child process is told about the job. The baselines get nothing else of tfbert's."""

import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from tfbert._base.hardware import cpu_has_bfloat16

RowBatches = list[list[int]]  # for each step, its rows of the training split
Overrides = dict[str, Any]  # some of a RunConfig's settings, to use in place of the job's


@dataclass(frozen=True)
class Spec:
    """The job, in plain values. The parent writes it to a file that each child reads."""

    work: str  # a folder that holds the splits' texts and targets
    checkpoint: str
    config: dict[str, Any]  # a RunConfig's settings
    reference: str  # the task's class for PyTorch, as "module:attribute"
    problem_type: str | None
    takes_float16: bool
    cls_only: bool  # whether tfbert's last hidden state is only each text's first token
    outputs: int
    steps: int
    threads: int
    class_weights: list[float] | None
    text_to_fill: str = ""  # before each predicted text, for a model that only fills masks

    @classmethod
    def read(cls, path: Path) -> "Spec":
        return cls(**json.loads(path.read_text(encoding="utf-8")))

    def write(self, path: Path) -> Path:
        path.write_text(json.dumps(asdict(self)), encoding="utf-8")
        return path

    @property
    def baseline_precision(self) -> str:
        """The job's. No baseline has int16, so against that each takes its fastest."""
        if self.config["precision"] != "int16":
            return self.config["precision"]
        is_held_to_avx2 = os.environ.get("ATEN_CPU_CAPABILITY") == "avx2"
        return "bfloat16" if cpu_has_bfloat16() and not is_held_to_avx2 else "float32"

    def texts(self, split: str, rows: list[int] | None = None) -> list[list[Any]]:
        """Return one column of texts or of lists of words, or two columns for pairs."""
        return self._columns(split, rows)

    def texts_to_predict(self, rows: list[int]) -> list[list[Any]]:
        columns = self.texts("train", rows)
        if self.text_to_fill:
            columns[0] = [self.text_to_fill + text for text in columns[0]]
        return columns

    def targets(self, rows: list[int] | None = None) -> list[Any]:
        """Return the targets of the training split."""
        (column,) = self._columns("targets", rows)
        return column

    def _columns(self, name: str, rows: list[int] | None) -> list[list[Any]]:
        table = pq.read_table(Path(self.work, f"{name}.parquet"))
        if rows is not None:
            table = table.take(rows)
        return [column.to_pylist() for column in table]
