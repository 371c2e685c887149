"""Where a run stands. With the trainer's variables, it is all that a resume needs."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tfbert._base.console import warn
from tfbert._base.errors import Diverged
from tfbert._base.options import option

_MOST_SKIPS_IN_A_ROW = 25  # float16 may need 16 to find its scale


@dataclass
class Progress:
    step: int = 0
    scored_epochs: int = 0
    skipped: int = 0
    streak: int = 0  # of skipped steps
    losses: list[float] = field(default_factory=list)  # since the last line of history
    latest: dict[str, float] = field(default_factory=dict)
    best_epoch: int | None = None
    best_scores: dict[str, Any] | None = None
    is_stopped: bool = False  # by a callback
    epoch_losses: list[float] = field(default_factory=list)  # of each step in this epoch
    first_scores: dict[str, Any] | None = None  # before any step, if the model could do the task
    logit_spread: float | None = None  # to which a few-shot head is scaled at the end
    kept_epoch: int | None = None  # once training is over, whose weights the trainer holds
    kept_scores: dict[str, Any] | None = None

    def record(self, results: dict[str, float]) -> None:
        """Take in the results of the next step."""
        if results.pop("skipped"):
            self.skipped += 1
            self.streak += 1
        else:
            self.streak = 0
        self.step += 1
        self.latest = results
        self.epoch_losses.append(results["loss"])
        if math.isfinite(results["loss"]):
            self.losses.append(results["loss"])
        # float16 overflows now and then by design, to find its scale.
        if self.streak == 1 and self.skipped <= 5 and "loss_scale" not in results:
            warn(f"step {self.step:,} had a loss or gradient that is not finite, and is skipped.")
        if self.streak >= _MOST_SKIPS_IN_A_ROW:
            raise self.diverged()

    @property
    def loss(self) -> float:
        return float(np.mean(self.losses)) if self.losses else math.nan

    def epoch_loss(self, step_sizes: np.ndarray) -> float:
        """Return the mean over the epoch's examples, as Keras does, given the sizes of its steps.

        An older checkpoint has no losses, so its epoch counts from where the run resumed.
        """
        losses = np.array(self.epoch_losses)
        sizes = step_sizes[len(step_sizes) - len(losses) :]
        finite = np.isfinite(losses)
        if not finite.any():
            return self.latest["loss"]
        return float(np.average(losses[finite], weights=sizes[finite]))

    def line(self, epoch: int) -> dict[str, Any]:
        """Return the next line of history, and start a new mean of the loss."""
        line = {"step": self.step, "epoch": epoch, **self.latest}
        line |= {"loss": self.loss, "skipped_steps": self.skipped}
        self.losses.clear()
        return line

    def diverged(self) -> Diverged:
        if "loss_scale" in self.latest:
            cause = (
                f"float16 overflows on this model. Use {option('precision', 'bfloat16')} or float32"
            )
        elif self.skipped == self.step:
            cause = (
                "No step has changed the weights yet, so the labels are too large or the "
                f"checkpoint is damaged. Scale the labels down, or try another {option('model')}"
            )
        else:
            cause = f"The weights have most likely blown up. Lower {option('learning_rate')}"
        return Diverged(
            f"the loss or gradient was not finite for {self.streak} steps in a row, up to step "
            f"{self.step:,}. {cause}."
        )
