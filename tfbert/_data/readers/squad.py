"""SQuAD's articles, as a row for each question with the columns of its Hugging Face form."""

from collections.abc import Iterable, Iterator
from typing import Any

from tfbert._base.errors import TfbertError


def is_squad_article(item: Any) -> bool:
    paragraphs = item.get("paragraphs") if type(item) is dict else None
    return type(paragraphs) is list and any(type(p) is dict and "qas" in p for p in paragraphs)


def squad_rows(articles: Iterable[Any]) -> Iterator[dict[str, Any]]:
    for number, article in enumerate(articles, start=1):
        try:
            rows = [
                _row(question, paragraph["context"])
                for paragraph in article["paragraphs"]
                for question in paragraph["qas"]
            ]
        except (KeyError, TypeError, AttributeError):
            raise TfbertError(
                f"article {number} of the SQuAD file is incomplete. Give each paragraph a context "
                "and qas, and each of those a question and answers with a text."
            ) from None
        yield from rows


def _row(question: dict[str, Any], context: str) -> dict[str, Any]:
    row = {"id": question.get("id"), "question": question["question"], "context": context}
    answers = [] if question.get("is_impossible") else question.get("answers")
    if answers is not None:
        row["answers"] = {
            "text": [answer["text"] for answer in answers],
            "answer_start": [answer.get("answer_start") for answer in answers],
        }
    return row
