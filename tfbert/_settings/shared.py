"""The settings that every task has, in a dataclass for each topic of `tfbert train --help`."""

import codecs
from dataclasses import MISSING, dataclass, fields, replace
from typing import Any, ClassVar

from tfbert._base.errors import listing
from tfbert._settings import rules
from tfbert._settings.rules import (
    ANY_TEXT,
    COLUMN,
    SIZE,
    SWITCH,
    choice,
    number,
    one_of,
    setting,
    whole,
    words,
)


def _is_delimiter(value: str) -> bool:
    return value in ("tab", "\\t", "none") or (len(value) == 1 and value not in '"\r\n')


def _is_encoding(name: str) -> bool:
    try:
        "".encode(codecs.lookup(name).name)  # also refuses codecs that are not for text
    except LookupError:
        return False
    return True


_DATA = rules.text("DATA")
_MODEL = rules.text("MODEL")
_NAME = rules.text("NAME")
_COUNT = whole(least=1)
_SHARE = number(below=1)
_WEIGHT = number().where(lambda weight: weight <= 1, "a number from 0 to 1")
_RATE = number().where(lambda rate: rate > 0, "a number above 0, such as 3e-5")
_DELIMITER = rules.text("CHAR").where(_is_delimiter, "one character, 'tab' or 'none'")
_QUOTE = rules.text("CHAR").where(lambda quote: len(quote) == 1 and quote.strip(), "one character")
_ENCODING = _NAME.where(_is_encoding, "a known encoding, such as utf-8 or latin-1")
_PRECISIONS = ("auto", "float32", "int16", "bfloat16", "float16")
_TRAINING_PRECISION = replace(
    one_of(*_PRECISIONS), wanted=f"one of {listing(_PRECISIONS)}. int8 is for predict and evaluate"
)
PREDICTION_PRECISION = one_of(*_PRECISIONS, "int8")


@dataclass(frozen=True, kw_only=True)
class Common:
    topics: ClassVar[tuple[str, ...]] = ("common",)  # the words after --help that show these

    model: str = setting(MISSING, _MODEL, "a Hugging Face id, a checkpoint folder or a run folder")
    train: str = setting(
        MISSING, _DATA, "the labelled file, pattern, folder or tfds:NAME to learn from"
    )
    eval: str | None = setting(
        None, _DATA, "the labelled file to score on (default: a held-out part of train)"
    )
    text: tuple[str, ...] = setting(
        (),
        words("COL"),
        "the text column, two for a pair, or more with negatives: names or 0-based numbers",
    )
    label: tuple[str, ...] = setting(
        (), words("COL"), "the label column, or several columns of 0 and 1"
    )
    task: str = "auto"  # RunConfig declares its choices, which the tasks' registry has
    few_shot: bool | None = setting(
        None, SWITCH, "learn classes or tags from a few rows each, starting from an embedder"
    )
    epochs: int = setting(3, _COUNT, "passes over the data")
    batch_size: int = setting(32, _COUNT, "examples in each optimizer step")
    learning_rate: float | None = setting(
        None, _RATE, "AdamW's peak rate (default: chosen by the model's size)"
    )
    max_length: int | None = setting(
        None,
        whole(least=3),
        "tokens kept of each example (default: a run's own, or the model's limit up to 512)",
    )
    seed: int = setting(42, whole(below=2**31), "fixes the split, order, new head and dropout")


@dataclass(frozen=True, kw_only=True)
class FileSettings:
    topics: ClassVar[tuple[str, ...]] = ("files",)

    delimiter: str | None = setting(
        None, _DELIMITER, "the character between columns, 'tab', or 'none' for one column"
    )
    quoting: str = choice(
        'whether quotes enclose fields; backslash: they do, and \\" stands for one',
        *("auto", "on", "off", "backslash"),
    )
    quote: str | None = setting(None, _QUOTE, "the character that encloses fields")
    header: str = choice("whether the first row names the columns", "auto", "yes", "no")
    skip_lines: int | None = setting(
        None, whole(below=10**6), "lines above the table (default: a title is detected)"
    )
    ragged: str = choice("what to do with rows of another width", "mend", "skip", "refuse")
    encoding: str | None = setting(None, _ENCODING, "the files' encoding, such as latin-1")
    sheet: str | None = setting(None, _NAME, "the xlsx sheet, or the JSON key, that holds the rows")
    download: bool = setting(False, SWITCH, "let TFDS fetch a data set that is not prepared")
    layout: str = choice(
        "plain takes columns as they are, never as an annotation tool's export or a word a row; "
        "prefixed puts each row's prefix column before its source",
        *("auto", "plain", "prefixed"),
    )


@dataclass(frozen=True, kw_only=True)
class LabelSettings:
    topics: ClassVar[tuple[str, ...]] = ("classification", "multilabel", "regression", "tagging")

    label_names: tuple[str, ...] = setting(
        (), words("NAME"), "names for the labels 0, 1, 2 ..., or a file with one name a line"
    )
    missing_labels: str = choice(
        "labels such as NA, - or #N/A: skip their rows, keep them, or keep only common ones",
        *("auto", "skip", "keep", "keep_common"),
    )
    repair_labels: str = choice(
        "repair faulty tags, offsets and scores; off takes them as written", "on", "off"
    )
    thousands: str = choice(
        "the mark between thousands in numeric labels", "auto", "none", "comma", "point"
    )
    head: str = choice(
        "the checkpoint's trained head: kept where its meaning holds, kept by label name, or new",
        *("auto", "by_name", "new"),
    )
    prior_bias: bool = setting(
        False, SWITCH, "start a new head at the labels' base rates; helps with many rare labels"
    )
    class_weights: tuple[str, ...] = setting(
        (), words("LABEL=X"), "weights in the training loss: 'balanced', or as in spam=3"
    )
    sample_weight: str | None = setting(
        None, COLUMN, "the column with each row's weight in the training loss"
    )
    label_smoothing: float = setting(
        0.0, _SHARE, "share of each training target that is spread over all labels"
    )
    tune_thresholds: bool | None = setting(
        None,
        SWITCH,
        "give each label, or two classes, the threshold of the best F1 on the eval set",
    )


@dataclass(frozen=True, kw_only=True)
class TextSettings:
    topics: ClassVar[tuple[str, ...]] = ("texts", "embedding", "mlm", "qa", "seq2seq")

    long_texts: str | None = setting(
        None,
        one_of("head", "head_tail", "windows", "blocks"),
        "what is read of a longer text (default: head; tagging has windows, and mlm blocks)",
    )
    overlap: int | None = setting(
        None, whole(), "tokens that neighbouring windows share (default: a quarter of max_length)"
    )
    prefix: str | None = setting(
        None,
        ANY_TEXT,
        "words before each text, such as 'summarize:' or 'query: ' (default: the model's prompt)",
    )


@dataclass(frozen=True, kw_only=True)
class SearchSettings:
    topics: ClassVar[tuple[str, ...]] = ("embedding", "ranking")

    pooling: str | None = setting(
        None,
        one_of("mean", "cls"),
        "how an encoder's tokens become one vector (default: the embedder's own)",
    )
    group: str | None = setting(
        None, COLUMN, "ranking: the column that the rows of one query share (default: its text)"
    )
    corpus: str | None = setting(
        None, _DATA, "the documents to search in the final evaluation, and for mine_negatives"
    )
    mine_negatives: int | None = setting(
        None, whole(1, below=101), "mine N hard negatives for each query before training"
    )
    largest_score: float | None = setting(
        None,
        number(),
        "embedding: the score that is a cosine of 1 (default: train's largest; 0: each file's)",
    )


@dataclass(frozen=True, kw_only=True)
class TeacherSettings:
    topics: ClassVar[tuple[str, ...]] = ("distillation",)

    teacher: str | None = setting(None, _MODEL, "a trained model whose probabilities this learns")
    unlabelled: str | None = setting(None, _DATA, "more texts, for the teacher to label")
    teacher_weight: float = setting(
        0.5, _WEIGHT, "the teacher's share in the target of a row that has a label"
    )


@dataclass(frozen=True, kw_only=True)
class ScoringSettings:
    topics: ClassVar[tuple[str, ...]] = ("scoring",)

    holdout: float = setting(
        0.1, _SHARE, "share of train held out when there is no eval; 0 scores nothing"
    )
    holdout_by: str = choice(
        "text keeps the copies of a text on one side of a holdout or a fold", "text", "row"
    )
    folds: int | None = setting(
        None, whole(least=2), "also cross-validate, with a further run for each of N folds"
    )
    fold: int | None = setting(None, _COUNT, "train only this one of the folds, from 1")
    metric: str | None = setting(
        None, _NAME, "the score that picks the best epoch (default: the task's first)"
    )
    early_stopping: int | None = setting(
        None, _COUNT, "stop after this many epochs without a better score"
    )
    keep_best: bool = setting(False, SWITCH, "save the best epoch's weights, not the last's")


@dataclass(frozen=True, kw_only=True)
class TrainingSettings:
    topics: ClassVar[tuple[str, ...]] = ("training",)

    revision: str | None = setting(
        None, _NAME, "a branch, tag or commit of a Hugging Face id (default: main)"
    )
    max_steps: int | None = setting(
        None, _COUNT, "train for exactly this many steps, whatever the epochs"
    )
    weight_decay: float = setting(0.01, number(), "AdamW's decay; none on biases and norms")
    warmup: float = setting(0.1, _SHARE, "share of the steps in which the rate rises")
    clip_norm: float = setting(1.0, number(), "limit of the gradient's global norm; 0 for none")
    dropout: float | None = setting(
        None, _SHARE, "one rate for all dropout (default: the checkpoint's rates)"
    )
    freeze_embeddings: bool = setting(False, SWITCH, "do not train the embeddings")
    freeze_layers: int = setting(0, whole(), "do not train the embeddings or the lowest N layers")
    lora_rank: int | None = setting(
        None, whole(1, below=1025), "train only the head and LoRA adapters of this rank"
    )


@dataclass(frozen=True, kw_only=True)
class LoggingSettings:
    topics: ClassVar[tuple[str, ...]] = ("logging",)

    log_every: int = setting(10, _COUNT, "steps between lines of history.jsonl")
    tensorboard: bool = setting(False, SWITCH, "log to the run's tensorboard folder too")
    mlflow: bool = setting(False, SWITCH, "log the finished run and its model to MLflow")
    checkpoint_every: int | None = setting(
        None, _COUNT, "steps between checkpoints (default: by time alone)"
    )
    checkpoint_minutes: float = setting(10.0, number(), "minutes between checkpoints; 0 for none")
    keep_checkpoints: int = setting(2, _COUNT, "how many of the last checkpoints stay")


@dataclass(frozen=True, kw_only=True)
class MemorySettings:
    """These change a result by rounding alone."""

    topics: ClassVar[tuple[str, ...]] = ("memory",)

    memory_limit: str | None = setting(
        None, SIZE, "the most memory to use, such as 7GiB (default: what is free)"
    )
    micro_batches: int | None = setting(
        None, _COUNT, "split each step into this many parts (default: as few as fit)"
    )
    recompute: str = choice("recompute activations to save memory", "auto", "on", "off")


@dataclass(frozen=True, kw_only=True)
class SpeedSettings:
    topics: ClassVar[tuple[str, ...]] = ("speed",)

    batching: str = choice("how examples share a step", "auto", "pack", "bucket", "fixed")
    length_multiple: int = setting(8, whole(1, below=513), "rows' widths round up to this")
    precision: str = setting("auto", _TRAINING_PRECISION, "type of matrix multiplications")
    xla: str = choice("whether to compile with XLA", "auto", "on", "off")
    device: str = choice("where to run; gpu never falls back to the CPU", "auto", "cpu", "gpu")


# A dataclass takes the fields of its last base first.
@dataclass(frozen=True, kw_only=True)
class Settings(
    SpeedSettings,
    MemorySettings,
    LoggingSettings,
    TrainingSettings,
    ScoringSettings,
    TeacherSettings,
    SearchSettings,
    TextSettings,
    LabelSettings,
    FileSettings,
    Common,
):
    """The part of a RunConfig that code outside the tasks may read."""


def names_of(*groups: Any) -> tuple[str, ...]:
    return tuple(each.name for group in groups for each in fields(group))


FILE_READING = names_of(FileSettings)
READING = (*FILE_READING, "missing_labels", "repair_labels", "thousands", "largest_score", "group")
DATA = ("train", "eval", "unlabelled", "corpus")
RUNTIME = ("precision", "xla", "device")
LOGGING = names_of(LoggingSettings)
MEMORY = names_of(MemorySettings)
