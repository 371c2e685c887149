"""What a task declares about the columns that it reads. `assignment.py` finds them."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from tfbert._data.columns.profiles import Profile
from tfbert._data.readers.header import LABEL_NAME, LIKELY_LABEL_NAME, TEXT_NAME

Content = Callable[[Profile], bool]
TEXT_SETTING = "text"
LABEL_SETTING = "label"


@dataclass(frozen=True, kw_only=True, eq=False)
class Role:
    title: str  # completes "which column holds the ..."
    setting: str | None  # the one that names its columns, if any does
    # Its usual names, the surest first. They are matched in lower case, with _ between words.
    names: tuple[str | re.Pattern[str], ...]
    accepts: Content = lambda column: True  # what a column of such a name must hold
    contents: tuple[Content, ...] = ()  # what shows the role without a name, the surest first
    most: int | None = 1  # how many columns: 2 allows a pair of texts, and None any number
    is_required: bool = True
    takes_multi_hot_columns: bool = False  # whether several columns of 0 and 1 may fill it
    repeats: bool = False  # whether many rows share a value, unlike in a similar role
    unless: "Role | None" = None  # a role that takes its place

    def is_named(self, column: Profile) -> bool:
        return any(column.has_name(name) for name in self.names)


TEXT = Role(
    title="text",
    setting=TEXT_SETTING,
    names=(TEXT_NAME,),
    accepts=lambda column: not column.is_list,
    contents=(lambda column: column.is_prose, lambda column: column.is_named_as_token_ids),
    most=2,
)
LABEL = Role(
    title="label",
    setting=LABEL_SETTING,
    names=(LABEL_NAME, LIKELY_LABEL_NAME),
    accepts=lambda column: not column.holds_records,
    contents=(lambda column: column.holds_labels, lambda column: column.holds_few_short_values),
    takes_multi_hot_columns=True,
)
