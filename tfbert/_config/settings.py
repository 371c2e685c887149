"""RunConfig: the one source of YAML keys, flags and their help."""

import codecs
from collections.abc import Collection, Iterable
from dataclasses import MISSING, dataclass, field, fields, replace
from typing import Any

from tfbert._base.errors import TfbertError, listing, nearest
from tfbert._config.rules import Rule

# Groups of settings, for the commands that take only some.
FILE_READING = (
    "delimiter",
    "quoting",
    "quote",
    "header",
    "skip_lines",
    "ragged",
    "encoding",
    "sheet",
    "download",
    "layout",
)
READING = (*FILE_READING, "missing_labels", "repair_labels", "thousands", "largest_score", "group")
DATA = ("train", "eval", "unlabelled")
RUNTIME = ("precision", "xla", "device")
LOGGING = ("log_every", "tensorboard", "checkpoint_every", "checkpoint_minutes", "keep_checkpoints")
# How a run fits into memory. These change a result by rounding alone.
FITTING = ("memory_limit", "micro_batches", "recompute")
# How a model is given its texts. A run stores these, and `evaluate` and `predict` may change them.
PREPROCESSING = (
    "max_length",
    "long_texts",
    "overlap",
    "prefix",
    "max_target_length",
    "beams",
    "max_answer_length",
    "allow_no_answer",
)

_NAMED_DELIMITERS = ("tab", "\\t", "none")


class NotGiven(str):
    """A setting's default, which equals the same word given by a user but can be told from it."""


def _setting(default: Any, *args: Any, **kwargs: Any) -> Any:
    """Declare a field of RunConfig. The arguments after the default are those of `Rule`."""
    return field(default=default, metadata={"rule": Rule(*args, **kwargs)})


def _choice(help: str, *choices: str) -> Any:
    """Declare a field that takes one of `choices`. The first is the default."""
    return _setting(choices[0], help, "choice", choices=choices)


@dataclass(frozen=True, kw_only=True)
class RunConfig:
    """Every setting of a training run. `None`, `()` and `"auto"` leave the choice to tfbert."""

    model: str = _setting(
        MISSING, "a Hugging Face id, a checkpoint folder or a run folder", "text", "MODEL"
    )
    revision: str | None = _setting(
        None, "a branch, tag or commit of a Hugging Face id (default: main)", "text", "NAME"
    )
    train: str = _setting(
        MISSING, "the labelled file, pattern, folder or tfds:NAME to learn from", "text", "DATA"
    )
    eval: str | None = _setting(
        None, "the labelled file to score on (default: a held-out part of train)", "text", "DATA"
    )
    holdout: float = _setting(
        0.1, "share of train held out when there is no eval; 0 scores nothing", "number", below=1
    )
    holdout_by: str = _choice(
        "text keeps the copies of a text on one side of a holdout or a fold", "text", "row"
    )
    folds: int | None = _setting(
        None, "also cross-validate, with a further run for each of K folds", "whole", "K", least=2
    )
    fold: int | None = _setting(None, "train only this one of the folds, from 1", "whole", least=1)
    text: tuple[str, ...] = _setting(
        (),
        "the text column, two for a pair, or more with negatives: names or 0-based numbers",
        "list",
        "COL",
    )
    label: tuple[str, ...] = _setting((), "the label column, or several of 0 and 1", "list", "COL")
    label_names: tuple[str, ...] = _setting(
        (), "names for the labels 0, 1, 2 ..., or a file with one name a line", "list", "NAME"
    )
    task: str = _choice(
        "what to predict",
        *("auto", "classification", "multilabel", "regression", "tagging", "seq2seq"),
        *("embedding", "ranking", "qa", "mlm"),
    )
    group: str | None = _setting(
        None,
        "ranking: the column that the rows of one query share (default: its text)",
        "text",
        "COL",
    )
    few_shot: bool | None = _setting(
        None, "learn classes or tags from a few rows each, starting from an embedder", "switch"
    )
    pooling: str | None = _setting(
        None,
        "how an encoder's tokens become one vector (default: the embedder's own)",
        "choice",
        choices=("mean", "cls"),
    )
    teacher: str | None = _setting(
        None, "a trained model whose probabilities this one learns", "text", "MODEL"
    )
    unlabelled: str | None = _setting(None, "more texts, for the teacher to label", "text", "DATA")
    teacher_weight: float = _setting(
        0.5, "the teacher's share in the target of a row that has a label", "number"
    )
    missing_labels: str = _choice(
        "skip rows labelled NA, - or #N/A, keep those as classes, or keep only the common ones",
        *("auto", "skip", "keep", "keep_common"),
    )
    repair_labels: str = _choice("off takes tags, offsets and scores as written", "on", "off")
    thousands: str = _choice(
        "the mark between thousands in numeric labels", "auto", "none", "comma", "point"
    )
    largest_score: float | None = _setting(
        None,
        "embedding: the score that is a cosine of 1 (default: train's largest; 0: each file's)",
        "number",
    )
    head: str = _choice(
        "the checkpoint's trained head: kept where its meaning holds, kept by label name, or new",
        *("auto", "by_name", "new"),
    )

    delimiter: str | None = _setting(
        None, "the character between columns, 'tab', or 'none' for one column", "text", "CHAR"
    )
    quoting: str = _choice(
        'whether quotes enclose fields; backslash: they do, and \\" stands for one',
        *("auto", "on", "off", "backslash"),
    )
    quote: str | None = _setting(None, "the character that encloses fields", "text", "CHAR")
    header: str = _choice("whether the first row names the columns", "auto", "yes", "no")
    skip_lines: int | None = _setting(
        None, "lines above the table (default: a title is detected)", "whole", below=10**6
    )
    ragged: str = _choice("what to do with rows of another width", "mend", "skip", "refuse")
    encoding: str | None = _setting(None, "the files' encoding, such as latin-1", "text", "NAME")
    sheet: str | None = _setting(
        None, "the xlsx sheet, or the JSON key, that holds the rows", "text", "NAME"
    )
    download: bool = _setting(False, "let TFDS fetch a data set that is not prepared", "switch")
    layout: str = _choice(
        "plain takes columns as they are, never as an annotation tool's export or a word a row; "
        "prefixed puts each row's prefix column before its source",
        *("auto", "plain", "prefixed"),
    )

    epochs: int = _setting(3, "passes over the data", "whole", least=1)
    max_steps: int | None = _setting(
        None, "train for exactly this many steps, whatever the epochs", "whole", least=1
    )
    batch_size: int = _setting(32, "examples in each optimizer step", "whole", least=1)
    max_length: int | None = _setting(
        None,
        "tokens kept of each example (default: a run's own, or the model's limit up to 512)",
        "whole",
        least=3,
    )
    long_texts: str = _choice(
        "what is read of a longer text; tagging always has windows, and mlm blocks",
        *(NotGiven("head"), "head_tail", "windows", "blocks"),
    )
    overlap: int | None = _setting(
        None, "tokens that neighbouring windows share (default: a quarter of max_length)", "whole"
    )
    prefix: str | None = _setting(
        None,
        "seq2seq and embedders: words before each text, such as 'summarize:' or 'query: '",
        "text",
        "TEXT",
        may_be_empty=True,
    )
    max_target_length: int | None = _setting(
        None,
        "seq2seq: tokens in a target or an output (default: 256)",
        "whole",
        least=2,
        below=8193,
    )
    beams: int | None = _setting(
        None, "seq2seq: width of the beam search (default: 1, greedy)", "whole", least=1, below=33
    )
    max_answer_length: int | None = _setting(
        None, "qa: tokens in an answer (default: 30)", "whole", least=1, below=8193
    )
    allow_no_answer: bool | None = _setting(
        None, "qa: whether a question may get no answer (default: if training has such)", "switch"
    )
    learning_rate: float | None = _setting(
        None, "AdamW's peak rate (default: chosen by the model's size)", "number"
    )
    weight_decay: float = _setting(0.01, "AdamW's decay; none on biases and norms", "number")
    warmup: float = _setting(0.1, "share of the steps in which the rate rises", "number", below=1)
    clip_norm: float = _setting(1.0, "limit of the gradient's global norm; 0 for none", "number")
    dropout: float | None = _setting(
        None, "one rate for all dropout (default: the checkpoint's rates)", "number", below=1
    )
    prior_bias: bool = _setting(
        False, "start a new head at the labels' base rates; helps with many rare labels", "switch"
    )
    class_weights: tuple[str, ...] = _setting(
        (),
        "weights in the training loss: 'balanced', or as in spam=3",
        "list",
        "LABEL=X",
        takes_mapping=True,
    )
    sample_weight: str | None = _setting(
        None, "the column with each row's weight in the training loss", "text", "COL"
    )
    label_smoothing: float = _setting(
        0.0, "share of each training target that is spread over all labels", "number", below=1
    )
    seed: int = _setting(42, "fixes the split, order, new head and dropout", "whole", below=2**31)

    metric: str | None = _setting(
        None, "the score that picks the best epoch (default: the task's first)", "text", "NAME"
    )
    early_stopping: int | None = _setting(
        None, "stop after this many epochs without a better score", "whole", least=1
    )
    keep_best: bool = _setting(False, "save the best epoch's weights, not the last's", "switch")
    log_every: int = _setting(10, "steps between lines of history.jsonl", "whole", least=1)
    tune_thresholds: bool | None = _setting(
        None,
        "give each label, or two classes, the threshold of the best F1 on the eval set",
        "switch",
    )
    tensorboard: bool = _setting(False, "log to the run's tensorboard folder too", "switch")

    checkpoint_every: int | None = _setting(
        None, "steps between checkpoints (default: by time alone)", "whole", "STEPS", least=1
    )
    checkpoint_minutes: float = _setting(10.0, "minutes between checkpoints; 0 for none", "number")
    keep_checkpoints: int = _setting(2, "how many of the last checkpoints stay", "whole", least=1)

    memory_limit: str | None = _setting(
        None, "the most memory to use, such as 7GiB (default: what is free)", "size", "SIZE"
    )
    micro_batches: int | None = _setting(
        None, "split each step into this many parts (default: as few as fit)", "whole", least=1
    )
    recompute: str = _choice("recompute activations to save memory", "auto", "on", "off")
    freeze_embeddings: bool = _setting(False, "leave the embeddings as they are", "switch")
    freeze_layers: int = _setting(0, "leave the embeddings and the lowest N layers", "whole")
    lora_rank: int | None = _setting(
        None, "train only the head and LoRA adapters of this rank", "whole", least=1, below=1025
    )

    batching: str = _choice("how examples share a step", "auto", "pack", "bucket", "fixed")
    length_multiple: int = _setting(8, "rows' widths round up to this", "whole", least=1, below=513)
    precision: str = _choice(
        "type of matrix multiplications", "auto", "float32", "int16", "bfloat16", "float16"
    )
    xla: str = _choice("whether to compile with XLA", "auto", "on", "off")
    device: str = _choice("where to run; gpu never falls back to the CPU", "auto", "cpu", "gpu")

    def __post_init__(self) -> None:
        for setting in fields(self):
            value = getattr(self, setting.name)
            if value is not None or setting.default is not None:
                object.__setattr__(self, setting.name, checked(setting.name, value))
        if len(self.text) > 2 and self.task not in ("embedding", "ranking"):
            raise TfbertError(
                f"text names {len(self.text)} columns; give one, or two for a pair. Only embedding "
                "and ranking take more."
            )
        if self.group and self.task not in ("auto", "ranking"):
            raise TfbertError(f"group is for ranking, and the task is {self.task}. Remove one.")
        if self.unlabelled and not self.teacher:
            raise TfbertError("unlabelled texts need a model to label them. Give --teacher.")
        has_scores = self.eval is not None or self.holdout > 0 or self.fold
        if self.fold and (self.eval or self.fold > (self.folds or 0)):
            raise TfbertError(f"fold {self.fold} needs that many folds or more, and no eval.")
        for name in ("early_stopping", "keep_best", "tune_thresholds"):
            if getattr(self, name) and not has_scores:
                raise TfbertError(f"{name} needs scores; give eval, or a holdout above 0.")
        if self.micro_batches and self.micro_batches > self.batch_size:
            raise TfbertError(
                f"micro_batches is {self.micro_batches}, but a step has only {self.batch_size} "
                "examples to split. Lower it."
            )


RULES: dict[str, Rule] = {setting.name: setting.metadata["rule"] for setting in fields(RunConfig)}
DEFAULTS: dict[str, Any] = {setting.name: setting.default for setting in fields(RunConfig)}
PREDICTION_PRECISION = replace(RULES["precision"], choices=(*RULES["precision"].choices, "int8"))


def checked(name: str, value: Any) -> Any:
    """Check one setting, and return its value in the proper type."""
    if name == "precision" and isinstance(value, str) and value == "int8":
        raise TfbertError("int8 is for predict and evaluate. Remove --precision.")
    if name in ("sample_weight", "group") and type(value) is int:
        value = str(value)
    value = RULES[name].check(name, value)
    match name:
        case "teacher_weight" if value > 1:
            raise TfbertError(f"teacher_weight is {value:g}; give a number from 0 to 1.")
        case "learning_rate" if value == 0:
            raise TfbertError("learning_rate is 0, so nothing would be learned; try 3e-5.")
        case "delimiter" if not _is_delimiter(value):
            raise TfbertError(f"delimiter is {value!r}; give one character, 'tab' or 'none'.")
        case "quote" if len(value) > 1 or value.isspace():
            raise TfbertError(f"quote is {value!r}; give one character, or set --quoting off.")
        case "encoding" if not _is_encoding(value):
            raise TfbertError(f"encoding {value!r} is unknown; try utf-8 or latin-1.")
    return value


def _is_delimiter(value: str) -> bool:
    return value in _NAMED_DELIMITERS or (len(value) == 1 and value not in '"\r\n')


def _is_encoding(name: str) -> bool:
    try:
        "".encode(codecs.lookup(name).name)  # also refuses codecs that are not for text
    except LookupError:
        return False
    return True


def refuse_unknown(names: Iterable[Any], known: Collection[str], source: str = "") -> None:
    """Raise for the first unknown name. `source` says where it was, as in " in a.yaml"."""
    for name in names:
        if name not in known:
            hint = nearest(str(name), known) or f" The settings are {listing(known, most=40)}."
            raise TfbertError(f"unknown setting {name!r}{source}.{hint}")
