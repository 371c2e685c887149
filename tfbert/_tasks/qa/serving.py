"""A SavedModel's results: each question's answer, its offsets in the context, and its score."""

import numpy as np
import tensorflow as tf

from tfbert._in_graph.served_model import ServedModel, Strings, substrings
from tfbert._in_graph.windows import Windows, windows_of
from tfbert._models import Tensors
from tfbert._tasks.qa.labels import AnswerSpans
from tfbert._tasks.qa.preprocessor import QuestionPreprocessor


def serve(model: ServedModel, labels: AnswerSpans, texts: Strings) -> Tensors:
    preprocessor = model.preprocessor
    assert isinstance(preprocessor, QuestionPreprocessor)
    context = model.tokenizer.with_offsets(texts[1])
    windows, logits, of_no_answer = _logits_by_window(model, texts[0], context.ids)
    first, last, of_span = _best_spans(logits, preprocessor.max_answer_length)
    # A probability is among the context's tokens and the first, which stands for no answer.
    totals = tf.reduce_logsumexp(tf.concat([of_no_answer[:, None], logits], 1), 1)
    log_total = tf.reduce_sum(totals, 1)
    of_no_answer = tf.reduce_sum(of_no_answer, 1)

    best = _best_windows(of_span, windows)
    tokens = tf.gather(windows.tokens.to_tensor(shape=tf.shape(logits, tf.int64)[:2]), best)

    def offset(by_token: tf.Tensor, places: tf.Tensor) -> tf.Tensor:
        chosen = tf.gather(tokens, tf.gather(places, best), batch_dims=1)
        return tf.gather(tf.pad(by_token, [[0, 1]]), chosen)  # there may be no token at all

    is_answered = context.ids.row_lengths() > 0
    score = tf.exp(tf.gather(of_span - log_total, best))
    if preprocessor.allow_no_answer:  # which wins only if every window prefers it
        surest = _best_windows(-of_no_answer, windows)
        is_answered &= tf.gather(of_span, best) >= tf.gather(of_no_answer, surest)
        score = tf.where(is_answered, score, tf.exp(tf.gather(of_no_answer - log_total, surest)))
    start = tf.where(is_answered, offset(context.offsets.starts, first), 0)
    end = tf.maximum(start, tf.where(is_answered, offset(context.offsets.ends, last), 0))
    return {"answer": substrings(texts[1], start, end), "start": start, "end": end, "score": score}


def _logits_by_window(
    model: ServedModel, questions: tf.Tensor, contexts: tf.RaggedTensor
) -> tuple[Windows, tf.Tensor, tf.Tensor]:
    """Return the windows, their context's logits, [W, tokens, 2], and their first token's."""
    tokenizer = model.tokenizer
    overlap = model.preprocessor.overlap or 0
    room = tokenizer.room(2)
    ids = tokenizer.ids(questions)
    # A long question must leave the windows room to advance.
    most = tf.maximum(room - contexts.row_lengths(), (room - overlap) // 2)
    kept = tf.minimum(ids.row_lengths(), most)
    ids = tf.gather(ids.values, tf.ragged.range(ids.row_starts(), ids.row_starts() + kept))
    windows = windows_of(contexts, room - kept, overlap)
    inputs = tokenizer.framed(
        tf.gather(ids, windows.texts), tf.gather(contexts.values, windows.tokens)
    )
    logits = model.logits(inputs)
    lengths = windows.tokens.row_lengths()
    columns = tf.range(tf.maximum(tf.reduce_max(lengths), 1))
    places = tf.gather(kept, windows.texts)[:, None] + tokenizer.specials_before(2) + columns
    is_inside = columns < lengths[:, None]
    inside = tf.gather(logits, tf.where(is_inside, places, 0), batch_dims=1)
    return windows, tf.where(is_inside[..., None], inside, -np.inf), logits[:, 0]


def _best_spans(logits: tf.Tensor, most_tokens: int) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Return each window's best first and last token, and the sum of their logits."""
    ends = tf.signal.frame(logits[..., 1], most_tokens, 1, pad_end=True, pad_value=-np.inf)
    sums = logits[..., :1] + ends
    first = tf.argmax(tf.reduce_max(sums, 2), 1)
    from_first = tf.gather(sums, first, batch_dims=1)
    return first, first + tf.argmax(from_first, 1), tf.reduce_max(from_first, 1)


def _best_windows(scores: tf.Tensor, windows: Windows) -> tf.Tensor:
    """Return the first of each question's windows that has its highest score."""
    numbers = tf.range(tf.size(scores))
    is_best = scores >= tf.gather(tf.math.segment_max(scores, windows.texts), windows.texts)
    return tf.math.segment_min(tf.where(is_best, numbers, tf.size(scores)), windows.texts)
