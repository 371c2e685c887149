"""What column names usually mean, and whether a first row holds names."""

import re

TEXT_NAME = re.compile(
    r"(?:.*[ _-])?(text|sentence|string|question|premise|hypothesis|review|comment|tweet|body"
    r"|content|message|document|query|passage)s?[ _-]?(?:[12ab]|pair)?"
)
LABEL_NAME = re.compile(r"(?:gold[ _-])?labels?|targets?")
LIKELY_LABEL_NAME = re.compile(r"class(?:es)?|category|sentiment|polarity|score|rating|tags?|y")
ID_NAME = re.compile(r"(?:.*[ _#-])?(?:id|idx|index|date|time|timestamp)|qid\d|unnamed: \d+|#|")
_NUMBER = re.compile(r"[+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d+)?|\d+(?:,\d+)+")


def has_header(columns: list[list[str]]) -> bool:
    """Judge the first row by how it differs from the rows below it."""
    first = [column[0].strip().casefold() for column in columns]
    if len(first) > 1 and first == [str(i) for i in range(len(first))]:
        return True  # pandas names its columns so
    votes = 0
    for name, column in zip(first, columns, strict=True):
        below = [cell.strip().casefold() for cell in column[1:] if cell.strip()]
        known = (TEXT_NAME, LABEL_NAME, LIKELY_LABEL_NAME, ID_NAME)
        is_known = len(name.split()) <= 2 and any(kind.fullmatch(name) for kind in known)
        heads_numbers = below and all(_NUMBER.fullmatch(cell) for cell in below)
        if name in below or _NUMBER.fullmatch(name):
            votes -= 2
        elif name and (is_known or heads_numbers):
            votes += 2
        elif len(name) > 40 or len(name.split()) > 4:
            votes -= 1
        elif name and len(set(below)) <= len(below) / 3:
            votes += 1  # the others repeat, and this one stands alone
    return votes > 0
