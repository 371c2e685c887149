"""What `train` would make of a config's data, found without TensorFlow or the weights."""

from typing import Any

import numpy as np

from tfbert._base.console import Tell, warn
from tfbert._base.errors import TfbertError, clip, listing
from tfbert._checkpoints.checkpoint import Checkpoint
from tfbert._checkpoints.opening import open_checkpoint
from tfbert._config.run_config import RunConfig
from tfbert._contracts.columns import Columns
from tfbert._contracts.task import Task
from tfbert._data.batching.plan import make_plan
from tfbert._data.batching.plan_base import Sizes
from tfbert._data.columns.assignment import NoLabel
from tfbert._data.columns.examples import Examples, examples_from
from tfbert._data.columns.token_ids import warn_of_bare_ids
from tfbert._data.readers.sources import read_table
from tfbert._data.readers.table import Table
from tfbert._tasks.data_warnings import data_warnings, shared_texts
from tfbert._tasks.labelled import read_labelled, reading_of
from tfbert._tasks.registry import all_tasks, asked_task
from tfbert._training.inheritance import EarlierRun, inherit_columns, inherit_preprocessor
from tfbert._training.prepare import with_models_task

FORMAT_VERSION = 1
_SHOWN = 5
_MOST_PLACES = 1000


def look_at(config: RunConfig, with_model: bool, tell: Tell) -> dict[str, Any]:
    """Return what `tfbert preview --json` prints."""
    table = read_table(config.train, reading_of(config))
    task = None
    scored = None
    if with_model:
        config = inherit_columns(with_models_task(config), EarlierRun.at(config.model), table, tell)
    elif config.group:
        config = with_models_task(config)
    try:
        task, train, scored = read_labelled(config, {"train": table}, tell)
    except NoLabel:
        asked = asked_task(config.task)
        columns = asked.columns if asked else Columns()
        train = examples_from(table, columns.to_predict(table, config.text), columns.holds_lists)
        train.describe(tell)
    except TfbertError:
        _show_cells(table, tell)  # they help to choose the columns
        raise
    found = _reading(train)
    found |= {"task": task.name if task else None, "labels": {}}
    warnings: list[str] = []
    if task:
        targets = task.labels.targets(train)
        found |= task.labels.summary(targets)
        found["labelled"] = task.labels.count_total(targets)
        for example, target in zip(found["examples"], targets, strict=False):
            example["label"] = task.labels.spelled(target)
        warnings += [*shared_texts(train, scored), *data_warnings(task.labels, train, targets)]
    if with_model:
        found["tokens"], of_tokens = _tokens(config, task, train, tell)
        warnings += of_tokens
    for warning in warnings:
        warn(warning)
    return found | {"warnings": warnings}


def _reading(train: Examples) -> dict[str, Any]:
    table = train.table
    texts = zip(*(column[:_SHOWN].to_pylist() for column in train.texts), strict=True)
    return {
        "format_version": FORMAT_VERSION,
        "reading": table.how,
        "columns": list(table.names),
        "text": list(train.text_names),
        "label": list(train.label_names),
        "unused": list(train.unused),
        "rows": len(train),
        "skipped": sum(map(len, train.skipped.values())),
        "skipped_rows": [
            {"reason": reason, "count": len(rows), "where": table.where(rows)}
            | {f"{table.unit}s": table.places[rows[:_MOST_PLACES]].tolist()}
            for reason, rows in train.skipped.items()
        ],
        "examples": list(map(_example, texts)),
    }


def _example(texts: tuple[Any, ...]) -> dict[str, Any]:
    example = dict(zip(("text", "text_pair", "negative"), texts, strict=False))
    if len(texts) > 3:
        example["negatives"] = list(texts[2:])
    return example | {"label": None}


def _show_cells(table: Table, tell: Tell) -> None:
    tell("Data", f"{len(table):,} rows of {table.source} ({table.how})")
    for index, column in enumerate(table.columns[:40]):
        cells = listing(clip(repr(cell), 30) for cell in column[:3].to_pylist())
        tell("" if index else "Columns", f"{clip(table.name_of(index))}: {cells}")


def _tokens(
    config: RunConfig, task: Task | None, train: Examples, tell: Tell
) -> tuple[dict[str, Any], list[str]]:
    """Return the texts' lengths and what each batching would pad, and any warnings."""
    checkpoint = open_checkpoint(config.model, config.revision, weights=False)
    targets = task.labels.targets(train) if task else None
    task = task or _plainest_task(checkpoint)
    checkpoint = task.adapted(checkpoint, config.pooling)
    preprocessor = inherit_preprocessor(config, checkpoint, task, train, tell)
    warn_of_bare_ids(train.table.source, preprocessor.check(train.texts, train.where))
    tokens = preprocessor.tokens(preprocessor.in_blocks(train).texts, use_cache=True)

    batch_size = min(config.batch_size, len(tokens))
    sizes = Sizes(tokens.lengths, window=tokens.window, parts=tokens.parts)
    padding = {}
    must_pack = tokens.window or tokens.parts is not None
    for batching in ("pack",) if must_pack else ("pack", "bucket", "fixed"):
        plan = make_plan(batching, sizes, batch_size, preprocessor.max_length, config.seed)
        padding[batching] = 1 - plan.real_token_share
    found = {
        "max_length": preprocessor.max_length,
        "mean_length": float(tokens.lengths.mean()),
        "histogram": _histogram(tokens.lengths),
        "truncated": int(tokens.truncated.sum()),
        "batch_size": batch_size,
        "padding": padding,
    }
    return found, list(preprocessor.warnings(tokens, targets, train.table.source))


def _plainest_task(checkpoint: Checkpoint) -> Task:
    """Return a task by which to tokenize texts that have no labels."""
    able = [task for task in all_tasks() if checkpoint.family.has_head(task.head)]
    able = [task for task in able if not (task.gives_vectors or task.is_few_shot)]
    return able[-1].with_names()


def _histogram(lengths: np.ndarray) -> list[dict[str, int]]:
    """Count the lengths in bins that end at powers of two."""
    ends = [2**power for power in range(3, 20) if lengths.min() <= 2**power < lengths.max()]
    ends.append(int(lengths.max()))
    counts = np.bincount(np.searchsorted(ends, lengths), minlength=len(ends))
    return [{"up_to": end, "rows": int(count)} for end, count in zip(ends, counts, strict=True)]
