"""RunConfig: the one source of YAML keys, flags and their help."""

import codecs
import math
import os
from collections.abc import Mapping
from dataclasses import MISSING, dataclass, field, fields
from pathlib import Path
from typing import Any, Literal

import yaml

from tfbert._base.errors import TfbertError, first_line, listing, nearest
from tfbert._base.sizes import parse_size

FORMAT_VERSION = 1
FILE_READING = (
    *("delimiter", "quoting", "quote", "header", "skip_lines", "ragged", "encoding"),
    *("sheet", "download", "layout"),
)
READING = (*FILE_READING, "missing_labels", "thousands")
WESTERN = "western"  # as an encoding: Unicode, Windows-1252 or Latin-1, whichever a file has
RUNTIME = ("precision", "xla", "device")
LOGGING = ("log_every", "tensorboard", "checkpoint_every", "checkpoint_minutes", "keep_checkpoints")
FITTING = ("memory_limit", "micro_batches", "recompute")  # these change a result by rounding alone
# How a model is given its texts. A run stores these, and `evaluate` and `predict` may change them.
PREPROCESSING = ("max_length", "long_texts", "overlap", "prefix", "max_target_length", "beams")


class NotGiven(str):
    """A setting's default, which equals the same word given by a user but can be told from it."""


yaml.SafeDumper.add_representer(NotGiven, lambda dumper, word: dumper.represent_str(str(word)))


@dataclass(frozen=True)
class Rule:
    """What a setting means and which values it takes."""

    help: str
    kind: Literal["text", "whole", "number", "switch", "list", "choice", "size"]
    metavar: str | None = None
    choices: tuple[str, ...] = ()
    least: float = 0
    below: float = math.inf

    def check(self, name: str, value: Any) -> Any:
        """Return the value in its proper type. Flags arrive as text, and so does YAML's `2e-5`."""
        match self.kind:
            case "whole" | "number":
                return self._number(name, value)
            case "list":
                if isinstance(value, Mapping) and name == "class_weights":
                    value = [f"{label}={weight}" for label, weight in value.items()]
                items = value if isinstance(value, list | tuple) else [value]
                if all(type(item) is int or isinstance(item, str | os.PathLike) for item in items):
                    return tuple(
                        os.fspath(i) if isinstance(i, os.PathLike) else str(i) for i in items
                    )
                wanted = "a list of names or numbers, with quotes around words like yes and no"
            case "choice":
                # YAML reads a bare on, off, yes or no as a boolean.
                spellings = {True: ("on", "yes"), False: ("off", "no")}
                for word in spellings[value] if isinstance(value, bool) else (value,):
                    if word in self.choices:
                        return word
                wanted = f"one of {listing(self.choices)}"
            case "switch":
                if isinstance(value, bool):
                    return value
                wanted = "true or false"
            case "size":
                if parse_size(str(value)):
                    return str(value)
                wanted = "a size with its unit, such as 7GiB or 800MB"
            case "text":
                if isinstance(value, str | os.PathLike) and (os.fspath(value) or name == "prefix"):
                    return os.fspath(value)
                wanted = "some text"
        raise TfbertError(f"{name} is {value!r}; give {wanted}.")

    def _number(self, name: str, value: Any) -> float:
        whole = self.kind == "whole"
        try:
            number = math.nan if isinstance(value, bool) else float(value)
        except (TypeError, ValueError, OverflowError):
            number = math.nan
        if self.least <= number < self.below and (number.is_integer() or not whole):
            return int(number) if whole else number
        limit = f" and below {self.below:.10g}" if self.below < math.inf else ""
        noun = "a whole number" if whole else "a number"
        raise TfbertError(f"{name} is {value!r}; give {noun} of {self.least:g} or more{limit}.")


def _setting(default: Any, *args: Any, **kwargs: Any) -> Any:
    return field(default=default, metadata={"rule": Rule(*args, **kwargs)})


def _choice(help: str, *choices: str) -> Any:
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
    text: tuple[str, ...] = _setting(
        (), "the text column, or two for a pair: names or 0-based numbers", "list", "COL"
    )
    label: tuple[str, ...] = _setting((), "the label column, or several of 0 and 1", "list", "COL")
    label_names: tuple[str, ...] = _setting(
        (), "names for the labels 0, 1, 2 ..., or a file with one name a line", "list", "NAME"
    )
    task: str = _choice(
        "what to predict",
        *("auto", "classification", "multilabel", "regression", "tagging", "seq2seq"),
    )
    missing_labels: str = _choice(
        "skip rows labelled NA, - or #N/A, or keep those as classes", "auto", "skip", "keep"
    )
    thousands: str = _choice(
        "the mark between thousands in numeric labels", "auto", "none", "comma", "point"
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
        "what is read of a longer text; tagging always has windows",
        *(NotGiven("head"), "head_tail", "windows"),
    )
    overlap: int | None = _setting(
        None, "tokens that neighbouring windows share (default: a quarter of max_length)", "whole"
    )
    prefix: str | None = _setting(
        None, "seq2seq: words before each source, such as 'summarize:'", "text", "TEXT"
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
        (), "weights in the training loss: 'balanced', or as in spam=3", "list", "LABEL=X"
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
        None, "multilabel: give each label the threshold of its best F1 on the eval set", "switch"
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
    precision: str = _choice("type of matrix products", "auto", "float32", "bfloat16", "float16")
    xla: str = _choice("whether to compile with XLA", "auto", "on", "off")
    device: str = _choice("where to run; gpu never falls back to the CPU", "auto", "cpu", "gpu")

    def __post_init__(self) -> None:
        for setting in fields(self):
            value = getattr(self, setting.name)
            if value is not None or setting.default is not None:
                object.__setattr__(self, setting.name, checked(setting.name, value))
        for name in ("early_stopping", "keep_best", "tune_thresholds"):
            if self.eval is None and not self.holdout and getattr(self, name):
                raise TfbertError(f"{name} needs scores; give eval, or a holdout above 0.")
        if (self.micro_batches or 1) > self.batch_size:
            raise TfbertError(
                f"micro_batches is {self.micro_batches}, but a step has only {self.batch_size} "
                "examples to split. Lower it."
            )


RULES: dict[str, Rule] = {setting.name: setting.metadata["rule"] for setting in fields(RunConfig)}
DEFAULTS: dict[str, Any] = {setting.name: setting.default for setting in fields(RunConfig)}


def checked(name: str, value: Any) -> Any:
    """Check one setting, for RunConfig and for the commands that take only a few."""
    value = RULES[name].check(name, value)
    if name == "text" and len(value) > 2:
        raise TfbertError(f"text names {len(value)} columns; give one, or two for a pair.")
    if name == "learning_rate" and not value:
        raise TfbertError("learning_rate is 0, so nothing would be learned; try 3e-5.")
    if name == "delimiter" and (value in '"\r\n' or len(value) > 1) and value not in _DELIMITERS:
        raise TfbertError(f"delimiter is {value!r}; give one character, 'tab' or 'none'.")
    if name == "quote" and (len(value) > 1 or value.isspace()):
        raise TfbertError(f"quote is {value!r}; give one character, or set --quoting off.")
    if name == "encoding" and value != WESTERN:
        try:
            "".encode(codecs.lookup(value).name)
        except LookupError:
            raise TfbertError(f"encoding {value!r} is unknown; try utf-8 or latin-1.") from None
    return value


_DELIMITERS = ("tab", "\\t", "none")


def refuse_unknown(names: Any, known: Any, source: str = "") -> None:
    for name in names:
        if name not in known:
            hint = nearest(str(name), known) or f" The settings are {listing(known, most=40)}."
            raise TfbertError(f"unknown setting {name!r}{source}.{hint}")


def make_config(file: str | os.PathLike[str] | None, overrides: Mapping[str, Any]) -> RunConfig:
    """Build a config from a YAML file and from settings that beat it."""
    refuse_unknown(overrides, RULES)
    values = {**read_settings(file), **overrides}
    values = {name: value for name, value in values.items() if value is not None}
    for name in ("model", "train"):
        if name not in values:
            raise TfbertError(f"no {name} is given; set --{name} to {RULES[name].help}.")
    return RunConfig(**values)


def read_settings(
    file: str | os.PathLike[str] | None, extra: tuple[str, ...] = ()
) -> dict[str, Any]:
    if not file:
        return {}
    path = Path(file)
    try:
        values = yaml.safe_load(path.read_bytes())
    except OSError as error:
        raise TfbertError(
            f"cannot read the config {path}: {error.strerror}. Check the path."
        ) from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f", line {mark.line + 1}," if mark else ""
        problem = getattr(error, "problem", None) or first_line(error)
        raise TfbertError(f"{path}{where} is not valid YAML: {problem}. Mend it.") from None
    if not isinstance(values, dict):
        raise TfbertError(
            f"{path} is not a config, which holds lines like 'epochs: 3'. Give data with --train."
        )
    values = {str(name).replace("-", "_"): value for name, value in values.items()}
    require_format(values.pop("format_version", FORMAT_VERSION), FORMAT_VERSION, path)
    if "sweep" in values and "sweep" not in extra:
        raise TfbertError(f"{path} describes many runs. Give it to tfbert sweep.")
    refuse_unknown(values, [*RULES, *extra], f" in {path}")
    return values


def with_first_release_rules(stored: dict[str, Any]) -> dict[str, Any]:
    """Complete the config.yaml of an older run, so that it gets the rows and head it began with.

    A run's config.yaml lists every setting, so one without `head` predates these settings.
    """
    if not stored or "head" in stored:
        return stored
    rules = {"head": "by_name", "layout": "plain", "missing_labels": "keep", "thousands": "none"}
    return stored | rules | {"encoding": stored.get("encoding") or WESTERN}


def over_stored_run(stored: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """Return the settings of a resumed run: those `given`, over those in its config.yaml.

    A RunConfig gives every setting. Where it leaves the choice to tfbert, an older run keeps the
    choice that it began with, which today's rules might not repeat.
    """
    if stored and "head" not in stored:
        given = {name: value for name, value in given.items() if not _is_left_open(value)}
    return with_first_release_rules(stored) | given


def _is_left_open(value: Any) -> bool:
    if isinstance(value, str):
        return value == "auto" or isinstance(value, NotGiven)
    return value is None or (isinstance(value, tuple) and not value)


def require_format(found: object, newest: int, path: Path) -> None:
    if found not in range(1, newest + 1):
        raise TfbertError(
            f"{path} has format_version {found!r}, and this tfbert reads up to {newest}. "
            "Upgrade tfbert."
        )


def to_yaml(config: RunConfig) -> str:
    values = {name: getattr(config, name) for name in RULES}
    values = {name: list(v) if isinstance(v, tuple) else v for name, v in values.items()}
    values = {"format_version": FORMAT_VERSION, **values}
    return yaml.safe_dump(values, sort_keys=False, allow_unicode=True, default_flow_style=None)
