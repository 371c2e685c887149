"""NLI's classes are never scores: entailments are positives, and contradictions negatives."""

from collections import defaultdict

import numpy as np

from tfbert._base.errors import TfbertError
from tfbert._base.options import option
from tfbert._data.columns.assignment import Assignment
from tfbert._data.columns.examples import RowFilter
from tfbert._data.columns.profiles import profile
from tfbert._data.readers.table import Table
from tfbert._tasks.retrieval import QUERY, SCORE, Query


def entailment_classes(table: Table, found: Assignment, is_given: bool) -> list[str] | None:
    """Return each row's class in lower case, or None if the labels are scores.

    `is_given` says whether the user named their column.
    """
    (index,) = found.of(SCORE)
    name = table.name_of(index)
    names = table.reading.label_names or table.class_names.get(name, ())
    spelled = {str(number): each for number, each in enumerate(names)}
    values = {spelled.get(cell, cell).casefold() for cell in profile(table, index).cells}
    if table.reading.repair_labels == "off":
        return None
    if any(value.startswith("entail") for value in values):
        cells = map(str.strip, table.strings(index).to_pylist())
        return [spelled.get(cell, cell).casefold() for cell in cells]
    numbers = values - {"-1"}
    first_text = profile(table, found.of(QUERY)[0])
    is_premise = first_text.has_name("premise")
    are_grades = is_given or first_text.has_name("query") or table.reading.group
    may_be_classes = numbers == {"0", "1", "2"} and not are_grades
    if may_be_classes or (is_premise and numbers <= {"0", "1", "2"}):
        order = (
            ["entailment", "neutral", "contradiction"]
            if "2" in numbers
            else ["entailment", "other"]
        )
        as_scores = option("repair_labels", "off") if is_premise else option("label", name)
        raise TfbertError(
            f"column {name!r} of {table.source} may number NLI's classes, which are no scores. "
            f"Name them in their order, as in {option('label_names', *order)}, or give {as_scores} "
            "if a higher number means more alike."
        )
    return None


def entailment_queries(rows: RowFilter, pairs: list[Query], classes: list[str]) -> list[Query]:
    """Return each entailment, with its premise's contradictions."""
    entailments = [pair for pair in pairs if classes[pair.row].startswith("entail")]
    premises = {pair.text for pair in entailments}
    contradictions: dict[str, list[str]] = defaultdict(list)
    left_out = []
    for pair in pairs:
        if classes[pair.row].startswith("contradict") and pair.text in premises:
            contradictions[pair.text] += pair.positives
        elif not classes[pair.row].startswith("entail"):
            left_out.append(pair.row)
    rows.skip("neither an entailment nor a contradiction of one", np.array(left_out, int))
    rows.require_some()
    return [pair._replace(negatives=contradictions[pair.text]) for pair in entailments]
