"""A student's data: its labels mixed with a teacher's probabilities, and texts without labels."""

import hashlib
import json
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from tfbert._base.console import caveat, say
from tfbert._base.errors import TfbertError, listing
from tfbert._base.options import option
from tfbert._config.run_config import RunConfig
from tfbert._contracts.job import TeacherResults
from tfbert._contracts.label_names import by_name, locate
from tfbert._contracts.preprocessor import Preprocessor
from tfbert._contracts.task import Task
from tfbert._data.batching.tokenized_split import TokenizedSplit
from tfbert._data.columns.assignment import NoLabel
from tfbert._data.columns.examples import Examples, Probabilities, Texts, select_examples
from tfbert._data.readers.sources import read_table
from tfbert._data.readers.table import Reading, Table
from tfbert._tasks.data_warnings import text_codes
from tfbert._tasks.labelled import LabelledData, read_labelled, with_eval
from tfbert._tasks.registry import task_named
from tfbert._tasks.soft_labels import with_probabilities
from tfbert._training.teacher import Teacher, TeacherOutputs

_TIMED_TEXTS = 256


@dataclass(frozen=True)
class Distillation:
    teacher: Teacher
    data: LabelledData  # with the teacher's labels, if it had none
    has_labels: bool
    unlabelled: Examples | None
    outputs: TeacherOutputs  # for the training file's examples, and then the eval file's
    timed: Texts

    @classmethod
    def read(cls, config: RunConfig, tables: dict[str, Table]) -> Self:
        teacher = Teacher.open(config)
        its_task = teacher.spec.task
        try:
            data = read_labelled(config, tables)
        except NoLabel:
            kind = task_named(its_task.name)
            task = kind.with_names(its_task.labels.names, its_task.labels.numbered)
            data = with_eval(config, tables, task, _texts_of(tables["train"], config.text), say)
        if data.task.name != its_task.name:
            raise TfbertError(
                f"the data is for {data.task.name}, and the teacher does {its_task.name}. Set "
                f"{option('task')}, or choose another {option('teacher')}."
            )
        trained_on = teacher.spec.checkpoint.inference_config.text
        if trained_on and len(trained_on) != len(data.train.texts):
            raise TfbertError(
                f"the teacher reads {len(trained_on)} texts a row. Give {option('text')} as many."
            )
        _output_order(its_task, data.task, is_first=True)
        unlabelled = _read_unlabelled(config, tables, data.train)

        texts = _joined([each.texts for each in (data.train, data.eval) if each])
        timed = tuple(column[:_TIMED_TEXTS] for column in texts)
        outputs = teacher.outputs(texts, timed)
        has_labels = bool(data.train.labels)
        if not has_labels:
            values = data.task.labels.scores_of(outputs.logits[: len(data.train)])
            given = Probabilities(values, list(data.task.labels.names), columns=())
            data = data._replace(train=with_probabilities(data.train, given, data.task.name))
            if data.eval is None and config.holdout:
                caveat(
                    "the held-out rows have the teacher's labels, so their scores show agreement."
                )
        return cls(teacher, data, has_labels, unlabelled, outputs, timed)

    def with_teachers_targets(
        self,
        train: TokenizedSplit,
        scored: TokenizedSplit | None,
        task: Task,
        preprocessor: Preprocessor,
    ) -> TokenizedSplit:
        """Return `train` with the teacher's probabilities, and with any unlabelled texts added."""
        order = _output_order(self.teacher.spec.task, task)
        soft = task.labels.scores_of(self.outputs.logits[train.rows][:, order])
        if self.has_labels:
            share = self.teacher.config.teacher_weight
            soft = share * soft + (1 - share) * _given_probabilities(train, len(order))
        train = replace(train, soft_targets=soft.astype(np.float32))
        if self.unlabelled is None:
            return train

        texts = self.unlabelled.texts
        logits = self.teacher.outputs(texts).logits[:, order]
        kept = _not_scored(texts, scored)
        more = task.labels.scores_of(logits[kept])
        likeliest = more > 0.5 if train.targets.ndim == 2 else more.argmax(axis=1).astype(np.int32)
        own_texts = tuple(column.take(train.rows) for column in train.source)
        source = _joined([own_texts, tuple(column.take(kept) for column in texts)])
        weights = train.weights
        return TokenizedSplit(
            tokens=preprocessor.tokens(source, use_cache=True),
            targets=np.concatenate([train.targets, likeliest]),
            source=source,
            rows=np.arange(len(source[0])),
            weights=None if weights is None else np.pad(weights, (0, len(kept)), constant_values=1),
            soft_targets=np.concatenate([soft, more], dtype=np.float32),
        )

    def results(self, scored: TokenizedSplit | None, task: Task) -> TeacherResults:
        spec = self.teacher.spec
        scores = None
        if scored:
            rows = scored.rows + (len(self.data.train) if self.data.eval else 0)
            logits = self.outputs.logits[rows][:, _output_order(spec.task, task)]
            scores = task.scores.compute(logits, scored.targets)
        # The teacher's rounding depends on the machine, so a resume compares its inputs instead.
        digest = hashlib.sha256(json.dumps(spec.checkpoint.config, sort_keys=True).encode())
        if self.has_labels:
            digest.update(task.labels.targets(self.data.train).tobytes())
        return TeacherResults(
            parameters=sum(spec.sizes.values()),
            scores=scores,
            texts_per_second=self.outputs.texts_per_second,
            timed=self.timed,
            digest=digest.hexdigest(),
            weights_digest=self.teacher.weights_digest(),
        )


def _output_order(teacher: Task, student: Task, is_first: bool = False) -> list[int]:
    """Return the teacher's output for each of the student's. Only the first call may warn."""
    its = teacher.labels
    names = list(student.labels.names)
    outputs = by_name(its.names, names)
    if None in outputs and is_first:
        outputs = locate(its.names, its.numbered, names)
    elif None in outputs:
        outputs = by_name(tuple(map(str, range(len(its)))), names)
    if len(outputs) != len(its) or set(outputs) != set(range(len(its))):
        raise TfbertError(
            f"the teacher's labels are {listing(its.names)}, and the data's are {listing(names)}. "
            "Give rows of each of its labels, under its names."
        )
    return [output for output in outputs if output is not None]


def _given_probabilities(train: TokenizedSplit, labels: int) -> np.ndarray:
    if train.soft_targets is not None:
        return train.soft_targets
    return train.targets.astype(float) if train.targets.ndim == 2 else np.eye(labels)[train.targets]


def _texts_of(table: Table, text: tuple[str, ...]) -> Examples:
    return select_examples(table, text, None, lambda column: False)


def _read_unlabelled(
    config: RunConfig, tables: dict[str, Table], train: Examples
) -> Examples | None:
    if not config.unlabelled:
        return None
    names = train.text_names
    reading = Reading(download=config.download, may_be_lines=len(names) == 1, text_names=names)
    table = tables.get("unlabelled") or read_table(config.unlabelled, reading)
    is_alike = len(table.names) == len(train.table.names) or not any(map(str.isdecimal, names))
    has_names = is_alike and all(table.find(name) is not None for name in names)
    examples = _texts_of(table, names if has_names else ())
    if len(examples.texts) != len(names):
        raise TfbertError(
            f"{table.source} needs the text columns of {option('train')}: {listing(names)}."
        )
    say("Unlabelled", f"{len(examples):,} rows of {table.source} ({table.how})")
    return examples


def _not_scored(texts: Texts, scored: TokenizedSplit | None) -> np.ndarray:
    """Return the rows whose texts are not in the eval set. The others would flatter its scores."""
    count = len(texts[0])
    if not scored:
        return np.arange(count)
    codes = text_codes([texts, tuple(column.take(scored.rows) for column in scored.source)])
    kept = np.flatnonzero(~np.isin(codes[:count], codes[count:]))
    if len(kept) < count:
        say("Unlabelled", f"{count - len(kept):,} texts are in the eval set too, and are left out")
    return kept


def _joined(parts: list[Texts]) -> Texts:
    by_column = zip(*parts, strict=True)
    return tuple(pa.chunked_array([c for part in own for c in part.chunks]) for own in by_column)
