"""On banking77: finding swapped labels, choosing rows to label, and abstaining.

cleanlab is not among tfbert's requirements: install it to have its figures too.
"""

import json
import tempfile
from argparse import ArgumentParser
from importlib.util import find_spec
from pathlib import Path

import numpy as np

import tfbert
from benchmarks.few_shot import MODEL, TASKS, Rows, read

_BANKING = TASKS["banking77"]
_SWAPPED_SHARE = 0.05
_FIRST_ROWS = 3  # of each class
_ADDED_ROWS = 231


def swapped(seed: int, folder: Path) -> dict[str, float]:
    """The share of swapped rows among as many top rows."""
    rng = np.random.default_rng(seed)
    rows = read(_BANKING, _BANKING.train)
    names = sorted({label for _, label in rows})
    wrong = rng.choice(len(rows), int(_SWAPPED_SHARE * len(rows)), replace=False)
    for row in wrong:
        text, label = rows[row]
        rows[row] = (text, str(rng.choice([name for name in names if name != label])))
    run = tfbert.fit(model=MODEL, train=rows, text=0, label=1, seed=seed, out=folder / "run")
    top = [record["row"] for record in tfbert.load(run).review(count=len(wrong))]
    result = {"rows": len(rows), "swapped": len(wrong), "tfbert": np.isin(top, wrong).mean()}
    if find_spec("cleanlab"):
        result["cleanlab"] = np.isin(_cleanlabs_order(run)[: len(wrong)], wrong).mean()
    return result


def _cleanlabs_order(run: tfbert.Run) -> np.ndarray:
    """On the probabilities that `review` has cached."""
    from cleanlab.filter import find_label_issues
    from scipy.special import softmax

    from tfbert._inference.loaded_model import LoadedModel
    from tfbert._review.out_of_fold import out_of_fold_outputs
    from tfbert._review.review import folded_config
    from tfbert._tasks.labelled import read_labelled

    _, config = folded_config(LoadedModel(run, {}))
    task, examples, _ = read_labelled(config, {})
    probabilities = softmax(out_of_fold_outputs(run.path, config, task, examples), axis=1)
    targets = task.labels.targets(examples)
    return find_label_issues(targets, probabilities, return_indices_ranked_by="self_confidence")


def to_label(seed: int, folder: Path) -> dict[str, float]:
    """Dev accuracy from a few rows of each class, and after as many chosen or random ones."""
    rows = read(_BANKING, _BANKING.train)
    rows = [rows[row] for row in np.random.default_rng(seed).permutation(len(rows))]
    names = sorted({label for _, label in rows})
    first = [row for name in names for row in [r for r in rows if r[1] == name][:_FIRST_ROWS]]
    pool = [row for row in rows if row not in first]
    start = _few_shot(first, folder / "first")
    picks = start.review([text for text, _ in pool], count=_ADDED_ROWS)
    models = {
        "first": start,
        "chosen": _few_shot(first + [pool[pick["row"]] for pick in picks], folder / "chosen"),
        "random": _few_shot(first + pool[:_ADDED_ROWS], folder / "random"),
    }
    dev = read(_BANKING, _BANKING.scored["dev"])
    scores = {name: model.evaluate(dev) for name, model in models.items()}
    result = {name: own["accuracy"] for name, own in scores.items()}
    result["calibration_error"] = scores["random"]["calibration_error"]
    return result | _abstaining(models["random"], dev, pool[_ADDED_ROWS:][:3000])


def _abstaining(model: tfbert.Model, dev: Rows, new: Rows) -> dict[str, float]:
    cut = model.evaluate(dev, min_accuracy=0.9)["min_confidence"]
    scores = model.evaluate(new, min_confidence=cut)
    return {name: scores[name] for name in ("coverage", "covered_accuracy")}


def _few_shot(rows: Rows, out: Path) -> tfbert.Model:
    return tfbert.load(tfbert.fit(model=MODEL, train=rows, text=0, label=1, few_shot=True, out=out))


PARTS = {"swapped": swapped, "to-label": to_label}


def main(parser: ArgumentParser, arguments: list[str]) -> None:
    parser.add_argument("what", choices=PARTS)
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args(arguments)
    for seed in range(options.seeds):
        with tempfile.TemporaryDirectory() as folder:
            result = PARTS[options.what](seed, Path(folder))
        rounded = {name: round(float(value), 4) for name, value in result.items()}
        print(json.dumps({"seed": seed} | rounded), flush=True)
