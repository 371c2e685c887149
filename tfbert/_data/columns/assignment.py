"""The one procedure that gives a table's columns their roles.

Settings decide first, then names, then content. Where that leaves a choice, the user is asked.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial

from tfbert._base.errors import TfbertError, listing
from tfbert._base.options import option
from tfbert._data.columns.pairs import as_pair_or_single, have_twin_names
from tfbert._data.columns.profiles import Profile, profile
from tfbert._data.columns.roles import LABEL_SETTING, TEXT_SETTING, Role
from tfbert._data.readers.table import Table

Names = tuple[str, ...]
NO_LABEL = ("none",)  # as --label, where a task can do without one
_MOST_OPTIONS = 6

_Filled = dict[Role, list[int]]


class NoLabel(TfbertError):
    """The table has nothing that could be a label."""


@dataclass(frozen=True)
class Assignment:
    columns: _Filled  # in the order of the task's roles
    unused: Names

    def of(self, role: Role) -> list[int]:
        return self.columns.get(role, [])

    def under(self, setting: str) -> list[int]:
        return [
            index for role in self.columns if role.setting == setting for index in self.of(role)
        ]


def assign(
    table: Table, roles: Sequence[Role], text: Names, label: Names | None, reserved: Names = ()
) -> Assignment:
    """Fill the roles. A `label` of None asks for the texts alone.

    The `reserved` columns have some other use.
    """
    filling = _Filling(table, roles, text, label, reserved)
    try:
        return filling.complete({})
    except _Choice as choice:
        raise _question(filling, choice) from None


def assign_by_name(table: Table, roles: Sequence[Role], text: Names, label: Names) -> Assignment:
    """Fill what the settings and names alone settle, to see whether a table is for these roles."""
    filling = _Filling(table, roles, text, label, ())
    filling.begin({})
    for role, named in filling.named_columns():
        filling.filled[role] = [named[0].index]
    for role in filling.open_roles():
        named = [column for column in filling.free() if _fits_by_name(role, column)]
        filling.filled[role] = [column.index for column in named[:1]]
    return filling.assignment()


class _Choice(Exception):
    """A role can be filled in several ways, each of which is a list of columns."""

    def __init__(self, role: Role, options: list[list[Profile]], reason: str = "") -> None:
        self.role = role
        self.options = [[column.index for column in option] for option in options]
        self.reason = reason


class _Filling:
    """The state of an assignment: which roles have columns so far, and which columns are free."""

    def __init__(
        self, table: Table, roles: Sequence[Role], text: Names, label: Names | None, reserved: Names
    ) -> None:
        self.table = table
        self.filled: _Filled = {}
        self._roles = roles
        self._given = _given(table, roles, text, label)
        self._profile = cache(partial(profile, table))
        self._reserved = {table.require(name, "id") for name in reserved}
        if table.reading.group and table.find(table.reading.group) is not None:
            self._reserved.add(table.require(table.reading.group, "group"))

    def begin(self, decided: _Filled) -> None:
        self.filled = self._given | decided
        for role in self._roles:
            if role.unless and self.filled.get(role):
                self.filled.setdefault(role.unless, [])

    def complete(self, decided: _Filled) -> Assignment:
        self.begin(decided)
        for role, named in self.named_columns():
            self._fill_by_name(role, named)
        for role in self._roles:
            if role.unless and self.filled.get(role.unless) and role not in self._given:
                self.filled[role] = []
            elif role not in self.filled:
                self._fill_by_content(role)
        return self.assignment()

    def assignment(self) -> Assignment:
        table = self.table
        used = {table.names[index] for index in self._taken()}
        # A record is no column of its own once its fields are, and its fields go with it.
        parents = {name.rpartition(".")[0] for name in table.names if "." in name}
        unused = [
            table.name_of(index)
            for index, name in enumerate(table.names)
            if index not in self._taken() and name not in parents
            if name.partition(".")[0] not in used
        ]
        filled = {role: self.filled[role] for role in self._roles if role in self.filled}
        return Assignment(filled, tuple(unused))

    def open_roles(self) -> list[Role]:
        return [role for role in self._roles if role not in self.filled]

    def free(self) -> list[Profile]:
        taken = self._taken()
        indices = (index for index in range(len(self.table.names)) if index not in taken)
        return [column for column in map(self._profile, indices) if column.has_values]

    def named_columns(self) -> Iterator[tuple[Role, list[Profile]]]:
        """Yield each role that is still open with the columns of its surest name that has any."""
        for role in self.open_roles():
            annotated = [column for column in self.free() if column.is_annotation]
            if role.setting == LABEL_SETTING and annotated:
                yield role, annotated
        for rank in range(max(len(role.names) for role in self._roles)):
            for role in self.open_roles():
                if rank >= len(role.names) or (rank > 0 and self._multi_hot_columns(role)):
                    continue
                named = [
                    column
                    for column in self.free()
                    if column.has_name(role.names[rank]) and _fits_by_name(role, column)
                ]
                is_pair = role.most == 2 and len(named) == 2 and have_twin_names(*named)
                if not is_pair:
                    named = [column for column in named if not _belies_its_name(role, column)]
                named = [column for column in named if not column.is_nested] or named
                if named:
                    yield role, named

    def _taken(self) -> set[int]:
        return self._reserved.union(*self.filled.values())

    def _fill_by_name(self, role: Role, named: list[Profile]) -> None:
        if role.most is None:  # any number, so those of its other names count too
            named = [column for column in self.free() if _fits_by_name(role, column)]
        elif role.setting == TEXT_SETTING and not (len(named) == 2 and have_twin_names(*named)):
            named = [column for column in named if column.holds_sentences] or named
        if role.most and len(named) > role.most:
            raise _Choice(role, _options(role, named))
        if len(named) == 1 and role.is_required:
            self._require_no_fuller_candidate(role, named[0])
        self._fill(role, named, is_by_name=True)

    def _require_no_fuller_candidate(self, role: Role, column: Profile) -> None:
        if column.is_list or column.is_annotation:  # there, an empty cell has a meaning
            return
        for candidate in self._shown_by_content(role):
            is_plausible = role.setting == TEXT_SETTING or role.is_named(candidate)
            is_other_role = any(
                other.is_named(candidate) for other in self._roles if other is not role
            )
            if is_plausible and not is_other_role and candidate.filled > 2 * column.filled:
                name = self.table.name_of(column.index)
                reason = f"{1 - column.filled:.0%} of the cells of {name} are empty"
                raise _Choice(role, [[column], [candidate]], reason)

    def _fill_by_content(self, role: Role) -> None:
        is_lone_column = len(self.table.names) == 1 and not self._taken()
        if role.setting == TEXT_SETTING and is_lone_column:
            self.filled[role] = [0]
            return
        multi_hot = self._multi_hot_columns(role)
        if multi_hot:
            _require_written_zeros(role, multi_hot)
            self._fill(role, multi_hot, is_by_name=False)
            return
        # These roles hold the same kind of content, so only their order can tell them apart.
        alike = [other for other in self.open_roles() if other.contents is role.contents]
        required = [other for other in alike if other.is_required]
        named = [column for column in self.free() if _fits_by_name(role, column)]
        shown = self._shown_by_content(role, least=len(required))
        candidates = list({column.index: column for column in (*named, *shown)}.values())
        has_header = not all(map(str.isdecimal, self.table.names))

        if not candidates and role.is_required:
            raise self._missing(role)
        if not candidates or (len(named) == len(candidates) == 1):
            self._fill(role, candidates, is_by_name=True)
        elif (len(candidates) == 1 and (role.is_required or not has_header)) or (
            role.most == 2 and len(candidates) == 2 and have_twin_names(*candidates)
        ):
            self._fill(role, candidates, is_by_name=False)
        elif len(named) == 1 and len(candidates) == len(required):
            self._fill(role, named, is_by_name=True)  # the others are needed for the roles alike
        elif _can_go_in_order(candidates, len(required if has_header else alike), len(required)):
            self._fill(role, [_first_for(role, candidates)], is_by_name=False)
        else:
            raise _Choice(role, _options(role, candidates))

    def _shown_by_content(self, role: Role, least: int = 1) -> list[Profile]:
        """Return the columns with the surest of a role's contents that `least` of them have."""
        spoken_for = [
            other
            for other in self._roles
            if other is not role and (not role.is_required or other.setting == LABEL_SETTING)
        ]
        free = [
            column
            for column in self.free()
            if not (column.is_bookkeeping or column.is_constant or column.holds_records)
            if not (role.setting == TEXT_SETTING and column.is_annotation)
            if not any(other.is_named(column) for other in spoken_for)
        ]
        top_level = [column for column in free if not column.is_nested]
        for content in role.contents:
            for columns in (top_level, free):
                found = list(filter(content, columns))
                if len(found) >= max(1, least):
                    return found
        return []

    def _multi_hot_columns(self, role: Role) -> list[Profile]:
        """Return several columns of 0 and 1, if nothing else could be the labels."""
        if not role.takes_multi_hot_columns:
            return []
        shown = self._shown_by_content(role)
        if len(shown) < 2 or not all(column.is_binary for column in shown):
            return []
        # A label that no row has still belongs to the set.
        never_set = [column for column in self.free() if column.is_all_zeros]
        return sorted([*shown, *never_set], key=lambda column: column.index)

    def _fill(self, role: Role, columns: list[Profile], is_by_name: bool) -> None:
        if role.most == 2 and len(columns) == 2:
            self.filled[role] = as_pair_or_single(self.table, columns[0], columns[1], is_by_name)
        else:
            self.filled[role] = [column.index for column in columns]

    def _missing(self, role: Role) -> TfbertError:
        table = self.table
        if role.setting == LABEL_SETTING:
            fix = (
                f"Set {option('label')} to one of {listing(table.names)}, or {option('delimiter')} "
                "if it was misread."
            )
            if len(table.names) == 1:
                fix = (
                    f"Set {option('delimiter')} if it was misread, or {option('delimiter', ' ')} "
                    "if labels are the first words."
                )
            return NoLabel(
                f"{table.source} (read as {table.how}) has no {role.title} column beside its text. "
                f"{fix}"
            )
        for column in map(self._profile, range(len(table.names))):
            if role.is_named(column) and not column.cells:
                return TfbertError(
                    f"column {table.names[column.index]!r} of {table.source} is empty. Export the "
                    f"texts again, or set {option('text')} to another of its columns: "
                    f"{listing(table.names)}."
                )
        titles = [other.title for other in self._roles if other.setting == TEXT_SETTING]
        return TfbertError(
            f"cannot tell which column of {table.source} holds the {role.title}. Set "
            f"{option('text')} to the {' and the '.join(titles)}, among {listing(table.names)}."
        )


def _given(table: Table, roles: Sequence[Role], text: Names, label: Names | None) -> _Filled:
    """Return the roles that settings fill. Each takes one column, and a setting's last the rest."""
    filled: _Filled = {}
    can_lack_labels = all(not role.is_required for role in roles if role.setting == LABEL_SETTING)
    if label is None or (label == NO_LABEL and can_lack_labels and table.find(*label) is None):
        filled = {role: [] for role in roles if role.setting != TEXT_SETTING}
        label = ()
    for setting, names in ((TEXT_SETTING, text), (LABEL_SETTING, label)):
        indices = [table.require(name, setting) for name in names]
        own = [role for role in roles if role.setting == setting and names]
        for place, role in enumerate(own):
            filled[role] = indices[place:] if role is own[-1] else indices[place : place + 1]
    labels = [table.require(name, LABEL_SETTING) for name in label]
    if len(set(labels)) < len(labels) or set(labels).intersection(map(table.find, text)):
        raise TfbertError(
            f"{option('text')} and {option('label')} name one column twice. Give each its own."
        )
    return filled


def _fits_by_name(role: Role, column: Profile) -> bool:
    is_annotated_text = role.setting == TEXT_SETTING and column.is_annotation
    return role.is_named(column) and role.accepts(column) and not is_annotated_text


def _belies_its_name(role: Role, column: Profile) -> bool:
    """Return whether a column's content contradicts its name, which makes it a last resort."""
    parent = column.name.rpartition(".")[0]
    if column.is_nested and not any(re.fullmatch(name, parent) for name in role.names):
        return True
    if column.is_constant:
        return True
    return role.setting == TEXT_SETTING and (column.holds_dates or column.holds_repeated_words)


def _can_go_in_order(candidates: list[Profile], most: int, required: int) -> bool:
    """Return whether columns may fill roles from left to right. Nested fields have no order."""
    are_enough = len(candidates) > 1 and required <= len(candidates) <= most
    return are_enough and not any(column.is_nested for column in candidates)


def _first_for(role: Role, candidates: list[Profile]) -> Profile:
    commonest = min(candidates, key=lambda column: column.variety)
    is_clear = 2 * commonest.variety <= candidates[0].variety
    return commonest if role.repeats and is_clear else candidates[0]


def _require_written_zeros(role: Role, multi_hot: list[Profile]) -> None:
    emptiest = min(multi_hot, key=lambda column: column.filled)
    if emptiest.filled < 0.5 and len(set(emptiest.cells)) == 1:
        reason = (
            f"{emptiest.table.name_of(emptiest.index)} is mostly empty, and such rows are skipped. "
            "If empty means no, write 0"
        )
        raise _Choice(role, [multi_hot], reason)


def _options(role: Role, candidates: list[Profile]) -> list[list[Profile]]:
    options = [[column] for column in candidates]
    if role.most is None:
        options = [candidates]
    elif role.most == 2:
        options.insert(2, candidates[:2])
    return options if role.is_required else [*options, []]


def _question(filling: _Filling, choice: _Choice) -> TfbertError:
    table = filling.table
    candidates = dict.fromkeys(index for each in choice.options for index in each)
    answers = [_settings_for(filling, choice, each) for each in choice.options[:_MOST_OPTIONS]]
    reason = f", since {choice.reason}" if choice.reason else ""
    return TfbertError(
        f"cannot tell which column of {table.source} holds the {choice.role.title}, of "
        f"{listing(map(table.name_of, candidates))}{reason}. Choose with {' or '.join(answers)}"
    )


def _settings_for(filling: _Filling, choice: _Choice, columns: list[int]) -> str:
    """Return the settings that choose these columns, and leave no further question."""
    decided = {choice.role: columns}
    while True:
        try:
            filling.complete(decided)
        except _Choice as further:
            decided[further.role] = further.options[0]
            continue
        except TfbertError:  # some other role has no column, whatever is chosen here
            pass
        break
    found = filling.assignment()
    given = []
    for setting in (TEXT_SETTING, LABEL_SETTING):
        if any(role.setting == setting for role in decided):
            names = [_as_argument(filling.table, index) for index in found.under(setting)]
            given.append(option(setting, *(names or NO_LABEL)))
    return " ".join(given)


def _as_argument(table: Table, index: int) -> str:
    name = table.name_of(index)
    return str(index) if name.startswith("-") else name
