"""Printed lines that go from an export's logits to its results.

Labels and thresholds come from the manifest, so that users' text never becomes code.
"""

from typing import NamedTuple

from tfbert.export._source import Source


class Decoding(NamedTuple):
    lines: str = ""
    collect: str = ""  # the check's lines, which put the results under their records' names


_CLASSES = Decoding(
    'labels = [manifest["labels"][best] for best in logits.argmax(-1)]', 'results["label"] = labels'
)
_TWO_CLASSES = Decoding(
    """\
of_second = np.exp(-np.logaddexp(0, logits[:, 0] - logits[:, 1]))
first, second = manifest["labels"]
labels = [second if score > manifest["thresholds"][1] else first for score in of_second]""",
    _CLASSES.collect,
)
_FLAGS = Decoding(
    """\
scores = np.exp(-np.logaddexp(0, -logits))
chosen = scores > np.array(manifest["thresholds"] or 0.5)
labels = [np.array(manifest["labels"])[row].tolist() for row in chosen]""",
    'results["labels"] = labels',
)
_NUMBER = Decoding("values = logits[:, 0]")
_NUMBERS = Decoding('values = [dict(zip(manifest["labels"], row)) for row in logits.tolist()]')
_TAGS = Decoding(
    'tags = [[manifest["labels"][best] for best in row] for row in logits.argmax(-1)]',
    'results["tags"] = tags',
)
_ANSWERS = """\
answers = []
for (_, context), row, own in zip(texts, rows, logits):
    inside = [token for token, text in enumerate(row.sequence_ids) if text == 1]
    spans = [(a, b) for a in inside for b in inside if a <= b < a + {most_tokens}]{no_answer}
    a, b = max(spans, key=lambda span: own[span[0], 0] + own[span[1], 1], default=(0, 0))
    answers.append(context[row.offsets[a][0] : row.offsets[b][1]].strip())"""
_FILLS = """\
fills = []
for row, best in zip(rows, logits.argmax(-1).tolist()):
    masks = [token for token, given in enumerate(row.ids) if given == {mask_id}]
    fills.append([tokenizer.decode([best[token]]).strip() for token in masks])"""


def decoding(source: Source) -> Decoding:
    labels = source.task.labels
    preprocessor = source.preprocessor
    match source.task.name:
        case "classification":
            return _TWO_CLASSES if labels.thresholds else _CLASSES
        case "multilabel":
            return _FLAGS
        case "regression" | "ranking":
            return _NUMBER if len(labels) == 1 else _NUMBERS
        case "tagging":
            return _TAGS
        case "qa":
            no_answer = " + [(0, 0)]" if preprocessor.allow_no_answer else ""
            most_tokens = preprocessor.max_answer_length
            return Decoding(_ANSWERS.format(most_tokens=most_tokens, no_answer=no_answer))
        case "mlm":
            mask_id = source.tokenizer.token_to_id(source.checkpoint.tokenizer.mask_token)
            return Decoding(_FILLS.format(mask_id=mask_id))
    return Decoding()
