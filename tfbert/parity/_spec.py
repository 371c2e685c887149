"""What a child process is told. The rivals get nothing else of tfbert's."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq


@dataclass(frozen=True)
class Spec:
    work: str  # a folder that holds the parts' texts and targets
    checkpoint: str
    config: dict[str, Any]  # a RunConfig's settings
    problem_type: str
    head: str
    cls_only: bool  # whether tfbert's last hidden state is only each text's first token
    outputs: int
    steps: int
    threads: int
    class_weights: list[float] | None

    @classmethod
    def read(cls, path: Path) -> "Spec":
        return cls(**json.loads(path.read_text(encoding="utf-8")))

    def write(self, path: Path) -> Path:
        path.write_text(json.dumps(asdict(self)), encoding="utf-8")
        return path

    def texts(self, part: str, rows: list[int] | None = None) -> list[list[Any]]:
        """One column of texts or of lists of words, or two for pairs."""
        table = pq.read_table(Path(self.work, f"{part}.parquet"))
        return [column.to_pylist() for column in (table if rows is None else table.take(rows))]

    def targets(self, rows: list[int] | None = None) -> list[Any]:
        return self.texts("targets", rows)[0]
