"""A script: load an export where tfbert cannot be imported, and run it on batches of texts."""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np


def answer(message: str) -> str:
    """Run the code in a JSON request, and return each batch's results as JSON."""
    request = json.loads(message)
    # The lines are tfbert's own. Texts and labels reach them as values, never as code.
    names: dict[str, Any] = {"labels": request["labels"]}
    exec(request["load"], names)
    answers = []
    for batch in request["batches"]:
        inputs = {name: np.array(rows, np.int32) for name, rows in batch["inputs"].items()}
        texts = [tuple(row) if len(row) > 1 else row[0] for row in batch["examples"]]
        names |= {"texts": texts, "features": batch.get("features"), "results": {}}
        exec(batch["run"], names)
        names["inputs"] = inputs
        exec(batch["collect"], names)
        answers.append(names["results"])
    return json.dumps(answers, default=_plain)


def _plain(value: Any) -> Any:
    return value.decode() if isinstance(value, bytes) else np.asarray(value).tolist()


if __name__ == "__main__":
    sys.modules["tfbert"] = None  # type: ignore[assignment]
    Path(sys.argv[1]).write_text(answer(sys.stdin.read()))
