"""A model card, from a run's settings and scores. It names files, and never their folders."""

import re
from pathlib import PurePath
from typing import Any

import yaml

from tfbert._checkpoints.folder import read_json
from tfbert._config.run_config import make_config
from tfbert.export._formats.base import Recipe
from tfbert.export._source import Source

_PIPELINES = {
    "text": "text-classification",
    "token": "token-classification",
    "target": "text-generation",
}
_SETTINGS = ("batch_size", "learning_rate", "weight_decay", "warmup", "seed", "precision")


def model_card(source: Source, recipe: Recipe) -> str:
    task, checkpoint = source.task, source.checkpoint
    config = make_config(source.run / "config.yaml", {}) if source.run else None
    base = config.model if config else checkpoint.source
    is_on_hub = not PurePath(base).is_absolute() if config else checkpoint.commit is not None
    front = {"library_name": "transformers", "pipeline_tag": _PIPELINES[task.head]}
    front |= {"base_model": base} if is_on_hub else {}
    base = _plain(base if is_on_hub else PurePath(base).name)
    cuts = ", ".join(f"{cut:.4g}" for cut in task.thresholds)
    parts = [
        f"---\n{yaml.safe_dump(front | {'tags': ['tfbert', task.name]}, sort_keys=False)}---",
        f"# {base} for {task.name}",
        f"{'Fine-tuned' if config else 'Exported'} with tfbert from {base}, whose licence applies. "
        f"It reads {'pairs of texts' if source.pairs else 'single texts'} of up to "
        f"{source.max_length} tokens.",
        *[f"Outputs, in order: {', '.join(map(_plain, task.labels))}."] * bool(task.labels),
        *[f"Thresholds, tuned on the eval set: {cuts}."] * bool(cuts),
        f"```python\n{recipe.shown(source.pairs)}\n```",
    ]
    if config and source.run:
        metrics = read_json(source.run / "metrics.json")
        settings = {"data": PurePath(config.train).name, "rows": metrics.get("train_rows")}
        settings |= {"steps": metrics.get("steps")} | {n: getattr(config, n) for n in _SETTINGS}
        parts += ["## Training", _table("Setting", settings), "## Scores"]
        if scores := metrics.get("eval"):
            data = PurePath(config.eval).name if config.eval else "rows held out of the data"
            parts += [f"On {_plain(data)}.", _table("Score", scores)]
        else:
            parts.append("The run had no data to score on.")
    return "\n\n".join(parts) + "\n"


def _table(heading: str, values: dict[str, Any]) -> str:
    shown = {k: f"{v:.4g}" if isinstance(v, float) else _plain(v) for k, v in values.items()}
    rows = (f"| `{name}` | {value} |" for name, value in shown.items())
    return "\n".join((f"| {heading} | Value |", "| --- | --- |", *rows))


def _plain(value: object) -> str:
    """Text that Markdown shows as it is."""
    text = " ".join(str(value).split())
    return re.sub(
        r"[\\`*\[\]<>|&~!#$]|(?<![^\W_])_|_(?![^\W_])", lambda found: f"&#{ord(found[0])};", text
    )
