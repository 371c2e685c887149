"""A functional Keras model of stock layers."""

from pathlib import Path

from tfbert._base.errors import TfbertError
from tfbert._base.options import option
from tfbert._contracts.recipes import Recipe
from tfbert.export._formats.base import Format, quoted


class KerasFile(Format):
    name = "keras"
    suffix = ".keras"

    def refuse_impossible(self, path: Path) -> None:
        if path.suffix != self.suffix:
            raise TfbertError(
                f"Keras loads only files whose names end in .keras. Use {option('out')} "
                f"{path}.keras."
            )

    def write(self, path: Path) -> None:
        from tfbert.export._stock_layers import stock_model

        stock_model(self.architecture, self.source.arrays(), self.source.task.head).save(path)

    def recipe(self, path: Path) -> Recipe:
        load = f"model = keras.saving.load_model({quoted(path)})"
        call = "logits = model.predict_on_batch(inputs)"
        return self._on_ids(path, "import keras\nimport numpy as np", load, call)
