"""`tfbert.load`, and the model that it returns."""

import os
from collections.abc import Iterable, Mapping, Sequence, Sized
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from tfbert._base.console import warn
from tfbert._base.errors import TfbertError
from tfbert._base.files import page_path
from tfbert._base.options import naming_keywords, option
from tfbert._config.run_config import checked, checked_among, refuse_unknown
from tfbert._contracts.save import new_folder, save_model
from tfbert._data.readers.beir import beir_folder
from tfbert._families.weights import Arrays, to_theirs
from tfbert._inference import search
from tfbert._inference.evaluation import Evaluation, aim_for, evaluate
from tfbert._inference.inputs import open_data, require_file
from tfbert._inference.loaded_model import LoadedModel
from tfbert._inference.request import Request, answerer_for
from tfbert._inference.rows import predict_rows
from tfbert._inference.selection import require_shard
from tfbert._inference.shared_models import ModelAddress
from tfbert._search.evaluation import evaluate_search
from tfbert._search.reranker import Reranker
from tfbert._search.retriever import Retriever
from tfbert._settings.rules import whole
from tfbert._settings.shared import READING

if TYPE_CHECKING:
    import keras

ColumnNames = str | int | Sequence[str | int]


class Model:
    """A trained model. Get one from `tfbert.load`."""

    def __init__(self, model: LoadedModel) -> None:
        self._model = model

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle names the model, and holds none of its weights."""
        self._warn_if_fitted("a pickle")
        return _unpickled, (ModelAddress.of(self._model),)

    @property
    def task(self) -> str:
        return self._model.task.name

    @property
    def labels(self) -> tuple[str, ...]:
        """In the order of the logits."""
        return self._model.task.labels.names

    @naming_keywords()
    def predict(
        self,
        data: Any,
        *,
        text: ColumnNames = (),
        id: ColumnNames | None = None,
        shard: tuple[int, int] = (0, 1),
        labels: Sequence[str] | None = None,
        template: str | None = None,
        multi_label: bool = False,
        threshold: float | Mapping[str, float] | None = None,
        min_confidence: float | None = None,
        top_k: int | None = None,
        explain: bool = False,
        **reading: Any,
    ) -> list[dict[str, Any]]:
        """A record for each row of a file, a DataFrame, or a list of texts, pairs or dicts.

        The `id` columns are copied into the records. `shard` (K, N) takes block K, from 0, of N.
        With `labels`, an NLI model or an embedder chooses among those, each set in `template`.
        `threshold` replaces the model's own, for every label or for those that it names.
        Below `min_confidence` a class is None. `top_k` keeps so many scores, and `explain` adds
        each word's share in the decision.
        """
        request = Request(
            labels=labels,
            template=template,
            multi_label=multi_label,
            threshold=threshold,
            min_confidence=min_confidence,
            top_k=top_k,
            explain=explain,
        )
        answerer = answerer_for(self._model, request)
        if isinstance(data, str):
            require_file(data)
        elif isinstance(data, Sized) and not hasattr(data, "cardinality") and not len(data):
            return []
        columns = checked("text", text), _id_columns(id)
        found = predict_rows(answerer, data, _reading(reading), *columns, require_shard(shard))
        return list(map(_plain, chain.from_iterable(found.chunks)))

    @naming_keywords()
    def embed(
        self, texts: Iterable[str], *, prompt_name: str | None = None, prompt: str | None = None
    ) -> np.ndarray:
        """An embedder's vectors, as float32 [texts, width].

        Each text follows `prompt`, or the model's prompt of that name, or else its default one.
        """
        search.require_embedder(self._model)
        column = search.text_column(texts, "texts")
        answerer = answerer_for(self._model, Request(prompt=prompt, prompt_name=prompt_name))
        return search.embed(answerer.model, column)

    @naming_keywords()
    def rank(
        self, query: str, documents: Iterable[str], top_k: int | None = None
    ) -> list[dict[str, Any]]:
        """Each document's `index` and `score`, the most relevant first, up to `top_k` of them."""
        search.require_ranker(self._model)
        if top_k is not None:
            top_k = whole(least=1).check("top_k", top_k)
        if not isinstance(query, str):
            raise TfbertError("query must be one text.")
        column = search.text_column(documents, "documents")
        if not len(column):
            return []
        queries = search.text_column([query] * len(column), "query")
        scores = search.relevance(self._model, (queries, column))
        return search.best_first(self._model.task.labels.activated(scores).tolist())[:top_k]

    @naming_keywords()
    def evaluate(
        self,
        data: Any,
        *,
        text: ColumnNames = (),
        label: ColumnNames = (),
        task: str = "auto",
        tune_thresholds: bool = False,
        min_precision: float | None = None,
        min_recall: float | None = None,
        positive: str | None = None,
        calibrate: bool = False,
        min_accuracy: float | None = None,
        min_confidence: float | None = None,
        save_thresholds: bool = False,
        corpus: Any = None,
        rerank: "str | os.PathLike[str] | Model | None" = None,
        candidates: int | None = None,
        query_prefix: str | None = None,
        report: str | os.PathLike[str] | None = None,
        id: ColumnNames | None = None,
        **reading: Any,
    ) -> dict[str, Any]:
        """The scores on a labelled file, DataFrame or list.

        With `task="ranking"` or a `group` column, rows are ranked within each query. Thresholds
        are tuned for the best F1 or a least precision or recall. `calibrate` fits a temperature,
        and `min_accuracy` the confidence below which the model abstains. It keeps all those only
        with `save_thresholds`. `report` is an HTML file, which names rows by their `id` columns.

        With a `corpus` or a BEIR folder, an embedder searches all of its documents, and `rerank`
        reorders so many `candidates`.
        """
        model = self._model
        aims = (min_precision, min_recall, positive)
        if not tune_thresholds and aims != (None, None, None):
            raise TfbertError(
                f"a least precision or recall needs {option('tune_thresholds', True)} too."
            )
        abstains = (min_accuracy, min_confidence) != (None, None)
        if save_thresholds and not (tune_thresholds or calibrate or abstains):
            raise TfbertError(
                f"saving needs {option('tune_thresholds', True)}, {option('calibrate', True)} or "
                f"{option('min_accuracy')} too."
            )
        if id is not None and report is None:
            raise TfbertError(
                f"{option('id')} names rows in a report. Give {option('report')} too."
            )
        asked = Evaluation(
            text=checked("text", text),
            label=checked("label", label),
            task="ranking" if reading.get("group") is not None else checked("task", task),
            aim=aim_for(model, *aims) if tune_thresholds else None,
            calibrates=calibrate,
            min_accuracy=min_accuracy,
            min_confidence=min_confidence,
            saves_thresholds=save_thresholds,
            report=None if report is None else page_path(report, "report"),
            id_columns=_id_columns(id),
        )
        reranker = open_reranker(rerank, candidates, model.runtime_settings)
        is_beir = beir_folder(data) and model.task.gives_vectors and asked.task != "ranking"
        if is_beir or corpus is not None or reranker or query_prefix is not None:
            retriever = Retriever.of(model, query_prefix)
            return evaluate_search(retriever, data, _reading(reading), corpus, reranker, asked)
        return evaluate(model, open_data(model, data, _reading(reading), is_labelled=True), asked)

    @naming_keywords()
    def review(
        self,
        data: Any = None,
        *,
        count: int | None = None,
        text: ColumnNames = (),
        id: ColumnNames | None = None,
        **reading: Any,
    ) -> list[dict[str, Any]]:
        """The rows that a person should look at, the most useful first.

        Those are the rows of `data` to label next, or without that, the run's own that are probably
        mislabelled.
        """
        from tfbert._review.review import ReviewOptions, review

        asked = ReviewOptions(count, checked("text", text), _id_columns(id), _reading(reading))
        return review(self._model, data, asked).records

    @naming_keywords()
    def export(
        self,
        out: str | os.PathLike[str],
        format: str | None = None,
        *,
        data: Any = None,
        text: ColumnNames = (),
        label: ColumnNames = (),
        pair: bool = False,
        opset: int | None = None,
        input_names: str = "tfbert",
        int8: bool = False,
        trainable: bool = False,
        accept_differences: bool = False,
        overwrite: bool = False,
        **reading: Any,
    ) -> dict[str, Any]:
        """Write the model in a form that runs without tfbert, and check it in a fresh process.

        Returns what `tfbert export --json` prints.
        """
        from tfbert.export._export import choose_format, export
        from tfbert.export._rows import Data
        from tfbert.export._source import FormatOptions

        how = checked("text", text), checked("label", label), _reading(reading)
        if data is None and any(how):
            raise TfbertError(
                f"columns and reading settings are for {option('data')}. Give that too."
            )
        self._warn_if_fitted("export")
        options = FormatOptions(
            opset=opset, input_names=input_names, int8=int8, trainable=trainable
        )
        return export(
            self._model,
            out,
            choose_format(format, out, options),
            options,
            pair=pair,
            data=None if data is None else Data(data, *how),
            accept_differences=accept_differences,
            overwrite=overwrite,
        )

    @cached_property
    def keras_model(self) -> "keras.Model":
        """A float32 copy, from padded token ids to logits."""
        from tfbert._inference.keras_model import keras_model_of

        spec = self._model.spec
        return keras_model_of(spec, spec.tensors(seed=0))

    @naming_keywords()
    def save(
        self, folder: str | os.PathLike[str], *, keras_model: "keras.Model | None" = None
    ) -> None:
        """Write a new folder that every command takes, with the weights of `keras_model` if given.

        That is this model's `keras_model`, or a saved and loaded copy of it.
        """
        target = new_folder(folder)
        spec = self._model.spec
        tensors = spec.tensors(seed=0) if keras_model is None else self._tensors_of(keras_model)
        if keras_model is None:
            self._warn_if_fitted("save")
        save_model(
            target, spec, tensors, self._model.preprocessor, spec.checkpoint.inference_config
        )

    def _tensors_of(self, keras_model: "keras.Model") -> Arrays:
        from tfbert._inference.keras_model import network_of

        spec = self._model.spec
        network = network_of(keras_model)
        arrays = network.arrays() if network else {}
        if {name: array.size for name, array in arrays.items()} != spec.sizes:
            raise TfbertError("keras_model has other weights. Give this model's own keras_model.")
        return to_theirs(spec.rows, arrays)

    def _warn_if_fitted(self, action: str) -> None:
        if "keras_model" not in vars(self):
            return
        stored = self._model.spec.tensors(seed=0)
        fitted = self._tensors_of(self.keras_model)
        if not all(np.array_equal(fitted[name], stored[name]) for name in stored):
            warn(
                f"keras_model has changed, and {action} writes the weights from before. To keep "
                "the new ones, call model.save(folder, keras_model=model.keras_model), and load "
                "that folder."
            )


@naming_keywords()
def load(model: str | os.PathLike[str], **settings: Any) -> Model:
    """Open a run folder, a checkpoint folder or a Hugging Face id that has a trained head.

    `settings` say where it runs (`device`, `precision`, `xla`, `memory_limit`), which `revision`
    it is, and how it reads texts: `max_length`, `long_texts`, `overlap`, `prefix` and the task's
    own. An embedder needs no head, and `pooling` makes one of any encoder.
    """
    return Model(LoadedModel(model, settings))


def _unpickled(address: ModelAddress) -> Model:
    return Model(address.load())


def open_reranker(model: Any, candidates: int | None, settings: dict[str, Any]) -> Reranker | None:
    return Reranker.open(model._model if isinstance(model, Model) else model, candidates, settings)


def _plain(record: dict[str, Any]) -> dict[str, Any]:
    return {name: dict(own) if isinstance(own, dict) else own for name, own in record.items()}


def _id_columns(given: ColumnNames | None) -> tuple[str, ...]:
    if given is None:
        return ()
    return tuple(map(str, given)) if isinstance(given, list | tuple) else (str(given),)


def _reading(given: dict[str, Any]) -> dict[str, Any]:
    refuse_unknown(given, READING)
    return checked_among(READING, given)
