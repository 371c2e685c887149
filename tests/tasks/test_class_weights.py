import numpy as np
import pytest
import torch
from sklearn.utils.class_weight import compute_class_weight
from support import job_for, write_csv

from tfbert._engine.runtime import choose_runtime
from tfbert._engine.training.trainer import Trainer


@pytest.mark.parametrize(
    ("labels", "given", "weights"),
    [
        (
            "aaaaabbc",
            "balanced",
            compute_class_weight("balanced", classes=np.array([*"abc"]), y=[*"aaaaabbc"]),
        ),
        ("aaaaabbc", {"B": 3}, [1, 3, 1]),
        (["a;b", "a", "a", "a", "b", "", "", "a"], "balanced", [3 / 5, 3]),
    ],
)
def test_the_weighted_loss_is_pytorchs(labels, given, weights, bert, tmp_path):
    rows = [("good " * (i + 1), label) for i, label in enumerate(labels)]
    path = write_csv(tmp_path / "a.csv", ["text", "label"], rows)
    job = job_for(bert, path, class_weights=given, batch_size=5)
    trainer = Trainer(job, choose_runtime("cpu", "float32", "off"), job.spec.tensors(0))
    weights = torch.tensor(weights, dtype=torch.float32)

    for batch, targets in trainer.batches(0):
        loss, outputs, _ = trainer.replica.backward(batch, targets)

        real = batch.examples.numpy() >= 0
        logits, targets = (torch.tensor(x.numpy()[real]) for x in (outputs.logits, targets))
        if targets.ndim == 1:
            expected = torch.nn.CrossEntropyLoss(weights)(logits, targets.long())
        else:
            expected = torch.nn.BCEWithLogitsLoss(pos_weight=weights)(logits, targets.float())
        assert float(loss.total / loss.divisor) == pytest.approx(expected.item(), rel=1e-5)
