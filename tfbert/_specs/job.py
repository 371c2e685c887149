"""From a config to a checked job. Every mistake in the input is found here, without TensorFlow."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from tfbert._base.console import say, warn
from tfbert._base.errors import TfbertError, listing, nearest
from tfbert._base.files import user_path
from tfbert._checkpoints.checkpoint import Usage, model_type, open_checkpoint
from tfbert._checkpoints.hub import local_folder
from tfbert._config.run_config import READING, RunConfig
from tfbert._data.batching.plan import Plan, make_plan
from tfbert._data.batching.split import hold_out
from tfbert._data.columns.examples import Examples
from tfbert._data.readers.sources import portable, read_table
from tfbert._data.readers.table import Table
from tfbert._families.family import Architecture
from tfbert._specs.model_spec import ModelSpec
from tfbert._specs.tokenized_split import TokenizedSplit
from tfbert._tasks import Task
from tfbert._tasks.class_weights import class_weights
from tfbert._tasks.data_warnings import data_warnings, target_warnings, token_warnings
from tfbert._tasks.labelled import read_labelled, reading_of
from tfbert._tasks.preprocessor import Preprocessor
from tfbert._training.inheritance import (
    inherit_columns,
    inherit_preprocessing,
    inherit_thresholds,
    report_other_data,
)


@dataclass(frozen=True)
class Job:
    config: RunConfig  # with every choice made, but for those that depend on the device
    spec: ModelSpec
    preprocessor: Preprocessor
    train: TokenizedSplit
    eval: TokenizedSplit | None
    columns: int  # in the training file
    class_weights: np.ndarray | None
    skipped_rows: dict[str, int]  # of the training file, by why

    @cached_property
    def plan(self) -> Plan:
        config, sizes = self.config, self.train.sizes(self.config.length_multiple)
        batch_size = min(config.batch_size, len(self.train))
        return make_plan(
            config.batching, sizes, batch_size, self.preprocessor.max_length, config.seed
        )

    @cached_property
    def split(self) -> Callable[[int], Plan]:
        """The plan, with each step in so many micro-batches."""
        return cache(self.plan.split)

    @property
    def steps(self) -> int:
        return self.config.max_steps or self.config.epochs * self.plan.steps_per_epoch

    @cached_property
    def used_ids(self) -> np.ndarray:
        used = np.zeros(self.spec.checkpoint.settings.vocab_size, bool)
        used[0] = True  # padding
        used |= self.spec.task.head == "target"  # a decoder may write any token
        for part in filter(None, (self.train, self.eval)):
            for start in range(0, len(part.tokens.ids), 1 << 22):
                used[part.tokens.ids[start : start + (1 << 22)]] = True
        return np.flatnonzero(used)

    def trains(self, weight: str) -> bool:
        """Whether one of the model's weights, by our name for it, learns."""
        config, layer = self.config, weight.partition(".")[0]
        if layer == "embeddings":
            return not (config.freeze_embeddings or config.freeze_layers or config.lora_rank)
        if layer.startswith("block_") and int(layer.removeprefix("block_")) < config.freeze_layers:
            return False
        is_new = layer == "head" and bool(self.spec.task.labels)
        return is_new or not config.lora_rank or ".lora." in weight

    @property
    def usage(self) -> Usage:
        config = self.config
        reading = {name: getattr(config, name) for name in READING if name != "download"}
        text, label, numbered = list(config.text), list(config.label), self.spec.task.numbered
        return Usage(
            text=text,
            label=label,
            columns=self.columns,
            numbered_labels=numbered,
            reading=reading,
            **self.preprocessor.settings,
        )

    def describe(self, parts: Plan) -> None:
        """`parts` is the plan as it is split to fit in memory."""
        checkpoint, config = self.spec.checkpoint, self.config
        size = f"{checkpoint.settings.num_layers} layers of width {checkpoint.settings.width}"
        say("Model", f"{checkpoint.source} ({checkpoint.config['model_type']}, {size})")
        self.spec.describe()
        self.spec.describe_head()
        if self.class_weights is not None:
            pairs = zip(self.spec.task.labels, self.class_weights, strict=True)
            say("Weights", listing(f"{label} {weight:.3g}" for label, weight in pairs))
        if not self.trains("embeddings"):
            lora = f"; the rest learn through LoRA of rank {config.lora_rank}" * bool(
                config.lora_rank
            )
            say("Frozen", f"the embeddings and {config.freeze_layers} layers{lora}")
        self._describe_lengths()
        shapes = (" + ".join(f"{r}x{w}" for r, w in layout) for layout in parts.layouts)
        say(
            "Plan",
            f"{self.steps:,} steps of {self.plan.batch_size} at learning rate "
            f"{config.learning_rate:g}; rows {', '.join(shapes)}; "
            f"{parts.real_token_share:.0%} real tokens",
        )

    def _describe_lengths(self) -> None:
        preprocessor, parts = self.preprocessor, {"training": self.train, "evaluation": self.eval}

        def counts(which: Callable[[TokenizedSplit], np.ndarray]) -> str:
            found = (f"{which(p).sum():,} of {len(p):,} {name}" for name, p in parts.items() if p)
            return " and ".join(found)

        if preprocessor.long_texts == "windows":
            long = counts(lambda part: part.tokens.lengths > preprocessor.max_length)
            say("Windows", f"{long} texts need several of {preprocessor.max_length} tokens")
            return
        cut, kept = (
            counts(lambda part: part.tokens.truncated),
            preprocessor.long_texts == "head_tail",
        )
        say(
            "Truncated",
            f"{cut} texts, at {preprocessor.max_length} tokens{' of head and tail' * kept}",
        )
        if preprocessor.max_target_length:
            cut = counts(lambda part: (part.labels or part.tokens).truncated)
            say("Truncated", f"{cut} targets, at {preprocessor.max_target_length} tokens")


def prepare(config: RunConfig, tables: dict[str, Table] | None = None) -> Job:
    """`tables` stand in for the files that `train` and `eval` name."""
    tables = tables or {}
    config = with_models_task(config)
    table = tables.get("train") or read_table(config.train, reading_of(config))
    config = inherit_columns(config, table, say)
    task, train, scored = read_labelled(config, tables | {"train": table})
    metric = _metric(config.metric, task)
    if config.tune_thresholds and task.name != "multilabel":
        raise TfbertError(f"tune_thresholds is for multilabel, and this is {task.name}. Remove it.")
    split, targets = None, task.targets(train)
    class_weights(config.class_weights, task, targets)  # a mistake is named before any download
    if scored is None and config.holdout:
        split = hold_out(task.strata(targets), config.holdout, config.seed)
        how = f"stratified, seed {config.seed}"
        say("Eval", f"no eval file, so {len(split[1]):,} rows are held out ({how})")
    for doubt in data_warnings(task, train, targets, scored, split[1] if split else None):
        warn(doubt)

    checkpoint = open_checkpoint(config.model, config.revision).with_dropout(config.dropout)
    if config.freeze_layers > (layers := checkpoint.settings.num_layers):
        raise TfbertError(
            f"freeze_layers is {config.freeze_layers}, but the model has {layers}. Lower it."
        )
    task = _in_the_heads_order(ModelSpec(checkpoint, task, head_setting=config.head))
    checkpoint.require_precision(config.precision)
    pairs = len(train.texts) == 2
    asked = inherit_preprocessing(config, checkpoint, task, pairs, say)
    preprocessor = Preprocessor.choose(checkpoint, task, asked, pairs)
    report_other_data(config, checkpoint, task, train, say)

    def part(examples: Examples) -> TokenizedSplit:
        found = TokenizedSplit.of(examples, task, preprocessor, keep=True)
        source = examples.table.source
        doubts = list(token_warnings(preprocessor.tokenizer, found.tokens, source))
        if task.head == "target":
            doubts += target_warnings(preprocessor.tokenizer, task.targets(examples), source)
        for doubt in doubts:
            warn(doubt)
        return found

    learned, held = part(train), part(scored) if scored else None
    if split:
        learned, held = learned.take(split[0]), learned.take(split[1])
    if learned.tokens.window and config.batching not in ("auto", "pack"):
        raise TfbertError(
            "some texts need several windows, which only batching pack can hold in one step. "
            "Remove --batching."
        )
    choices: dict[str, Any] = preprocessor.settings | {
        "text": train.text_names,
        "label": tuple(column.name for column in train.labels),
        "label_names": task.labels if task.numbered else (),
        "task": task.name,
        "prefix": preprocessor.prefix or config.prefix,  # "" keeps a run's own from coming back
        "metric": metric,
        "learning_rate": config.learning_rate or _learning_rate(checkpoint.settings, config),
        "batching": "pack" if config.batching == "auto" else config.batching,
    }
    choices |= task.settled_reading(train)
    if local_folder(config.model):
        choices["model"] = str(user_path(config.model).resolve())
    for name in {"train", "eval"} - tables.keys():
        choices[name] = (given := getattr(config, name)) and portable(given)
    new_bias = task.prior(learned.targets) if config.prior_bias else None
    config, spec = inherit_thresholds(
        config, ModelSpec(checkpoint, task, new_bias, config.head), say
    )
    weights = class_weights(config.class_weights, task, learned.targets)
    skipped = {reason: len(rows) for reason, rows in train.skipped.items()}
    columns = len(train.table.names)
    return Job(
        replace(config, **choices), spec, preprocessor, learned, held, columns, weights, skipped
    )


def with_models_task(config: RunConfig) -> RunConfig:
    """For a T5, any labels are texts. The hub is asked this early only if the name suggests one."""
    with suppress(TfbertError):  # a wrong model is named later, after any mistake in the data
        is_near = user_path(config.model).is_dir() or re.search(r"(?i)(^|[^a-z])t5", config.model)
        if config.task == "auto" and is_near and model_type(config.model, config.revision) == "t5":
            return replace(config, task="seq2seq")
    return config


def _metric(name: str | None, task: Task) -> str:
    known = (*task.metrics, "loss")
    if name and name not in known:
        raise TfbertError(
            f"{task.name} has no metric {name!r}.{nearest(name, known)} Choose from "
            f"{listing(known)}."
        )
    return name or known[0]


def _in_the_heads_order(spec: ModelSpec) -> Task:
    """Keep a published classifier's order of outputs, on which other code may rely."""
    task, outputs = spec.task, spec.kept
    if task.numbered or set(outputs) != set(range(len(outputs))):
        return task
    return replace(task, labels=tuple(task.labels[outputs.index(i)] for i in range(len(outputs))))


def _learning_rate(settings: Architecture, config: RunConfig) -> float:
    """Narrow models and adapters need larger steps, and RoBERTa is less stable than BERT."""
    if settings.decoder:
        return 1e-3 if config.lora_rank else 3e-4 if settings.width <= 768 else 1e-4
    if config.lora_rank or config.freeze_layers == settings.num_layers:
        return 3e-4 if settings.width > 512 else 1e-3
    if settings.width > 512:
        is_large, is_roberta = settings.width > 768, settings.positions_follow_pad
        return (3e-5, 2e-5, 1e-5)[is_large + is_roberta]
    return 1e-4 if settings.width > 256 else 3e-4
