"""SQuAD's articles, as a row for each question with the columns of its Hugging Face form."""

from collections.abc import Iterable, Iterator
from typing import Any

from tfbert._base.errors import TfbertError


def is_squad_item(item: Any) -> bool:
    """Return whether it is an article, or a paragraph that stands in no article."""
    return any(type(paragraph) is dict and "qas" in paragraph for paragraph in _paragraphs(item))


def squad_rows(items: Iterable[Any]) -> Iterator[dict[str, Any]]:
    for number, item in enumerate(items, start=1):
        try:
            rows = [
                _row(question, paragraph["context"])
                for paragraph in _paragraphs(item)
                for question in _listed(paragraph["qas"])
            ]
        except (KeyError, TypeError, AttributeError):
            raise TfbertError(
                f"article {number} of the SQuAD file is incomplete. Give each paragraph a context "
                "and qas, and each of those a question and answers with a text."
            ) from None
        yield from rows


def _paragraphs(item: Any) -> list[Any]:
    is_article = type(item) is dict and "paragraphs" in item
    return _listed(item["paragraphs"]) if is_article else [item]


def _listed(value: Any) -> list[Any]:
    """Return a value as a list, since some files leave out the list around a single item."""
    return value if type(value) is list else [value]


def _row(question: dict[str, Any], context: str) -> dict[str, Any]:
    row = {"id": question.get("id"), "question": question["question"], "context": context}
    answers = [] if question.get("is_impossible") else question.get("answers")
    if answers is not None:
        answers = [each if type(each) is dict else {"text": each} for each in _listed(answers)]
        row["answers"] = {
            "text": [answer["text"] for answer in answers],
            "answer_start": [answer.get("answer_start") for answer in answers],
        }
    return row
