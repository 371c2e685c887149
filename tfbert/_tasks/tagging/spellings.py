"""Other ways to write tags: a bare B and I, or a zero for O."""

from collections.abc import Collection

_BARE_MARKS = set("BIMESLU")
_ONLY_TYPE = "ENTITY"


def usual_spellings(tags: Collection[str]) -> dict[str, str]:
    """Return the usual form of those of a set of tags that have another."""
    spellings = {}
    if "0" in tags and not any(tag.isdecimal() for tag in tags if tag != "0"):
        spellings["0"] = "O"
    marks = set(tags) - {"O", "0"}
    if "B" in marks and marks <= _BARE_MARKS:
        spellings |= {mark: f"{mark}-{_ONLY_TYPE}" for mark in marks}
    return spellings
