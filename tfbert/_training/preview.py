"""What `train` would make of a config's data, found without TensorFlow or the weights."""

from typing import Any

import numpy as np

from tfbert._base.console import warn
from tfbert._base.errors import TfbertError, clip, listing
from tfbert._checkpoints.checkpoint import open_checkpoint
from tfbert._config.run_config import RunConfig
from tfbert._data.batching.plan import Sizes, make_plan
from tfbert._data.columns.choice import NoLabel
from tfbert._data.columns.examples import Examples, select_examples
from tfbert._data.columns.token_ids import warn_of_bare_ids
from tfbert._data.readers.sources import read_table
from tfbert._data.readers.table import Table
from tfbert._specs.job import with_models_task
from tfbert._tasks import Classification, Regression, Seq2Seq, Task
from tfbert._tasks.data_warnings import data_warnings, target_warnings, token_warnings
from tfbert._tasks.labelled import read_labelled, reading_of
from tfbert._tasks.preprocessor import Preprocessor
from tfbert._training.inheritance import Tell, inherit_columns, inherit_preprocessing

FORMAT_VERSION = 1
_SHOWN = 5
_MOST_PLACES = 1000


def look_at(config: RunConfig, with_model: bool, tell: Tell) -> dict[str, Any]:
    table, task, scored = read_table(config.train, reading_of(config)), None, None
    if with_model:
        config = inherit_columns(with_models_task(config), table, tell)
    try:
        task, train, scored = read_labelled(config, {"train": table}, tell)
    except NoLabel:
        train = select_examples(table, config.text, None, lambda column: False)
        tell("Data", str(train))
    except TfbertError:
        _show_cells(table, tell)  # they help to choose the columns
        raise
    found = _reading(train)
    found |= {"task": task.name if task else None, "labels": {}}
    doubts: list[str] = []
    if task:
        targets = task.targets(train)
        found["labels"] = task.counts(targets)
        if isinstance(task, Regression):
            summary = (targets.min(), targets.mean(dtype=np.float64), targets.max())
            found["values"] = dict(zip(("min", "mean", "max"), map(float, summary), strict=True))
        for example, target in zip(found["examples"], targets, strict=False):
            example["label"] = task.spelled(target)
        doubts += data_warnings(task, train, targets, scored)
    if with_model:
        found["tokens"], more = _tokens(config, task or Classification(()), train, tell)
        doubts += more
    for doubt in doubts:
        warn(doubt)
    return found | {"warnings": doubts}


def _reading(train: Examples) -> dict[str, Any]:
    table = train.table
    texts = zip(*(column[:_SHOWN].to_pylist() for column in train.texts), strict=True)
    return {
        "format_version": FORMAT_VERSION,
        "reading": table.how,
        "columns": list(table.names),
        "text": list(train.text_names),
        "label": [column.name for column in train.labels],
        "rows": len(train),
        "skipped": sum(map(len, train.skipped.values())),
        "skipped_rows": [
            {"reason": reason, "count": len(rows), "where": table.where(rows)}
            | {f"{table.unit}s": table.places[rows[:_MOST_PLACES]].tolist()}
            for reason, rows in train.skipped.items()
        ],
        "examples": [
            dict(zip(("text", "text_pair"), text, strict=False)) | {"label": None} for text in texts
        ],
    }


def _show_cells(table: Table, tell: Tell) -> None:
    tell("Data", f"{len(table):,} rows of {table.source} ({table.how})")
    for index, column in enumerate(table.columns[:40]):
        cells = listing(clip(repr(cell), 30) for cell in column[:3].to_pylist())
        tell("" if index else "Columns", f"{clip(table.name_of(index))}: {cells}")


def _tokens(
    config: RunConfig, task: Task, train: Examples, tell: Tell
) -> tuple[dict[str, Any], list[str]]:
    checkpoint = open_checkpoint(config.model, config.revision, weights=False)
    task = task if train.labels or not checkpoint.settings.decoder else Seq2Seq(())
    pairs = len(train.texts) == 2
    asked = inherit_preprocessing(config, checkpoint, task, pairs, tell)
    preprocessor = Preprocessor.choose(checkpoint, task, asked, pairs)
    warn_of_bare_ids(train.table.source, preprocessor.check(train.texts, train.where))
    limit, tokens = preprocessor.max_length, preprocessor.tokens(train.texts, keep=True)
    lengths, size = tokens.lengths, min(config.batch_size, len(tokens))
    tops = [1 << n for n in range(3, 20) if lengths.min() <= 1 << n < lengths.max()]
    tops.append(int(lengths.max()))
    counts = np.bincount(np.searchsorted(tops, lengths), minlength=len(tops))
    names = ("pack",) if tokens.window else ("pack", "bucket", "fixed")
    sizes = Sizes(lengths, window=tokens.window)
    plans = (make_plan(name, sizes, size, limit, config.seed) for name in names)
    found = {
        "max_length": limit,
        "mean_length": float(lengths.mean()),
        "histogram": [{"up_to": t, "rows": int(n)} for t, n in zip(tops, counts, strict=True)],
        "truncated": int(tokens.truncated.sum()),
        "batch_size": size,
        "padding": {plan.name: 1 - plan.real_token_share for plan in plans},
    }
    doubts = list(token_warnings(preprocessor.tokenizer, tokens, train.table.source))
    if train.labels and task.head == "target":
        doubts += target_warnings(preprocessor.tokenizer, task.targets(train), train.table.source)
    return found, doubts
