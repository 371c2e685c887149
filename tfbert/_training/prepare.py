"""From a config to a checked job. Every mistake in the input is found here, without TensorFlow."""

import re
from dataclasses import replace
from typing import Any

from tfbert._base.console import caveat, say, warn
from tfbert._base.errors import TfbertError, listing, nearest
from tfbert._base.files import settled_name
from tfbert._base.options import option
from tfbert._checkpoints.checkpoint import Checkpoint
from tfbert._checkpoints.hub import local_folder
from tfbert._checkpoints.opening import named_family, open_checkpoint
from tfbert._config.run_config import RunConfig
from tfbert._contracts.job import Job
from tfbert._contracts.model_spec import ModelSpec
from tfbert._contracts.preprocessor import Preprocessor
from tfbert._contracts.scores import LOSS
from tfbert._contracts.task import Task
from tfbert._contracts.user_code import UserCode
from tfbert._data.batching.tokenized_split import TokenizedSplit
from tfbert._data.columns.assignment import NO_LABEL
from tfbert._data.columns.examples import Examples
from tfbert._data.readers.beir import beir_folder
from tfbert._data.readers.sources import portable, read_table
from tfbert._data.readers.table import Table
from tfbert._families.heads import SEQUENCE_CLASSIFICATION
from tfbert._families.registry import FAMILIES
from tfbert._settings.shared import DATA
from tfbert._tasks.class_weights import class_weights
from tfbert._tasks.data_warnings import data_warnings, shared_texts
from tfbert._tasks.decisions import require_thresholds
from tfbert._tasks.holdout import HeldOut, NothingToHoldOut, held_out
from tfbert._tasks.labelled import LabelledData, read_labelled, reading_of
from tfbert._tasks.registry import few_shot_form, stored_task
from tfbert._tasks.soft_labels import in_order
from tfbert._training.distillation import Distillation
from tfbert._training.inheritance import (
    EarlierRun,
    inherit_columns,
    inherit_few_shot,
    inherit_preprocessor,
    inherit_thresholds,
    report_other_data,
)
from tfbert._training.mining import (
    Negatives,
    mined_negatives,
    require_minable,
    with_negatives,
    with_something_to_rank,
)
from tfbert._training.sample_weights import without_weights
from tfbert._training.whole_corpus import corpus_of, corpus_scoring


def prepare(
    config: RunConfig,
    tables: dict[str, Table] | None = None,
    code: UserCode | None = None,
    negatives: Negatives | None = None,
) -> Job:
    """`tables` stand in for the files that settings name, and `negatives` for mining them anew."""
    tables = tables or {}
    config = with_models_task(config)
    table = tables.get("train") or read_table(config.train, reading_of(config))
    table, weights = without_weights(table, config.sample_weight)
    code = code or UserCode()
    earlier = EarlierRun.at(config.model)
    config = inherit_columns(config, earlier, table, say)
    given = tables | {"train": table}
    distillation = Distillation.read(config, given) if config.teacher else None
    data = distillation.data if distillation else read_labelled(config, given)
    if code.loss and (config.class_weights or config.label_smoothing):
        raise TfbertError(
            "a loss of your own replaces class_weights and label_smoothing. Remove those."
        )
    if (code.loss or code.metrics or weights) and not data.task.takes_own_loss:
        raise TfbertError(
            f"{data.task.name} takes no sample_weight, loss or metrics. Remove those."
        )
    config = inherit_few_shot(config, earlier, data.task, say)
    if config.few_shot:
        data = data._replace(task=_few_shot(data.task))
    eval_task = data.task.for_data(data.eval) if data.eval else data.task
    metric = _metric(config.metric, eval_task, code)
    if "blocks" in data.task.preprocessor_type.long_text_choices:
        data = _in_blocks(config, data)  # one long text may be all that there is to hold out from
    try:
        held = _check_data(config, data)
    except NothingToHoldOut as reason:
        warn(str(reason))
        config = replace(config, holdout=0)
        held = _check_data(config, data)

    score_on_corpus = corpus_scoring(config, tables, data, held)
    checkpoint = _open_model(config, data.task)
    task = _in_the_heads_order(ModelSpec(checkpoint, data.task, head_setting=config.head))
    preprocessor = inherit_preprocessor(config, checkpoint, task, data.train, say)
    report_other_data(config, checkpoint, task, data.train, say)

    train = _tokenize(data.train, task, preprocessor)
    if data.train.probabilities:
        train = replace(train, soft_targets=in_order(data.train.probabilities, task.labels))
    if weights:
        train = replace(train, weights=weights.of(data.train))
    other_eval_task = None if type(eval_task) is type(task) else eval_task
    scored = None
    if data.eval and other_eval_task:
        its_own = inherit_preprocessor(config, checkpoint, other_eval_task, data.train, _quietly)
        scored = _tokenize(data.eval, other_eval_task, its_own)
    elif data.eval:
        scored = _tokenize(data.eval, task, preprocessor)
    if held:
        scored = train.take(held.eval)
        train = train.take(held.train)
    file_rows = data.train.rows
    if config.mine_negatives:
        corpus = corpus_of(config, tables, config.train)
        negatives = negatives or mined_negatives(config, task, data.train, train.rows, corpus)
        examples = with_negatives(task, data.train, train.rows, negatives)
        train = _tokenize(examples, task, preprocessor)
        train = replace(train, weights=weights.of(examples) if weights else None)
        if scored:
            own = data.train if held else data.eval or data.train
            corpus = corpus if held else corpus_of(config, tables, config.eval)
            ranked = with_something_to_rank(task, own, scored.rows, corpus)
            if ranked:
                scored = _tokenize(ranked, task, preprocessor)
                file_rows = ranked.rows
    if distillation:
        train = distillation.with_teachers_targets(train, scored, task, preprocessor)
    if train.tokens.window and config.batching not in ("auto", "pack"):
        raise TfbertError(
            "some texts need several windows, which only batching pack can hold in one step. "
            f"Remove {option('batching')}."
        )
    if train.tokens.parts is not None and config.batching not in ("auto", "pack"):
        raise TfbertError(f"{task.name} has only batching pack. Remove {option('batching')}.")

    choices = _choices(config, task, data.train, preprocessor) | _portable_sources(config, tables)
    new_bias = task.labels.prior(train.targets) if config.prior_bias else None
    spec = ModelSpec(preprocessor.checkpoint, task, new_bias, config.head)
    config, spec = inherit_thresholds(config, spec, say)
    return Job(
        config=replace(config, **choices, metric=metric),
        code=code,
        teacher=distillation.results(scored, task) if distillation else None,
        other_eval_task=other_eval_task,
        file_rows=file_rows,
        negatives=negatives,
        score_on_corpus=score_on_corpus,
        spec=spec,
        preprocessor=preprocessor,
        train=train,
        eval=scored,
        columns=len(data.train.table.names),
        class_weights=class_weights(config.class_weights, task, train.targets),
        skipped_rows={reason: len(rows) for reason, rows in data.train.skipped.items()},
    )


def with_models_task(config: RunConfig) -> RunConfig:
    """Set the task if the model's family has only one, as T5 has, or if the data is for search.

    The hub is asked this early only if the model's name suggests such a family.
    """
    if config.task != "auto":
        return config
    if config.group:
        return replace(config, task="ranking")
    if config.few_shot:
        return config
    if config.mine_negatives or config.corpus or beir_folder(config.train):
        checkpoint = open_checkpoint(config.model, config.revision)
        is_ranker = len(checkpoint.labels(SEQUENCE_CLASSIFICATION) or ()) == 1
        return replace(config, task="ranking" if is_ranker else "embedding")
    patterns = [family.name_pattern for family in FAMILIES.values() if family.name_pattern]
    is_suggested = any(re.search(pattern, config.model) for pattern in patterns)
    try:
        if not (is_suggested or local_folder(config.model)):
            return config
        family = named_family(config.model, config.revision)
    except TfbertError:  # a wrong model is named later, after any mistake in the data
        return config
    if family and family.only_head:
        return replace(config, task=stored_task(family.only_head, {}, 0).name)
    return config


def _quietly(topic: str, text: str) -> None:
    """Stands in for `say`, where the same settings are reported elsewhere."""


def _few_shot(task: Task) -> Task:
    form = few_shot_form(task)
    if form is None:
        raise TfbertError(
            f"few_shot learns classes or multi-label tags, and this is {task.name}. Remove it, or "
            f"set {option('task')}."
        )
    return form(task.labels)


def _in_blocks(config: RunConfig, data: LabelledData) -> LabelledData:
    checkpoint = _open_model(config, data.task)
    preprocessor = inherit_preprocessor(config, checkpoint, data.task, data.train, _quietly)
    train = preprocessor.in_blocks(data.train)
    if len(train) > len(data.train):
        say("Blocks", f"{len(train):,}, of up to {preprocessor.max_length} tokens each")
    return data._replace(train=train, eval=data.eval and preprocessor.in_blocks(data.eval))


def _check_data(config: RunConfig, data: LabelledData) -> HeldOut | None:
    """Name every mistake that shows without the model, and choose any rows to hold out."""
    task = data.task
    if config.label_smoothing and not task.smooths_labels:
        raise TfbertError(
            f"{task.name} has no labels to smooth. Remove {option('label_smoothing')}."
        )
    if config.mine_negatives:
        require_minable(task, data.train)
    if config.tune_thresholds:
        require_thresholds(task)
    targets = task.labels.targets(data.train)
    class_weights(config.class_weights, task, targets)
    held = None
    if config.folds and config.folds > len(targets):
        raise TfbertError(f"there are {config.folds} folds for {len(targets)} rows. Use fewer.")
    if config.folds and config.fold:
        held = held_out(config, task.labels, data.train, targets)
        say("Eval", f"fold {config.fold} of {config.folds}, with {len(held.eval):,} rows")
    elif data.eval is None and config.holdout:
        held = held_out(config, task.labels, data.train, targets)
        say("Eval", f"no eval file, so {len(held.eval):,} rows are held out ({held.how})")
    held_rows = held.eval if held and config.holdout_by == "row" else None
    for warning in shared_texts(data.train, data.eval, held_rows):
        caveat(warning)
    for warning in data_warnings(task.labels, data.train, targets):
        warn(warning)
    return held


def _open_model(config: RunConfig, task: Task) -> Checkpoint:
    checkpoint = open_checkpoint(config.model, config.revision).with_dropout(config.dropout)
    checkpoint = task.adapted(checkpoint, config.pooling)
    layers = checkpoint.architecture.num_layers
    if config.freeze_layers > layers:
        raise TfbertError(
            f"freeze_layers is {config.freeze_layers}, but the model has {layers}. Lower it."
        )
    if checkpoint.architecture.shares_layers and 0 < config.freeze_layers < layers:
        raise TfbertError(
            f"the layers of {config.model} share their weights. Set {option('freeze_layers')} to "
            f"0 or {layers}."
        )
    checkpoint.require_precision(config.precision)
    checkpoint.require_head(task.head, task.name)
    return checkpoint


def _in_the_heads_order(spec: ModelSpec) -> Task:
    """Keep a published classifier's order of outputs, on which other code may rely."""
    labels = spec.task.labels
    outputs = range(len(spec.kept))
    if labels.numbered or set(spec.kept) != set(outputs):
        return spec.task
    names = tuple(labels.names[spec.kept.index(output)] for output in outputs)
    return spec.task.with_labels(names=names)


def _tokenize(examples: Examples, task: Task, preprocessor: Preprocessor) -> TokenizedSplit:
    split = preprocessor.tokenize_split(examples, task.labels.targets(examples), use_cache=True)
    for warning in preprocessor.warnings(split.tokens, split.targets, examples.table.source):
        warn(warning)
    return split


def _choices(
    config: RunConfig, task: Task, train: Examples, preprocessor: Preprocessor
) -> dict[str, Any]:
    """Return the settings that were left to tfbert, as the run's config.yaml records them."""
    labels = task.labels
    return {
        **preprocessor.settings,
        "text": train.text_names,
        "label": train.label_names or (config.label if config.label == NO_LABEL else ()),
        "label_names": labels.names if labels.numbered else train.table.reading.label_names,
        "task": task.name,
        "prefix": preprocessor.prefix or config.prefix,  # "" keeps a run's own from coming back
        "learning_rate": config.learning_rate or _learning_rate(config, preprocessor.checkpoint),
        "batching": "pack" if config.batching == "auto" else config.batching,
        **task.columns.settled_reading(train),
    }


def _portable_sources(config: RunConfig, tables: dict[str, Table]) -> dict[str, Any]:
    """Return the model and the data under names that hold in any working folder."""
    sources = {}
    for name, model in (("model", config.model), ("teacher", config.teacher)):
        if model and local_folder(model):
            sources[name] = settled_name(model)
    for name in DATA:
        source = getattr(config, name)
        if source and name not in tables:
            sources[name] = portable(source)
    return sources


def _metric(name: str | None, task: Task, code: UserCode) -> str:
    known = (*task.scores.names(), LOSS.name, *code.metrics)
    if name and name not in known:
        raise TfbertError(
            f"{task.name} has no metric {name!r}.{nearest(name, known)} Choose from "
            f"{listing(known)}."
        )
    return name or known[0]


def _learning_rate(config: RunConfig, checkpoint: Checkpoint) -> float:
    architecture = checkpoint.architecture
    return checkpoint.family.learning_rates.choose(
        architecture.width,
        uses_lora=bool(config.lora_rank),
        is_encoder_frozen=config.freeze_layers == architecture.num_layers,
    )
