"""How a task finds its texts and labels in a table."""

from typing import Any

from tfbert._data.columns.assignment import Assignment, Names, assign
from tfbert._data.columns.examples import Examples, LabelColumn, Texts, examples_from, text_cells
from tfbert._data.columns.roles import LABEL, TEXT, Role
from tfbert._data.readers.table import Table


class Columns:
    """One text column or two, and labels with one value a cell."""

    roles: tuple[Role, ...] = (TEXT, LABEL)
    # In data to predict, only the texts' roles are filled. The others keep their columns out.
    prediction_roles: tuple[Role, ...] = (TEXT, LABEL)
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
        return examples_from(table, assign(table, self.roles, text, label), self.holds_lists)

    def to_predict(self, table: Table, text: Names, id_columns: Names = ()) -> Assignment:
        return assign(table, self.prediction_roles, text, None, id_columns)

    def cells(self, table: Table, columns: list[int]) -> Texts:
        return text_cells(table, columns)

    def holds_lists(self, column: LabelColumn) -> bool:
        """Return whether each cell is a list of labels, so that an empty one holds none."""
        return False

    def settled_reading(self, examples: Examples) -> dict[str, Any]:
        """Return reading settings that the training file decided, which hold for later files."""
        return {}

    def check_inputs(self, table: Table, columns: list[int]) -> None:
        """Refuse text `columns` that are plainly not what the model expects."""

    def as_text(self, cell: Any) -> str:
        """Return one of the cells that `cells` gives, for a person to read."""
        if isinstance(cell, list):
            return f"(token ids) {' '.join(map(str, cell))}"
        return cell
