"""How much arithmetic a job is, and so roughly how long each stage will take."""

from dataclasses import dataclass

import numpy as np

from tfbert._specs.job import Job
from tfbert.parity import _numerics
from tfbert.parity._race import Pace
from tfbert.parity._sampling import in_batches, real_share

PADDED_TO_LIMIT = ("torch-posted", "keras-stock")
GROUPED = ("torch-tuned", "torch-compiled")

# Rough figures, which serve only to size the rounds and to warn of a long wait.
_SHARE_OF_LIMIT = 0.65
_SECONDS_TO_START = 12
_SECONDS_A_STEP = 0.02
_SECONDS_TO_COMPILE_A_LAYER = {"tfbert": 1.7, "torch-compiled": 15.0, "keras-stock": 2.0}


def forward_flops(job: Job) -> float:
    """Of a real token, in the products of a plain model with no padding."""
    settings, sizes = job.spec.checkpoint.settings, job.plan.sizes
    sources, inner = sizes.lengths.astype(float), settings.num_heads * settings.head_width
    seen = np.minimum(sources, sizes.window or np.inf)
    dense = 2 * settings.width * (4 * inner + (2 + settings.gated) * settings.ffn_width)
    total = settings.num_layers * (sources * (dense + 4 * inner * seen)).sum()
    if settings.decoder and (targets := sizes.targets) is not None:
        own = targets * (dense + 4 * inner * (targets + sources))
        across = 4 * settings.width * inner * (targets + sources)
        total += settings.decoder.num_layers * (own + across).sum()
        total += 2.0 * settings.width * settings.vocab_size * targets.sum()
    return float(total / sizes.totals.sum())


def epoch_share(job: Job, name: str) -> float:
    """The share of real tokens in an epoch of a rival that does not group by length."""
    lengths = job.train.tokens.lengths
    rows = np.random.default_rng(0).permutation(len(lengths))[:20_000]
    widths = (job.config.max_length, job.config.max_target_length) * (name in PADDED_TO_LIMIT)
    return real_share(in_batches(rows, job.plan.batch_size), job.plan.sizes, widths)


@dataclass(frozen=True)
class Estimate:
    job: Job
    product_rate: float
    pace: Pace

    def step(self, name: str = "tfbert") -> float:
        tokens = self.job.plan.sizes.totals.mean() * self.job.plan.batch_size
        share = 1.0 if name in ("tfbert", *GROUPED) else epoch_share(self.job, name)
        flops = 3 * forward_flops(self.job) * tokens / share
        return _SECONDS_A_STEP + flops / self.product_rate / _SHARE_OF_LIMIT

    def _start(self, name: str) -> float:
        layers = self.job.spec.checkpoint.settings.num_layers
        return _SECONDS_TO_START + layers * _SECONDS_TO_COMPILE_A_LAYER.get(name, 0)

    def numerics(self) -> float:
        size = self.job.plan.batch_size
        steps = (_numerics.STEPS + 1) * min(size, _numerics.BATCH_SIZE) / size
        once = 3 * self._start("tfbert") + steps * (self.step() + self.step("torch-default"))
        return once * (1 if self.job.config.precision == "float32" else 3)

    def speed(self, rivals: list[str]) -> float:
        def turn(name: str) -> float:
            training = max(self.pace.seconds, self.step(name) * (2 if name in GROUPED else 1))
            return 1.7 * training + self.step()  # with its prediction, and our turn

        rounds = self.pace.rounds + 1
        races = (
            self._start(name) + rounds * turn(name) * (2 if name in GROUPED else 1)
            for name in rivals
        )
        return 3 * self._start("tfbert") + sum(races)

    def accuracy(self, seeds: int) -> float:
        steps = self.job.steps * (self.step() + self.step("torch-default"))
        return seeds * (self._start("tfbert") + _SECONDS_TO_START + 1.05 * steps)

    def ladder(self) -> float:
        turns = 6 * max(self.pace.seconds, self.step("torch-posted")) + 6 * max(
            self.pace.seconds, self.step()
        )
        return 10 * self._start("tfbert") + (self.pace.rounds + 0.5) * turns
