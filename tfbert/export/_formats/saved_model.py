"""A SavedModel for TensorFlow Serving, from strings to decoded results."""

from pathlib import Path

from tfbert._base.errors import TfbertError
from tfbert._base.options import option
from tfbert._contracts.recipes import Recipe
from tfbert._families.heads import Axis
from tfbert._in_graph.steps import TokenizerSteps, require_graph_form
from tfbert.export._formats.base import Format, other_formats, quoted

_ON_IDS = """
results["token_ids"] = model.signatures["tokenize"](strings)["token_ids"]
ids = {name: tf.constant(value) for name, value in inputs.items()}
logits = model.signatures["serving_ids"](**ids)["logits"]
"""
_SERVED = "\nresults |= {name: value.numpy() for name, value in outputs.items()}\n"


_SERVED_BY_TEXT = """
columns = {name: value.numpy() for name, value in outputs.items()}
results["served"] = [dict(zip(columns, row)) for row in zip(*columns.values())]
"""


class SavedModel(Format):
    name = "savedmodel"
    gives_records = True

    def refuse_impossible(self, path: Path) -> None:
        if set(str(path.absolute())) & set("*?[]"):
            raise TfbertError(
                f"TensorFlow reads *, ? and [] in a path as a pattern. Rename {option('out')}."
            )
        require_graph_form(self.source.checkpoint.tokenizer, other_formats())

    def write(self, path: Path) -> None:
        from tfbert.export._serving import save_for_serving

        save_for_serving(self.source, path)

    def recipe(self, path: Path) -> Recipe:
        lines = ""
        strings = "text=tf.constant(texts)"
        if self.source.pairs:
            lines = "first, second = map(tf.constant, zip(*texts))\n"
            strings = "text=first, text_pair=second"
        imports = "import tensorflow as tf"
        if TokenizerSteps.of(self.source.checkpoint.tokenizer).needs_text_ops:
            imports += "\nimport tensorflow_text  # has the tokenizer's NFC"
        run = f'{lines}outputs = model.signatures["serving_default"]({strings})'
        collect = _ON_IDS.replace("strings", strings)
        if self.source.generates:
            run += '["output"].numpy()'
            collect += self.source.recipes.collecting("logits")
        elif self.source.axis is Axis.TOKEN:
            collect += self.source.recipes.collecting("logits") + _SERVED_BY_TEXT
        else:
            collect += self.source.recipes.collecting("logits", "logits_from_ids") + _SERVED
            collect += self.source.recipes.collecting('results["logits"]')
        return Recipe(f"{imports}\n\nmodel = tf.saved_model.load({quoted(path)})", run, collect)
