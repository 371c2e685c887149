"""`evaluate`, for an embedder that searches a whole corpus."""

from typing import Any

import numpy as np

from tfbert._base.console import say
from tfbert._base.errors import TfbertError
from tfbert._base.files import write_text
from tfbert._data.readers.beir import beir_folder
from tfbert._data.readers.table import SCORING, Reading
from tfbert._inference.evaluation import Evaluation
from tfbert._inference.inputs import labelled_examples, open_data
from tfbert._reports.page import Text, to_html
from tfbert._search.corpus import Corpus
from tfbert._search.corpus_scores import corpus_scores
from tfbert._search.judged_corpus import JudgedCorpus
from tfbert._search.reranker import Reranker
from tfbert._search.retriever import Retriever


def evaluate_search(
    retriever: Retriever,
    data: Any,
    reading: dict[str, Any],
    corpus: Any,
    reranker: Reranker | None,
    asked: Evaluation,
) -> dict[str, Any]:
    """Pairs without a `corpus` are searched for among their own documents."""
    if asked.calibrates or (asked.min_accuracy, asked.min_confidence) != (None, None):
        raise TfbertError("a search has no confidence to calibrate or to cut. Remove that setting.")
    folder = beir_folder(data)
    if folder and corpus is None:
        judged = JudgedCorpus.of_beir(folder, Reading(**reading, splits=SCORING))
    else:
        model = retriever.model
        source = open_data(model, data, reading, is_labelled=True)
        examples = labelled_examples(model, source, asked.text, asked.label)
        examples.describe(say)
        if corpus is None:
            texts = (text for column in examples.texts[1:] for text in column.to_pylist())
            corpus = {"text": list(dict.fromkeys(texts))}
        judged = JudgedCorpus.of_pairs(examples, np.arange(len(examples)), Corpus.open(corpus))
    scores, worst = corpus_scores(retriever, judged, reranker)
    if asked.report:
        numbers = ", ".join(f"{name} {value:.4g}" for name, value in scores.items())
        write_text(
            asked.report, to_html("tfbert evaluation", [Text(f"{numbers}.", lead=True), *worst()])
        )
        say("Saved", str(asked.report))
    return scores
