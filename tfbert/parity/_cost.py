"""How many FLOPs a job takes, and so roughly how long each stage will take."""

from dataclasses import dataclass

import numpy as np

from tfbert._contracts.job import Job
from tfbert.parity import _numerics
from tfbert.parity._baselines import TORCH_DEFAULT, TORCH_POSTED, Baseline
from tfbert.parity._benchmark import Pace
from tfbert.parity._sampling import in_batches, real_share
from tfbert.parity._summary import FORWARD_PASSES

# Rough figures, which serve only to size the rounds and to warn of a long wait.
_SHARE_OF_MATMUL_RATE = 0.65
_SECONDS_TO_START = 12
_OVERHEAD_SECONDS_PER_STEP = 0.02
_OUR_COMPILE_SECONDS_PER_LAYER = 1.7
_SAMPLED_ROWS = 20_000


def forward_flops(job: Job) -> float:
    """Return the FLOPs per real token of a plain model's matrix multiplications, unpadded."""
    architecture = job.spec.architecture
    sizes = job.plan.sizes
    sources = (sizes.lengths if sizes.parts is None else sizes.parts).astype(float)
    attended = np.minimum(sources, sizes.window or np.inf)
    attention_width = architecture.attention.width
    feed_forward = architecture.feed_forward
    dense = (
        2 * architecture.width * (4 * attention_width + feed_forward.up_width + feed_forward.width)
    )
    encoder_layer = sources * (dense + 4 * attention_width * attended)
    total = architecture.num_layers * encoder_layer.sum()

    targets = sizes.targets if architecture.generates else sources
    if architecture.decoder and targets is not None:
        decoder_layer = targets * (dense + 4 * attention_width * (targets + sources))
        cross_projections = 4 * architecture.width * attention_width * (targets + sources)
        total += architecture.decoder.num_layers * (decoder_layer + cross_projections).sum()
    if architecture.generates and targets is not None:
        total += 2.0 * architecture.width * architecture.embeddings.vocab_size * targets.sum()
    return float(total / sizes.totals.sum())


def shuffled_real_share(job: Job, baseline: Baseline) -> float:
    """Return the share of real tokens in an epoch of a baseline that does not group by length."""
    rows = np.random.default_rng(0).permutation(len(job.train))[:_SAMPLED_ROWS]
    batches = in_batches(rows, job.plan.batch_size)
    if baseline.pads_to_limit:
        longest_target = job.preprocessor.generation.most_tokens or None
        return real_share(batches, job.plan.sizes, job.config.max_length, longest_target)
    return real_share(batches, job.plan.sizes)


@dataclass(frozen=True)
class Estimate:
    """Each method returns a rough time in seconds."""

    job: Job
    matmul_rate: float  # FLOP/s
    pace: Pace

    def step(self, baseline: Baseline | None = None) -> float:
        """Return the time of one training step of a baseline, or of tfbert."""
        plan = self.job.plan
        tokens = plan.sizes.totals.mean() * plan.batch_size
        if baseline and not baseline.is_tuned:
            tokens /= shuffled_real_share(self.job, baseline)
        flops = FORWARD_PASSES["train"] * forward_flops(self.job) * tokens
        return _OVERHEAD_SECONDS_PER_STEP + flops / self.matmul_rate / _SHARE_OF_MATMUL_RATE

    def prediction_step(self, baseline: Baseline | None = None) -> float:
        """Return the time to predict one batch."""
        return self.step(baseline) / FORWARD_PASSES["train"]

    def numerics(self) -> float:
        batch_size = self.job.plan.batch_size
        share_of_batch = min(batch_size, _numerics.BATCH_SIZE) / batch_size
        steps = (_numerics.STEPS + 1) * share_of_batch
        in_float32 = 3 * self._start() + steps * self._step_of_both()
        if self.job.config.precision == "float32":
            return in_float32
        return 3 * in_float32

    def speed(self, baselines: list[Baseline]) -> float:
        rounds = self.pace.rounds + 1  # with the warm-up
        seconds = 3 * self._start()
        for baseline in baselines:
            least_steps = 2 if baseline.is_tuned else 1
            training = max(self.pace.seconds, least_steps * self.step(baseline))
            one_round = 1.7 * training + self.step()  # with its prediction, and tfbert's turn
            if baseline.is_tuned:  # tfbert's turns are then about as long as the baseline's
                one_round *= 2
            # On a noisy machine, both benchmarks run until their time is up.
            seconds += self._start(baseline) + max(rounds * one_round, 2 * self.pace.race_seconds)
        return seconds

    def accuracy(self, seeds: int) -> float:
        training = self.job.steps * self._step_of_both()
        return seeds * (self._start() + _SECONDS_TO_START + 1.05 * training)

    def ablation(self) -> float:
        padded_turn = max(self.pace.seconds, self.step(TORCH_POSTED))
        unpadded_turn = max(self.pace.seconds, self.step())
        one_round = 6 * padded_turn + 6 * unpadded_turn  # over all six benchmarks
        return 10 * self._start() + max(
            (self.pace.rounds + 0.5) * one_round, 6 * self.pace.race_seconds
        )

    def _start(self, baseline: Baseline | None = None) -> float:
        per_layer = (
            baseline.compile_seconds_per_layer if baseline else _OUR_COMPILE_SECONDS_PER_LAYER
        )
        return _SECONDS_TO_START + self.job.spec.checkpoint.architecture.num_layers * per_layer

    def _step_of_both(self) -> float:
        return self.step() + self.step(TORCH_DEFAULT)
