"""The Python interface. `tfbert` exports these names."""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tfbert._api.messages import naming_keywords
from tfbert._base.errors import TfbertError
from tfbert._config.run_config import (
    READING,
    RunConfig,
    checked,
    make_config,
    refuse_unknown,
)
from tfbert._config.settings import PREDICTION_PRECISION
from tfbert._data.readers.records import from_python
from tfbert._inference.loaded_model import Inference, require_file
from tfbert._inference.selection import require_shard
from tfbert._training.origin import resumed_settings
from tfbert._training.run_folder import RunFolder
from tfbert._training.train import joined_workers, train

if TYPE_CHECKING:
    import keras

Columns = str | int | Sequence[str | int]


class Model:
    """A trained model. Get one from `tfbert.load`."""

    def __init__(self, inference: Inference) -> None:
        self._inference = inference

    @property
    def task(self) -> str:
        return self._inference.task.name

    @property
    def labels(self) -> tuple[str, ...]:
        """In the order of the logits."""
        return self._inference.task.labels.names

    @naming_keywords()
    def predict(
        self,
        data: Any,
        *,
        text: Columns = (),
        id: Columns | None = None,
        shard: tuple[int, int] = (0, 1),
        **reading: Any,
    ) -> list[dict[str, Any]]:
        """A record for each row of a file, a DataFrame, or a list of texts, pairs or dicts.

        The `id` columns are copied into the records. `shard` (K, N) takes block K, from 0, of N.
        """
        if isinstance(data, str):
            require_file(data)
        elif not isinstance(data, os.PathLike) and hasattr(data, "__len__") and not len(data):
            return []
        texts = checked("text", text)
        ids = _id_columns(id)
        source = self._inference.open(data, _reading(reading), columns=(*texts, *ids))
        chunks = self._inference.predict(source, texts, ids, require_shard(shard))
        return list(chain.from_iterable(chunks))

    @naming_keywords()
    def evaluate(
        self, data: Any, *, text: Columns = (), label: Columns = (), **reading: Any
    ) -> dict[str, Any]:
        """The scores on a labelled file, DataFrame or list."""
        source = self._inference.open(data, _reading(reading), is_labelled=True)
        return self._inference.evaluate(source, checked("text", text), checked("label", label))

    @naming_keywords()
    def export(
        self,
        out: str | os.PathLike[str],
        format: str | None = None,
        *,
        data: Any = None,
        text: Columns = (),
        label: Columns = (),
        pair: bool = False,
        opset: int | None = None,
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
        from tfbert.export._source import Options

        how = checked("text", text), checked("label", label), _reading(reading)
        if data is None and any(how):
            raise TfbertError("columns and reading settings are for --data. Give that too.")
        options = Options(opset=opset, int8=int8, trainable=trainable)
        return export(
            self._inference,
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
        import tfbert._engine  # noqa: F401  (TensorFlow must load with its settings)
        from tfbert._engine.build import load_network
        from tfbert._models.padded import padded_model

        spec = self._inference.spec
        return padded_model(load_network(spec, spec.tensors(seed=0), "float32"))


@dataclass(frozen=True)
class Run(os.PathLike[str]):
    """A finished run. It can stand wherever its folder's path can."""

    path: Path
    config: RunConfig
    metrics: dict[str, Any]

    def __fspath__(self) -> str:
        return str(self.path)


@naming_keywords()
def fit(
    config: RunConfig | str | os.PathLike[str] | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    resume: bool = False,
    callbacks: Sequence["keras.callbacks.Callback"] = (),
    **settings: Any,
) -> Run:
    """Fine-tune a model and write its run folder.

    `settings` are RunConfig's, and beat those in `config`. `train` and `eval` may be paths,
    DataFrames, dicts of columns, or lists of tuples or dicts. With `resume`, the run in `out`
    goes on, and supplies the settings that are not given.
    """
    if isinstance(config, RunConfig):
        settings = asdict(config) | settings
        config = None
    workers = joined_workers(config, out if resume else None, settings)
    if resume:
        settings = resumed_settings(out, overwrite, config, settings, workers)
        config = None
    given = {
        name: settings[name]
        for name in ("train", "eval")
        if not isinstance(settings.get(name), str | os.PathLike | None)
    }
    folder = RunFolder(Path(), overwrite, resume)
    with workers.together():
        model = make_config(config, settings | dict.fromkeys(given, "in memory")).model
        if workers.is_chief:
            folder = RunFolder.claim(out, model, overwrite, resume)
        tables = {name: from_python(data) for name, data in given.items()}
    folder = replace(folder, path=Path(workers.from_chief(str(folder.path))))
    resolved = make_config(config, settings | {name: folder.input(name) for name in given})
    return Run(folder.path, *train(resolved, folder, tables, callbacks, workers))


@naming_keywords()
def load(
    model: str | os.PathLike[str],
    *,
    max_length: int | None = None,
    device: str = "auto",
    precision: str = "auto",
    xla: str = "auto",
    revision: str | None = None,
    memory_limit: str | int | None = None,
    long_texts: str | None = None,
    overlap: int | None = None,
    prefix: str | None = None,
    max_target_length: int | None = None,
    beams: int | None = None,
) -> Model:
    """Open a run folder, a checkpoint folder or a Hugging Face id that has a trained head."""
    preprocessing = _checked_if_given(
        max_length=max_length,
        long_texts=long_texts,
        overlap=overlap,
        prefix=prefix,
        max_target_length=max_target_length,
        beams=beams,
    )
    inference = Inference(
        checked("model", model),
        preprocessing,
        device=checked("device", device),
        precision=PREDICTION_PRECISION.check("precision", precision),
        xla=checked("xla", xla),
        **_checked_if_given(revision=revision, memory_limit=memory_limit),
    )
    return Model(inference)


def _checked_if_given(**settings: Any) -> dict[str, Any]:
    return {name: checked(name, value) for name, value in settings.items() if value is not None}


def _id_columns(given: Columns | None) -> tuple[str, ...]:
    if given is None:
        return ()
    return tuple(map(str, given)) if isinstance(given, list | tuple) else (str(given),)


def _reading(given: dict[str, Any]) -> dict[str, Any]:
    refuse_unknown(given, READING)
    return _checked_if_given(**given)
