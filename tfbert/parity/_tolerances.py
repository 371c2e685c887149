"""Compare two traces, point by point, in the order in which a fault would spread.

A trace is a safetensors file in which a side has recorded a short training run:

    ids, segments, lengths    the tokenized texts, end to end
    states/N                  the first step's hidden states, from the embeddings on
    logits, loss              of the first step
    gradients/TENSOR          of the first step, under transformers' names
    losses                    of every step
    updates/TENSOR            how far each weight moved over all the steps
"""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
from safetensors import safe_open

from tfbert.parity._results import Comparison, Verdict

# Of |ours - theirs| / |theirs|, in float32. docs/parity.md gives the reasons.
TOLERANCES = {
    "states": 2e-5,
    "logits": 1e-4,
    "loss": 1e-4,
    "gradients": 1e-3,
    "losses": 1e-3,
    "updates": 1e-2,
}
# In reduced precision, a tolerance grows by this many times PyTorch's own error against float32.
NOISE_FACTOR = 3.0
# These tensors are not compared. Softmax ignores the key bias, so its true gradient is zero and
# Adam only amplifies its rounding. gte's is compared, since rotary positions give it a gradient.
_KEY_BIAS = re.compile(r"(\.key|\.k|\.k_lin|coder\.layers\..*\.k_proj)\.bias$")

ReadTensor = Callable[[str], np.ndarray]


def relative_error(ours: np.ndarray, theirs: np.ndarray) -> float:
    if ours.shape != theirs.shape or not np.isfinite(ours).all():
        return math.inf
    gap = _norm(ours - theirs)
    size = _norm(theirs)
    if size == 0:
        return math.inf if gap else 0.0
    return gap / size


def compare(ours: Path, reference: Path, noisy: Path | None = None) -> list[Comparison]:
    """Compare our trace with `reference`, which is PyTorch's in float32.

    `noisy` is another of PyTorch's, as in reduced precision. Its errors widen the tolerances.
    """
    with ExitStack() as stack:
        reference_file = stack.enter_context(safe_open(reference, "np"))
        read_reference = reference_file.get_tensor
        read_ours = stack.enter_context(safe_open(ours, "np")).get_tensor
        read_noisy = stack.enter_context(safe_open(noisy, "np")).get_tensor if noisy else None

        def errors_of(read: ReadTensor, keys: list[str]) -> np.ndarray:
            return np.array([relative_error(read(key), read_reference(key)) for key in keys])

        comparisons = [_compare_token_ids(read_ours, read_reference)]
        previous_noise = 0.0
        for stage, keys in _keys_by_stage(list(reference_file.keys())):
            tolerances = np.array([TOLERANCES[key.split("/")[0]] for key in keys])
            if read_noisy:
                noise = errors_of(read_noisy, keys)
                least_noise = float(np.median(noise))
                if stage == "loss":  # one number can land close by luck, so use the logits' too
                    least_noise = max(least_noise, previous_noise)
                tolerances = tolerances + NOISE_FACTOR * np.maximum(noise, least_noise)
                previous_noise = least_noise
            names = [_shown_name(key, stage) for key in keys]
            comparisons.append(judge(stage, names, errors_of(read_ours, keys), tolerances))
        return comparisons


def compare_beside_noise(ours: Path, reference: Path, perturbed: Path) -> list[Comparison]:
    """Compare as `compare` does, given PyTorch's trace with its weights' last bits changed.

    A gap that such noise explains shows no fault. It shows no match either.
    """
    strict_comparisons = compare(ours, reference)
    lenient_comparisons = compare(ours, reference, perturbed)
    noise_comparisons = compare(perturbed, reference)
    comparisons = []
    for strict, lenient, noise in zip(
        strict_comparisons, lenient_comparisons, noise_comparisons, strict=True
    ):
        if strict.verdict == "differs" and lenient.verdict == "match":
            comparisons.append(replace(strict, verdict="inconclusive", pytorch_noise=noise.error))
        else:
            comparisons.append(strict)
    return comparisons


def judge(
    stage: str,
    names: list[str],
    errors: Sequence[float] | np.ndarray,
    tolerances: Sequence[float] | np.ndarray,
) -> Comparison:
    """Hold each tensor's error against its tolerance, and name the worst."""
    errors = np.asarray(errors)
    tolerances = np.asarray(tolerances)
    # Where PyTorch itself overflowed, the tolerance is infinite and nothing has been shown.
    comparable = np.isfinite(tolerances)
    shares_of_tolerance = np.where(comparable, errors, 0) / np.where(comparable, tolerances, 1)
    worst = int(np.argmax(shares_of_tolerance))
    within = errors <= tolerances  # false for NaN
    failed = int(np.sum(comparable & ~within))

    verdict: Verdict = "match"
    if failed:
        verdict = "differs"
    elif not comparable.all():
        verdict = "inconclusive"
    return Comparison(
        stage=stage,
        worst=names[worst],
        error=float(errors[worst]),
        tolerance=float(tolerances[worst]),
        compared=int(comparable.sum()),
        failed=failed,
        verdict=verdict,
    )


def _norm(array: np.ndarray) -> float:
    return float(np.sqrt(np.square(array).sum(dtype=np.float64)))


def _keys_by_stage(keys: list[str]) -> Iterator[tuple[str, list[str]]]:
    def under(folder: str) -> list[str]:
        inside = [key for key in keys if key.startswith(f"{folder}/")]
        return [key for key in inside if not _KEY_BIAS.search(key)]

    yield "embeddings", ["states/0"]
    for index in range(1, len(under("states"))):
        yield f"layer_{index - 1}", [f"states/{index}"]
    yield "logits", ["logits"]
    yield "loss", ["loss"]
    yield "gradients", under("gradients")
    yield "optimizer_steps", ["losses", *under("updates")]


def _shown_name(key: str, stage: str) -> str:
    if key.startswith("states/"):
        return f"{stage} output"
    return key.split("/")[-1]


def _compare_token_ids(read_ours: ReadTensor, read_theirs: ReadTensor) -> Comparison:
    texts = list(zip(_tokenized_texts(read_ours), _tokenized_texts(read_theirs), strict=True))
    wrong = [(ours, theirs) for ours, theirs in texts if not np.array_equal(ours, theirs)]
    return Comparison(
        stage="token_ids",
        worst=_first_difference(*wrong[0]) if wrong else "ids and segments",
        error=len(wrong) / len(texts),
        tolerance=0.0,
        compared=len(texts),
        failed=len(wrong),
        verdict="differs" if wrong else "match",
    )


def _tokenized_texts(read: ReadTensor) -> list[np.ndarray]:
    """Return an array for each text, with a row for each token: its id and its segment."""
    tokens = np.stack([read("ids"), read("segments")], axis=1)
    return np.split(tokens, np.cumsum(read("lengths"))[:-1])


def _first_difference(ours: np.ndarray, theirs: np.ndarray) -> str:
    position = 0
    while position < min(len(ours), len(theirs)) and (ours[position] == theirs[position]).all():
        position += 1

    def token_in(text: np.ndarray) -> str:
        if position == len(text):
            return "absent"
        token_id, segment = text[position]
        return f"{token_id} in segment {segment}"

    return (
        f"a text whose token {position} is {token_in(ours)} for tfbert and {token_in(theirs)} "
        "for transformers"
    )
