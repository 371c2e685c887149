"""A trained model at work on new data. TensorFlow loads only when the data has been checked."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from tfbert._base.console import counter, say, warn
from tfbert._base.errors import TfbertError
from tfbert._base.imports import while_importing
from tfbert._checkpoints.checkpoint import open_checkpoint
from tfbert._checkpoints.usage import Usage
from tfbert._config.run_config import PREPROCESSING
from tfbert._data.batching.tokens import Tokens, chunks
from tfbert._data.columns.assignment import Assignment
from tfbert._data.columns.examples import Examples, Texts, lacks_text, tell_unused
from tfbert._data.columns.layouts.arrange import arranged
from tfbert._data.columns.positions import positions_hold_text
from tfbert._data.columns.roles import TEXT_FLAG
from tfbert._data.columns.token_ids import are_ids
from tfbert._data.readers.header import TOKEN_IDS_NAME
from tfbert._data.readers.records import FROM_PYTHON
from tfbert._data.readers.sources import locate, open_source
from tfbert._data.readers.table import SCORING, Chunks, Reading, Table, is_list, join
from tfbert._families.heads import SEQUENCE_CLASSIFICATION
from tfbert._families.weights import Arrays, lay_out_as_ours
from tfbert._inference.agreement import report_agreement
from tfbert._inference.selection import Records, id_keys, rows_within, shard_rows, with_ids
from tfbert._inference.survey import survey
from tfbert._memory.budget import find_budget, require_room_to_load
from tfbert._memory.plan import prediction_tokens
from tfbert._reports.mistake_sections import Scored
from tfbert._specs.model_spec import trained
from tfbert._tasks.labelled import with_class_names
from tfbert._tasks.preprocessor import Where
from tfbert._tasks.soft_labels import with_soft_labels
from tfbert._tasks.task import Task

if TYPE_CHECKING:
    from tfbert._engine.predictor import Predictor

_TOKENS_IN_A_FLOAT32_BATCH = 1024  # in the check of int8
_CROSS_ENCODER_FIELDS = ("sbert_ce_default_activation_function", "sentence_transformers")

Predict = Callable[[Tokens], np.ndarray]


class Labeller(Protocol):
    """Gives texts other records than the model's own."""

    runs: int  # of the model, for each text
    record_fields: tuple[str, ...]

    def records(self, texts: Texts, predict: Predict) -> Records: ...


class Inference:
    def __init__(
        self,
        model: str,
        preprocessing: Mapping[str, Any],
        device: str,
        precision: str,
        xla: str,
        revision: str | None = None,
        memory_limit: str | None = None,
        pooling: str | None = None,
    ) -> None:
        """`preprocessing` has those PREPROCESSING settings that beat the run's."""
        checkpoint = open_checkpoint(model, revision)
        self.spec = trained(checkpoint, pooling)
        self.task = self.spec.task
        self._usage = checkpoint.usage
        if pooling and self._usage.task != self.task.name:  # its head's settings do not apply
            self._usage = Usage()
        checkpoint.require_precision(precision)
        if precision == "int8" and self.spec.architecture.decoder:
            raise TfbertError("int8 is for encoders, and this model generates. Remove --precision.")
        if precision == "int8" and self.task.reads_whole_vocabulary:
            raise TfbertError("int8 is not for a model that fills masks. Remove --precision.")
        self._owes_agreement = precision == "int8"
        stored = {name: getattr(self._usage, name) for name in PREPROCESSING}
        if preprocessing.keys() & {"max_length", "long_texts"}:
            stored["overlap"] = None
        self.preprocessor = self.task.preprocessor(
            self.spec.checkpoint, stored | dict(preprocessing)
        )
        self.spec = replace(self.spec, checkpoint=self.preprocessor.checkpoint)
        self.max_length = self.preprocessor.max_length
        self._wanted = (device, precision, xla)
        self._memory_limit = memory_limit

    @cached_property
    def predictor(self) -> "Predictor":
        require_room_to_load(self.spec.bytes)
        tensors = while_importing("tfbert._engine", self._read_weights)

        from tfbert._engine.build import load_network
        from tfbert._engine.predictors import predictor_for
        from tfbert._engine.runtime import choose_runtime

        runtime = choose_runtime(*self._wanted, self.spec.takes_float16)
        runtime.announce("pack")
        self.spec.describe()
        budget = find_budget(runtime.device, self._memory_limit, self.spec.bytes, runtime.pool())
        tokens = prediction_tokens(self.spec, self.preprocessor, budget)
        with runtime.scope():
            model = load_network(self.spec, tensors, runtime.precision)
            predictor = predictor_for(model, runtime, tokens, self.preprocessor)
        predictor.expects_small_calls = True
        return predictor

    def variant(self, task: Task | None = None, **preprocessing: Any) -> "Inference":
        """Return the same model for another of its tasks, or with other PREPROCESSING settings."""
        other = copy(self)
        other.task = task or self.task
        settings = self.preprocessor.settings | preprocessing
        if preprocessing or other.task.preprocessor_type is not self.task.preprocessor_type:
            other.preprocessor = other.task.preprocessor(self.spec.checkpoint, settings)
        other.spec = replace(self.spec, task=other.task, checkpoint=other.preprocessor.checkpoint)
        other.predictor = self.predictor
        if other.spec.architecture != self.spec.architecture:
            other.predictor = self.predictor.variant(other.spec.architecture, other.preprocessor)
        self._owes_agreement = False  # the variant now reports it
        return other

    def take_thresholds(self, task: Task) -> None:
        """Decide as `task` does from now on, in predictions, exports and saved copies."""
        self.task = task
        checkpoint = self.spec.checkpoint
        usage = replace(checkpoint.usage, thresholds=list(task.labels.thresholds))
        self.spec = replace(self.spec, task=task, checkpoint=replace(checkpoint, usage=usage))

    def _in_float32(self, tokens: Tokens) -> np.ndarray:
        """Return the outputs of a float32 copy of the model, which is not kept."""
        from tfbert._engine.build import load_network
        from tfbert._engine.predictors import predictor_for
        from tfbert._engine.runtime import choose_runtime

        runtime = choose_runtime("cpu", "float32", "off")
        with runtime.scope():
            model = load_network(self.spec, self._read_weights(), "float32")
        return predictor_for(model, runtime, _TOKENS_IN_A_FLOAT32_BATCH, self.preprocessor).outputs(
            tokens
        )

    def _read_weights(self) -> Arrays:
        tensors = self.spec.tensors(seed=0)
        lay_out_as_ours(self.spec.rows, tensors)
        return tensors

    @property
    def reads_pairs(self) -> bool:
        return len(self._trained_on) == 2 or self.task.columns.needs_pairs

    @property
    def reads_windows(self) -> bool:
        """Whether it reads all of a text, however long."""
        return self.preprocessor.long_texts == "windows"

    @property
    def reads_single_texts(self) -> bool:
        return len(self._trained_on) == 1 or bool(self.spec.architecture.embedder)

    @property
    def is_cross_encoder(self) -> bool:
        """Whether a published classifier shows that it was trained on pairs."""
        if self.task.head != SEQUENCE_CLASSIFICATION or self._usage.text:
            return False
        checkpoint = self.spec.checkpoint
        is_marked = not checkpoint.config.keys().isdisjoint(_CROSS_ENCODER_FIELDS)
        is_nli = any(name.lower().startswith("entail") for name in self.task.labels.names)
        return is_marked or is_nli or "cross-encoder" in checkpoint.source

    @property
    def _trained_on(self) -> list[str]:
        """The text columns, where they fix how many texts a row has. Token ids do not."""
        if not self.task.columns.joins_texts:
            return []
        names = self._usage.text[:2]  # any others held a ranker's negatives
        return [name for name in names if not TOKEN_IDS_NAME.fullmatch(name.casefold())]

    def open(
        self,
        data: Any,
        reading: dict[str, Any],
        is_labelled: bool = False,
        columns: tuple[str, ...] = (),
    ) -> Chunks:
        """A file that is unclear by itself is read as the training file was.

        `columns` are those that the user has named, which shows that the file is a table.
        """
        task = self.task
        needs_table = (is_labelled and task.columns.has_labels) or self.reads_pairs
        may_be_lines = not (needs_table or columns)
        purpose: dict[str, Any] = {
            "splits": SCORING,
            "for_prediction": not is_labelled,
            "wants_words": task.columns.reads_words and is_labelled,
            "wants_lines": task.columns.prefers_lines and may_be_lines,
            "may_be_lines": may_be_lines,
            "model_labels": task.labels.names,
            "text_names": (*columns, *self._usage.text),
        }
        reading = self._settled_reading | reading | purpose
        try:
            return open_source(data, Reading(**reading))
        except TfbertError as error:
            try:
                return open_source(data, Reading(**self._usage.reading | reading))
            except TfbertError:
                raise error from None

    @property
    def _settled_reading(self) -> dict[str, Any]:
        """What the training file decided for all later ones."""
        stored = self._usage.reading
        settled = {name: stored[name] for name in ("thousands", "largest_score") if name in stored}
        if stored.get("layout") == "prefixed":
            return settled | {"layout": "prefixed"}
        is_published = not self._usage.text
        return settled | {"takes_prefixes": is_published}

    def labelled(
        self,
        source: Chunks,
        text: tuple[str, ...],
        label: tuple[str, ...],
        task: Task | None = None,
    ) -> Examples:
        """Select examples by the given columns, or else by those of the training file."""
        task = task or self.task
        table = join(source())
        group = self._usage.reading.get("group")
        if group and not table.reading.group and self._reused(table, [group]):
            table = replace(table, reading=replace(table.reading, group=group))
        table = arranged(
            table,
            text or self._reused(table, self._usage.text),
            label or self._reused(table, self._usage.label),
            task.columns.reads_words,
        )
        reused_text = () if text else self._reused(table, self._usage.text)
        if positions_hold_text(table, reused_text):  # else the label's position is no guide either
            text = text or reused_text
            label = label or self._reused(table, self._usage.label)
        label = label or self._reused(table, list(task.labels.column_names))
        examples = task.columns.select(table, text, label)
        examples = with_soft_labels(examples, task.name, task.labels.numbered)
        examples = with_class_names(examples, task.labels.names)
        task.columns.check_inputs(table, [table.require(examples.text_names[0], "--text")])
        self.check(examples.texts, examples.where)
        self._require_pairs_for_a_cross_encoder(examples.texts[0], len(examples.texts))
        return examples

    def scored(self, examples: Examples) -> tuple[Scored, dict[str, Any]]:
        """Return the model's outputs for labelled examples, and their scores."""
        examples.describe(say)
        examples = self.preprocessor.in_blocks(examples)
        split = self.preprocessor.tokenize_split(examples, self.task.labels.targets(examples))
        with self._predicting(len(split)) as predict:
            outputs = predict(split.tokens)
        if split.truncated_targets:
            say("Truncated", f"{split.truncated_targets:,} targets, in the loss alone")
        scores = self.predictor.scores(self.task, split, outputs)
        return Scored(split, outputs, self.task.columns.as_text), scores

    def predict(
        self,
        source: Chunks,
        text: tuple[str, ...],
        id_columns: tuple[str, ...] = (),
        shard: tuple[int, int] = (0, 1),
        labeller: Labeller | None = None,
    ) -> Iterator[Records]:
        """A record for every row. The source is read twice: for its mistakes, and then for work."""
        first = next(source())
        ids = id_keys(first, id_columns, (labeller or self.task.labels).record_fields)
        names = first.names
        found = self.text_columns(first, text, id_columns, wants_one=bool(labeller))
        columns = found.under(TEXT_FLAG)
        if len(columns) > (1 if labeller else 2):
            kind = "--labels are for single texts" if labeller else "predict reads texts or pairs"
            raise TfbertError(f"{kind}. Give --text fewer columns.")
        self.task.columns.check_inputs(first, columns)
        if not labeller:
            first_texts = self.task.columns.cells(first, columns)
            self.check(first_texts, first.at)
            self._require_pairs_for_a_cross_encoder(first_texts[0], len(columns))
            for warning in self.preprocessor.input_warnings(first_texts):
                warn(warning)

        def tables() -> Iterator[Table]:
            return (table.with_columns(names) for table in source())

        check = _require_texts if labeller else self.check
        total = survey(self.task, tables(), columns, list(ids.values()), check)
        tell_unused(say, found.unused)
        block = shard_rows(total, *shard)
        runs = labeller.runs if labeller else 1
        label = labeller.records if labeller else self.records

        def records() -> Iterator[Records]:
            with self._predicting(len(block) * runs) as predict:
                for table, rows in rows_within(block, tables()):
                    texts = tuple(cells[rows] for cells in self.task.columns.cells(table, columns))
                    is_null = lacks_text(texts)
                    for faulty in table.faults.values():
                        is_null |= np.isin(np.arange(len(table))[rows], faulty)
                    by_chunk = (label(chunk, predict) for chunk in chunks(texts, runs))
                    yield from with_ids(by_chunk, table, rows, ids, is_null)

        return records()

    def records(self, texts: Texts, predict: Predict) -> Records:
        return self.task.labels.records(predict(self.preprocessor.tokens(texts)), texts)

    def text_columns(
        self,
        table: Table,
        text: tuple[str, ...],
        id_columns: tuple[str, ...] = (),
        wants_one: bool = False,
    ) -> Assignment:
        if not text and table.how == FROM_PYTHON and table.names == ("0", "1") and not id_columns:
            text = table.names  # a list of pairs
        reused = () if text else self._reused(table, self._usage.text[:2])
        if reused and not wants_one and positions_hold_text(table, reused):
            text = reused
        return self.task.columns.to_predict(table, text, id_columns)

    def outputs(self, texts: Texts) -> Iterator[np.ndarray]:
        """Yield the model's outputs, a chunk of texts at a time."""
        with self._predicting(len(texts[0])) as predict:
            for chunk in chunks(texts):
                yield predict(self.preprocessor.tokens(chunk))

    @contextmanager
    def _predicting(self, total: int) -> Iterator[Predict]:
        """Show progress through `total` texts, and at the end say how many were cut."""
        predictor = self.predictor
        truncated = 0
        cut_outputs = 0

        def predict(tokens: Tokens) -> np.ndarray:
            nonlocal truncated, cut_outputs
            outputs = predictor.outputs(tokens, advance)
            if self._owes_agreement:
                self._owes_agreement = False
                report_agreement(self.task, tokens, outputs, self._in_float32)
            truncated += int(tokens.truncated.sum())
            cut_outputs += self.preprocessor.count_cut_outputs(outputs)
            return outputs

        with counter("Predicting", total) as advance:
            yield predict
        if truncated:
            say("Truncated", f"{truncated:,} of {total:,} texts, at {self.max_length} tokens")
        if cut_outputs:
            warn(self.preprocessor.cut_outputs_warning(cut_outputs, total))

    def _reused(self, table: Table, names: list[str]) -> tuple[str, ...]:
        """The run's columns, if the table has them. A number holds only in a table of its kind."""
        is_alike = len(table.names) == self._usage.columns
        known = {name.strip().casefold() for name in table.names}
        if all(name.casefold() in known and (is_alike or not name.isdecimal()) for name in names):
            return tuple(names)
        return ()

    def check(self, texts: Texts, where: Where) -> int:
        """Return how many rows of token ids lack their start token."""
        if len(texts) > 2 and self.task.columns.joins_texts:
            raise TfbertError("text names 3 columns; give one, or two for a pair.")
        if self._trained_on and len(self._trained_on) != len(texts) and not are_ids(texts[0]):
            kind = "pairs of texts" if self.reads_pairs else "single texts"
            fix = "two columns" if self.reads_pairs else "one column"
            raise TfbertError(
                f"this model was trained on {kind}. Give it {fix}, named with --text."
            )
        return self.preprocessor.check(texts, where)

    def _require_pairs_for_a_cross_encoder(self, first_column: Any, columns: int) -> None:
        if columns == 1 and self.is_cross_encoder and not are_ids(first_column):
            raise TfbertError(
                "this model is a cross-encoder, which reads two texts together. Give pairs, with "
                "--pair or two --text columns."
            )


def _require_texts(texts: Texts, where: Where) -> int:
    if is_list(texts[0]):
        raise TfbertError("--labels need texts, and not token ids. Choose a column with --text.")
    return 0


def require_file(data: str) -> None:
    try:
        locate(data)
    except (TfbertError, OSError, ValueError) as error:
        raise TfbertError(f"{error} To predict one text, put it in a list.") from None
