"""The signatures of a SavedModel. Every output has a row for each text, as Serving requires."""

import re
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
        first, *rest = (strings[name] for name in names)
        prefix = source.preprocessor.prefix
        inputs = graph.tokenizer(prefix + first if prefix else first, *rest)
        return {name: inputs[name] for name in source.inputs if name in inputs}

    graph.tokenize = signature(tokenize, specs)

    def serve(strings: Tensors) -> Tensors:
        inputs = graph.tokenize(strings)
        if source.task.head == "target":
            return _written(source, graph, inputs)
        outputs = graph.on_ids(inputs)
        if source.task.head == "token":
            tags = tf.gather(source.task.labels, tf.argmax(outputs["logits"], 2))
            tokens = tf.gather(_pieces(source), inputs["token_ids"])
            is_real = inputs["padding_mask"] > 0
            named = {"tags": tf.where(is_real, tags, ""), "tokens": tf.where(is_real, tokens, "")}
            return outputs | named
        return outputs | _decoded(source.task, outputs["logits"])

    signatures = {
        "serving_default": signature(serve, specs),
        "serving_ids": graph.on_ids,
        "tokenize": graph.tokenize,
    }
    # Gradients of the tokenizer's loops are of no use, and slow to make.
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    tf.saved_model.save(graph, str(path), signatures, options)


def _pieces(source: Source) -> list[str]:
    return [source.tokenizer.id_to_token(i) or "" for i in range(source.settings.vocab_size)]


def _written(source: Source, graph: Graph, inputs: Tensors) -> Tensors:
    """Greedy, and with no cache."""
    decoder, rows = source.settings.decoder, tf.shape(inputs["token_ids"])[0]
    assert decoder

    def extend(ids: tf.Tensor, ended: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        logits = graph.on_ids(inputs | {"decoder_token_ids": ids})["logits"]
        best = tf.where(ended, decoder.pad_id, tf.argmax(logits[:, -1], 1, tf.int32))
        return tf.concat([ids, best[:, None]], 1), ended | (best == decoder.end_id)

    ids, ended = tf.while_loop(
        lambda _, ended: ~tf.reduce_all(ended),
        extend,
        (tf.fill([rows, 1], decoder.start_id), tf.fill([rows], False)),
        (tf.TensorShape([None, None]), tf.TensorShape([None])),
        maximum_iterations=source.preprocessor.max_target_length,
    )
    added, pieces = source.tokenizer.get_added_tokens_decoder(), _pieces(source)
    pieces = ["" if i in added and added[i].special else piece for i, piece in enumerate(pieces)]
    texts = tf.strings.reduce_join(tf.gather(pieces, ids[:, 1:]), 1)
    closed = [(re.escape(s), s.strip()) for s in source.checkpoint.tokenizer.closed_up]
    for pattern, new in [("^\u2581", ""), ("\u2581", " "), *closed]:
        texts = tf.strings.regex_replace(texts, pattern, new)
    return {"output": texts, "hit_limit": ~ended}


def _decoded(task: Task, logits: tf.Tensor) -> Tensors:
    if isinstance(task, Regression):
        return {"value": logits[:, 0]}
    names = tf.broadcast_to(task.labels, tf.shape(logits))
    if isinstance(task, Multilabel):
        labels = tf.where(logits > task.cuts, names, "")
        return {"labels": labels, "scores": tf.sigmoid(logits), "label_names": names}
    label = tf.gather(task.labels, tf.argmax(logits, 1))
    return {"label": label, "scores": tf.nn.softmax(logits), "label_names": names}
