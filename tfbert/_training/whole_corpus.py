"""The corpus of a run that learns to search: for its negatives, and for its last score."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tfbert._base.console import say
from tfbert._base.errors import TfbertError
from tfbert._base.options import option
from tfbert._config.run_config import RunConfig
from tfbert._data.readers.beir import beir_folder
from tfbert._data.readers.table import SCORING, Reading, Table
from tfbert._inference.loaded_model import LoadedModel
from tfbert._search.corpus import Corpus
from tfbert._search.corpus_scores import corpus_scores
from tfbert._search.judged_corpus import JudgedCorpus
from tfbert._search.retriever import Retriever
from tfbert._settings.shared import RUNTIME
from tfbert._tasks.holdout import HeldOut
from tfbert._tasks.labelled import LabelledData


def corpus_of(config: RunConfig, tables: dict[str, Table], source: str | None) -> Corpus | None:
    """Return the `corpus` setting's, or else that of `source` if it is a BEIR folder."""
    data = tables.get("corpus") or config.corpus or beir_folder(source)
    return None if data is None else Corpus.open(data)


def corpus_scoring(
    config: RunConfig, tables: dict[str, Table], data: LabelledData, held: HeldOut | None
) -> Callable[[Path], dict[str, Any]] | None:
    """Return what scores the saved embedder against the whole corpus, if the run has one."""
    if config.corpus and not (data.task.gives_vectors or config.mine_negatives):
        raise TfbertError(
            f"a corpus is for {option('task', 'embedding')} and {option('mine_negatives')}. "
            "Remove it."
        )
    corpus = corpus_of(config, tables, config.train if held else config.eval)
    examples = data.train if held else data.eval
    if not (corpus and examples and data.task.gives_vectors):
        return None
    folder = None if held or config.corpus else beir_folder(config.eval)
    if folder:
        reading = Reading(splits=SCORING, missing_labels=config.missing_labels)
        judged = JudgedCorpus.of_beir(folder, reading)
    else:
        judged = JudgedCorpus.of_pairs(
            examples, held.eval if held else np.arange(len(examples)), corpus
        )
    say("Eval", "each epoch searches the eval rows' documents, and the last score the whole corpus")
    return partial(_scores, judged, {name: getattr(config, name) for name in RUNTIME})


def _scores(judged: JudgedCorpus, runtime: dict[str, Any], model: Path) -> dict[str, Any]:
    return corpus_scores(Retriever.of(LoadedModel(model, runtime)), judged).scores
