"""A model card, from a run's settings and scores. It names files, and never their folders."""

import re
from pathlib import PurePath
from typing import Any

import yaml

from tfbert._checkpoints.json_files import read_json
from tfbert._config.config_files import make_config
from tfbert._config.run_config import RunConfig
from tfbert._contracts.recipes import Recipe
from tfbert.export._source import Source

_SETTINGS = ("batch_size", "learning_rate", "weight_decay", "warmup", "seed", "precision")


def model_card(source: Source, recipe: Recipe) -> str:
    task = source.task
    config = (
        make_config(source.checkpoint.run / "config.yaml", {}) if source.checkpoint.run else None
    )
    base = config.model if config else source.checkpoint.source
    is_on_hub = not PurePath(base).is_absolute() if config else source.checkpoint.commit is not None
    library = "sentence-transformers" if source.architecture.embedder else "transformers"
    front: dict[str, Any] = {"library_name": library, "pipeline_tag": task.pipeline_tag}
    if is_on_hub:
        front["base_model"] = base
    front["tags"] = ["tfbert", task.name]
    base = _plain(base if is_on_hub else PurePath(base).name)
    paragraphs = [
        f"---\n{yaml.safe_dump(front, sort_keys=False)}---",
        f"# {base} for {task.name}",
        f"{'Fine-tuned' if config else 'Exported'} with tfbert from {base}, whose licence applies. "
        f"It reads {'pairs of texts' if source.pairs else 'single texts'} of up to "
        f"{source.max_length} tokens.",
    ]
    if task.labels.names:
        paragraphs.append(f"Outputs, in order: {', '.join(map(_plain, task.labels.names))}.")
    if task.labels.min_confidence:
        paragraphs.append(f"It abstains below a confidence of {task.labels.min_confidence:.4g}.")
    if task.labels.thresholds:
        thresholds = ", ".join(f"{threshold:.4g}" for threshold in task.labels.thresholds)
        paragraphs.append(f"Thresholds: {thresholds}.")
    paragraphs.append(f"```python\n{recipe.shown(source.pairs)}\n```")
    if config and source.checkpoint.run:
        paragraphs += _about_the_run(config, read_json(source.checkpoint.run / "metrics.json"))
    return "\n\n".join(paragraphs) + "\n"


def _about_the_run(config: RunConfig, metrics: dict[str, Any]) -> list[str]:
    settings = {
        "data": PurePath(config.train).name,
        "rows": metrics.get("train_rows"),
        "steps": metrics.get("steps"),
        **{name: getattr(config, name) for name in _SETTINGS},
    }
    paragraphs = ["## Training", _table("Setting", settings), "## Scores"]
    if not metrics.get("eval"):
        return [*paragraphs, "The run had no data to score on."]
    data = PurePath(config.eval).name if config.eval else "rows held out of the data"
    scores = {name: value for name, value in metrics["eval"].items() if not isinstance(value, dict)}
    return [*paragraphs, f"On {_plain(data)}.", _table("Score", scores)]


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
