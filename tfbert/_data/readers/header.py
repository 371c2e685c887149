"""What column names usually mean, and whether a first row holds names."""

import re

TEXT_NAME = re.compile(
    r"(?:.*[ _-])?(text|sentence|string|question|premise|hypothesis|review|comment|tweet|body"
    r"|content|message|document|query|passage)s?[ _-]?(?:[12ab]|pair)?"
)
LABEL_NAME = re.compile(r"(?:gold[ _-])?labels?|targets?")
LIKELY_LABEL_NAME = re.compile(r"class(?:es)?|category|sentiment|polarity|score|rating|tags?|y")
ID_NAME = re.compile(
    r"(?:.*[ _#.-])?(?:id|idx|index|[gu]uid|date|time|timestamp|datetime)|qid\d|unnamed: \d+|#|"
    r"|__index_level_\d+__|(?:created|updated)[ _]?at|file(?:[ _]?name)?|fname|url"
    r"|annotator|lead_time|(?:cur|page|doc|user|row|post|item|tweet|pair|q|p|s|u)id"
)
TAG_NAME = re.compile(r"(?:\w+[ _-])?(?:tag|label)s?|ner|entity")
TOKEN_IDS_NAME = re.compile(r"(?:input|token)_ids")
MASK_NAME = re.compile(
    r"(?:attention|padding|input|special_tokens)_mask|(?:token_type|segment)_ids"
)
NUMBER = re.compile(r"[+-]?(?:\d++[.,]?\d*+|[.,]\d++)(?:[eE][+-]?\d++)?|\d++(?:,\d++)+")


def is_surely_header(fields: list[str]) -> bool:
    """Return whether a row names columns, whatever stands below it."""
    names = [field.strip().casefold() for field in fields if field.strip()]
    if any(len(name) > 40 or NUMBER.fullmatch(name) for name in names):
        return False
    return len(set(filter(_is_known, names))) > 1


def names_a_lone_column(name: str) -> bool:
    """Return whether a line is a name such as `review_text`. `Bad review` may as well be a text."""
    return len(name.split()) == 1 and _is_known(name.strip().casefold())


def _is_known(name: str) -> bool:
    if len(name) > 100 or len(name.split()) > 2:
        return False
    patterns = (TEXT_NAME, LABEL_NAME, LIKELY_LABEL_NAME, ID_NAME, TOKEN_IDS_NAME)
    return any(pattern.fullmatch(name) for pattern in patterns)


def _heads_sentences(cell: str, below: list[str]) -> bool:
    """Return whether a name such as `hard_neg` stands above cells that all have several words."""
    is_name = re.fullmatch(r"[a-z][a-z0-9_]{0,30}", cell.strip()) is not None
    return is_name and len(below) > 2 and all(len(text.split()) > 2 for text in below)


def has_header(columns: list[list[str]]) -> bool:
    """Judge the first row by how it differs from the rows below it."""
    first = [column[0].strip().casefold() for column in columns]
    if len(first) > 1 and first == [str(i) for i in range(len(first))]:
        return True  # pandas names its columns so
    if {"anchor", "positive"} <= set(first):
        return True  # as sentence-transformers names its columns
    votes = 0
    for name, column in zip(first, columns, strict=True):
        below = [cell.strip().casefold() for cell in column[1:] if cell.strip()]
        heads_numbers = below and all(NUMBER.fullmatch(cell) for cell in below)
        if name in below or NUMBER.fullmatch(name):
            votes -= 2
        elif name and (_is_known(name) or heads_numbers):
            votes += 2
        elif len(first) > 1 and _heads_sentences(column[0], below):
            votes += 1
        elif len(name) > 40 or len(name.split()) > 4:
            votes -= 1
        elif name and len(set(below)) <= len(below) / 3:
            votes += 1  # the others repeat, and this one stands alone
    return votes > 0
