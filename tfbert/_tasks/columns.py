"""How a task finds its texts and labels in a table."""

from typing import Any

from tfbert._data.columns.examples import Examples, LabelColumn, Texts, select_examples, text_cells
from tfbert._data.readers.table import Table

Names = tuple[str, ...]  # of columns


class Columns:
    """One text column or two, and labels with one value a cell."""

    reads_words = False  # whether labelled data is read as words with a tag each
    prefers_lines = False  # whether a text file to predict is read as a text a line, if unclear
    takes_class_names = True  # whether numbers may stand for the classes that a data set names
    joins_texts = True  # whether a row's texts are read together, so that their number is fixed
    needs_pairs = False
    has_labels = True  # if not, a text file may have a text on each line

    def claims(self, table: Table, text: Names, label: Names) -> bool:
        """Return whether a table's form shows this task. Otherwise its labels' values decide."""
        return False

    def select(self, table: Table, text: Names, label: Names) -> Examples:
        return select_examples(table, text, label, self.holds_lists)

    def default_text(self, table: Table) -> Names:
        """Return a column that this task would read by its name alone."""
        return ()

    def cells(self, table: Table, columns: list[int]) -> Texts:
        return text_cells(table, columns)

    def holds_lists(self, column: LabelColumn) -> bool:
        """Return whether each cell is a list of labels, so that an empty one holds none."""
        return False

    def settled_reading(self, examples: Examples) -> dict[str, str]:
        """Return reading settings that the training file decided, which hold for later files."""
        return {}

    def input_warnings(self, table: Table, columns: list[int]) -> list[str]:
        """Return signs that the text `columns` of a table are not what the model expects."""
        return []

    def as_text(self, cell: Any) -> str:
        """Return one of the cells that `cells` gives, for a person to read."""
        if isinstance(cell, list):
            return f"(token ids) {' '.join(map(str, cell))}"
        return cell


def first_of(table: Table, usual: Names) -> Names:
    """Return the first of the `usual` names that the table has, if any."""
    names = [name.casefold() for name in table.names]
    for name in usual:
        heads_nested_fields = any(other.startswith(f"{name}.") for other in names)
        if name in names and not heads_nested_fields:
            return (table.name_of(names.index(name)),)
    return ()
