"""The signatures of a SavedModel. Every output has a row for each text, as Serving requires."""

from pathlib import Path
from pkgutil import resolve_name

from tfbert._engine import tf
from tfbert._in_graph.served_model import ServedModel
from tfbert._in_graph.tokenizer import GraphTokenizer
from tfbert._models import Tensors
from tfbert.export._graph import Graph, signature
from tfbert.export._source import Source


def save_for_serving(source: Source, path: Path) -> None:
    with tf.device("/CPU:0"):
        graph = Graph(source)
        graph.tokenizer = GraphTokenizer(source.checkpoint.tokenizer, source.max_length)
    names = ("text", "text_pair") if source.pairs else ("text",)
    specs = {name: tf.TensorSpec([None], tf.string, name) for name in names}

    def tokenize(strings: Tensors) -> Tensors:
        first, *rest = (strings[name] for name in names)
        prefix = source.preprocessor.prefix
        return models_own(graph.tokenizer(prefix + first if prefix else first, *rest))

    def models_own(inputs: Tensors) -> Tensors:
        return {name: inputs[name] for name in source.inputs if name in inputs}

    graph.tokenize = signature(tokenize, specs)
    model = ServedModel(
        preprocessor=source.preprocessor,
        tokenizer=graph.tokenizer,
        network=graph.network(),
        tokenize=lambda texts: graph.tokenize(dict(zip(names, texts, strict=True))),
        logits=lambda inputs: graph.on_ids(models_own(inputs))["logits"],
    )
    results_of = resolve_name(source.task.serving)

    def serve(strings: Tensors) -> Tensors:
        return results_of(model, source.task.labels, tuple(strings[name] for name in names))

    signatures = {
        "serving_default": signature(serve, specs),
        "serving_ids": graph.on_ids,
        "tokenize": graph.tokenize,
    }
    # Gradients of the tokenizer's loops are of no use, and slow to make.
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    tf.saved_model.save(graph, str(path), signatures, options)
