"""The signatures of a SavedModel. Every output has a row for each text, as Serving requires."""

from pathlib import Path

from tfbert._engine import tf
from tfbert._tasks import Multilabel, Regression, Task
from tfbert.export._graph import Graph, signature
from tfbert.export._source import Source
from tfbert.export._text.tokenizer import GraphTokenizer

Tensors = dict[str, tf.Tensor]


def save_for_serving(source: Source, path: Path) -> None:
    with tf.device("/CPU:0"):
        graph = Graph(source)
        graph.tokenizer = GraphTokenizer(source.checkpoint.tokenizer, source.max_length)
    names = ("text", "text_pair")[: 1 + source.pairs]
    specs = {name: tf.TensorSpec([None], tf.string, name) for name in names}

    def tokenize(strings: Tensors) -> Tensors:
        inputs = graph.tokenizer(*(strings[name] for name in names))
        return {name: inputs[name] for name in source.inputs}

    graph.tokenize = signature(tokenize, specs)

    def serve(strings: Tensors) -> Tensors:
        outputs = graph.on_ids(graph.tokenize(strings))
        return outputs | _decoded(source.task, outputs["logits"])

    signatures = {
        "serving_default": signature(serve, specs),
        "serving_ids": graph.on_ids,
        "tokenize": graph.tokenize,
    }
    # Gradients of the tokenizer's loops are of no use, and slow to make.
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    tf.saved_model.save(graph, str(path), signatures, options)


def _decoded(task: Task, logits: tf.Tensor) -> Tensors:
    if isinstance(task, Regression):
        return {"value": logits[:, 0]}
    names = tf.broadcast_to(task.labels, tf.shape(logits))
    if isinstance(task, Multilabel):
        labels = tf.where(logits > task.cuts, names, "")
        return {"labels": labels, "scores": tf.sigmoid(logits), "label_names": names}
    label = tf.gather(task.labels, tf.argmax(logits, 1))
    return {"label": label, "scores": tf.nn.softmax(logits), "label_names": names}
