"""A text for each text. A target is a text, or a tuple of token ids; a result is a `Written`."""

import re
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfbert._base.console import warn
from tfbert._base.errors import TfbertError, listing
from tfbert._data.columns.choice import NoLabel, text_columns
from tfbert._data.columns.examples import Examples, Texts, lacks_text, objects, select_examples
from tfbert._data.columns.profiles import profile
from tfbert._data.columns.token_ids import IGNORED, holds_ids, id_cells
from tfbert._data.readers.header import ID_NAME, LABEL_NAME, LIKELY_LABEL_NAME, MASK_NAME, NUMBER
from tfbert._data.readers.lines import LINE_PAIRS
from tfbert._data.readers.table import TEXT, Table, is_list
from tfbert._tasks.base import Names, Task

_SOURCES: Names = ("source", "src", "input", "inputs", "input_text", "source_text", "dialogue")
_SOURCES += ("article", "document", "text", "question", "prompt", "input_ids")
_TARGETS: Names = ("target", "tgt", "output", "targets", "target_text", "summary", "highlights")
_TARGETS += ("translation", "answer", "completion", "labels", "label")
_PREFIX = "prefix"
_SAMPLE = 200


@dataclass(frozen=True)
class Written:
    text: str
    hit_limit: bool


class Seq2Seq(Task):
    name, head = "seq2seq", "target"
    problem_type = "generation"
    metrics = ("rouge_l", "bleu")

    @classmethod
    def claims(cls, table: Table, text: Names, label: Names) -> bool:
        """Targets of several words, few of which are alike."""
        if table.how == LINE_PAIRS:
            return True
        named = label or table.annotations or _first_of(table, _TARGETS)
        if len(named) != 1 or is_list(table.columns[index := table.require(named[0], "--label")]):
            return False
        rows = np.linspace(0, len(table) - 1, min(len(table), _SAMPLE)).astype(int)
        samples = {i: table.columns[i].take(rows).to_pylist() for i in {index, *_free(table, [])}}
        wordy = [c for c in samples.pop(index) if isinstance(c, str) and _is_sentence(c)]
        # Under this name, sources and targets may repeat, as they do beside several prefixes.
        is_named = table.names[index].casefold() == "target_text"
        if not is_named:
            wordy = list(set(wordy))
        given = [table.require(name, "--text") for name in text]
        if len(wordy) <= max(4, 0.7 * len(rows)) or index in given or len(given) > 1:
            return False
        # A column such as `summary` may also be a text beside the labels.
        sources = _first_of(table, _SOURCES) if is_named else ()
        others = (i for i in samples if i not in given and table.names[i] not in sources)
        return bool(label) or not any(_may_label(table.names[i], samples[i]) for i in others)

    @classmethod
    def select(cls, table: Table, text: Names, label: Names) -> Examples:
        text = text or _first_of(table, _SOURCES)
        label = label or table.annotations or _first_of(table, _TARGETS)
        if table.annotations and not text:
            text = tuple(map(table.name_of, text_columns(table, (), label)))
        taken = [
            table.require(n, f) for f, ns in (("--text", text), ("--label", label)) for n in ns
        ]
        rest = list(map(table.name_of, _free(table, taken)))
        if len(rest) == 2 - len(taken):
            text, label = text or (rest[0],), label or (rest[-1],)
        if len(text) != 1 or len(label) != 1:
            raise (TfbertError if rest or label else NoLabel)(
                f"seq2seq needs a column of sources and one of targets, and {table.source} has "
                f"{listing(table.names)}. Name one each with --text and --label, or give two "
                "line-aligned files as SOURCES,TARGETS."
            )
        index = table.require(label[0], "--label")
        is_written = holds_ids(table, table.require(text[0], "--text")) and all(
            cell.strip()[:1] in "[" for cell in map(str, table.columns[index][:_SAMPLE].to_pylist())
        )
        if is_list(table.columns[index]) or is_written:
            cells = id_cells(table, index, are_labels=True).to_pylist()
            ids = pa.chunked_array([[c if set(c) - {IGNORED, 0} else None for c in cells]])
            table = table.with_cells(index, ids)
        if _PREFIX in map(str.casefold, label):  # it cannot be both
            table = replace(table, reading=replace(table.reading, takes_prefixes=False))
        return select_examples(
            table, text, label, cls.holds_lists, cls.cells, are_labels_texts=True
        )

    @classmethod
    def cells(cls, table: Table, columns: list[int]) -> Texts:
        """A source follows its row's prefix and a colon, as in `summarize: ...`."""
        texts = super().cells(table, columns)
        index = _prefix_column(table, columns)
        if index is None or len(texts) > 1 or is_list(texts[0]):
            return texts
        prefixes = pc.utf8_rtrim(pc.utf8_trim_whitespace(table.strings(index)), ": ")
        joined = pc.binary_join_element_wise(prefixes, texts[0], pa.scalar(": ", TEXT))
        is_blank = lacks_text((prefixes, texts[0]))
        return (pc.if_else(is_blank, texts[0], joined),)

    @classmethod
    def settled_reading(cls, examples: Examples) -> dict[str, str]:
        columns = [examples.table.require(name, "--text") for name in examples.text_names]
        return {} if _prefix_column(examples.table, columns) is None else {"layout": "prefixed"}

    @classmethod
    def input_warnings(cls, table: Table, columns: list[int]) -> list[str]:
        if table.reading.layout != "prefixed" or _prefix_column(table, columns) is not None:
            return []
        if all(": " in str(cell) for cell in table.sample(columns[0]) if cell):
            return []
        return [
            f"the model is trained with a prefix before each source, and {table.source} has none. "
            "Add a prefix column, or write each text as 'PREFIX: text'."
        ]

    @classmethod
    def text_names(cls, table: Table) -> Names:
        return _first_of(table, _SOURCES)

    @classmethod
    def learn(cls, examples: Examples, names: tuple[str, ...]) -> Self:
        if names:
            raise TfbertError("seq2seq has no labels to name. Remove label_names, or set --task.")
        return cls(())

    def targets(self, examples: Examples) -> np.ndarray:
        column = examples.labels[0]
        values = [v if isinstance(v, str) else tuple(map(int, v)) for v in column.values]
        return objects(values)[column.codes]

    def spelled(self, target: Any) -> Any:
        return target if isinstance(target, str) else list(target)

    @classmethod
    def as_lists(cls, logits: np.ndarray) -> list[Any]:
        return [[output.text, bool(output.hit_limit)] for output in logits]

    @classmethod
    def from_lists(cls, rows: list[Any]) -> np.ndarray:
        return objects([Written(*row) for row in rows])

    def prior(self, targets: np.ndarray) -> np.ndarray:
        raise TfbertError("seq2seq has no new head. Remove prior_bias.")

    def scores(self, logits: np.ndarray, targets: np.ndarray) -> dict[str, Any]:
        from sacrebleu.metrics import BLEU

        if np.mean([not re.search("[a-zA-Z]", target) for target in targets]) > 0.5:
            warn("rouge_l sees only ASCII, so it means nothing for these texts. Use --metric bleu.")
        bleu = BLEU(force=True).corpus_score([output.text for output in logits], [list(targets)])
        return {
            "rouge_l": float(self.rouges(logits, targets).mean()),
            "bleu": float(bleu.score),
            "outputs_at_limit": sum(output.hit_limit for output in logits),
        }

    def rouges(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        pairs = zip(targets, outputs, strict=True)
        return np.array([_rouge().score(t, o.text)["rougeL"].fmeasure for t, o in pairs], float)

    def against_guessing(
        self, logits: np.ndarray, targets: np.ndarray, learned: np.ndarray
    ) -> str | None:
        if len({output.text for output in logits}) > 1 or len(set(targets)) == 1:
            return None
        return "the model writes one text for every source. Train longer, or lower --learning-rate."

    def records(self, logits: np.ndarray, texts: Texts = ()) -> list[dict[str, Any]]:
        return [{"output": output.text, "hit_limit": output.hit_limit} for output in logits]


def at_limit(count: int, total: int, limit: int | None) -> str:
    return (
        f"{count:,} of {total:,} outputs were cut at {limit} tokens. Raise --max-target-length, "
        "unless they only repeat themselves."
    )


@cache
def _rouge() -> Any:
    from rouge_score import rouge_scorer, tokenizers

    return rouge_scorer.RougeScorer(["rougeL"], tokenizer=tokenizers.DefaultTokenizer())


def _free(table: Table, taken: list[int]) -> list[int]:
    """The other columns that could be sources or targets."""
    names = enumerate(map(str.casefold, table.names))
    own = [i for i, name in names if not (ID_NAME.fullmatch(name) or MASK_NAME.fullmatch(name))]
    free = [index for index in own if index not in taken]
    if len(own) > 2:
        free = [index for index in free if table.names[index].casefold() != _PREFIX]
    return [index for index in free if not profile(table, index).holds_dates]


def _prefix_column(table: Table, texts: list[int]) -> int | None:
    names = [name.casefold() for name in table.names]
    is_wanted = table.reading.takes_prefixes and table.reading.layout != "plain"
    if not is_wanted or _PREFIX not in names or names.index(_PREFIX) in texts:
        return None
    return names.index(_PREFIX)


def _may_label(name: str, cells: list[Any]) -> bool:
    distinct = set(map(str, cells))
    if LABEL_NAME.fullmatch(name.casefold()) or LIKELY_LABEL_NAME.fullmatch(name.casefold()):
        return True
    return 1 < len(distinct) <= len(cells) / 2 or all(map(NUMBER.fullmatch, distinct))


def _first_of(table: Table, usual: Names) -> Names:
    """A name that heads a group of nested fields is no column of texts."""
    names = [name.casefold() for name in table.names]
    found = (n for n in usual if n in names and not any(o.startswith(f"{n}.") for o in names))
    return tuple(table.name_of(names.index(name)) for name in found)[:1]


def _is_sentence(cell: str) -> bool:
    """And not a list of labels."""
    words = cell.split()
    marks = sum(map(cell.count, ",;|"))
    return len(words) > 2 + 2 * marks and cell[0] not in "[({" and any(map(str.isalpha, words))
