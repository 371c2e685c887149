"""The cheapest way to make a job fit in the memory that it has."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from tfbert._base.console import say, warn
from tfbert._base.errors import TfbertError
from tfbert._base.sizes import show_size
from tfbert._memory.budget import Budget
from tfbert._memory.estimate import prediction_bytes, training_bytes
from tfbert._specs.job import Job
from tfbert._specs.model_spec import ModelSpec
from tfbert._tasks.preprocessor import Preprocessor

MOST_SCORING_TOKENS = 2048  # in a batch
LEAST_SCORING_TOKENS = 64  # a longer text gets a batch to itself


@dataclass(frozen=True)
class MemoryPlan:
    micro_batches: int = 1
    recompute: bool = False
    scoring_tokens: int = MOST_SCORING_TOKENS
    replicas: int = 1  # each runs `micro_batches` of a step's parts

    @property
    def parts(self) -> int:
        return self.micro_batches * self.replicas

    def __str__(self) -> str:
        parts = f"{self.micro_batches} micro-batches a step"
        parts = parts if self.micro_batches > 1 else "whole steps"
        parts += f" on {self.replicas} replicas" * (self.replicas > 1)
        return parts + ", activations recomputed" * self.recompute


WHOLE = MemoryPlan()


@dataclass(frozen=True)
class Planner:
    job: Job
    budget: Budget
    compiles: bool
    replicas: int = 1
    sharing: int = 1  # how many of them use this budget

    def need(self, plan: MemoryPlan) -> int:
        """The estimated peak, in bytes."""
        facts = plan.parts, plan.recompute, plan.scoring_tokens, self.replicas > 1
        one = training_bytes(self.job, self.budget, self.compiles, *facts)
        return self.budget.in_use + (one - self.budget.in_use) * self.sharing

    def choose(self, stored: MemoryPlan | None = None) -> MemoryPlan:
        """A resumed run keeps its `stored` plan if it can, since another one rounds otherwise."""
        config, asked = self.job.config, self._asked
        is_wanted = stored and (
            config.micro_batches in (None, stored.micro_batches)
            and stored.replicas == self.replicas
            and config.recompute in ("auto", "on" if stored.recompute else "off")
        )
        # The margin is for a first guess. This plan has run.
        if stored and is_wanted and self.need(stored) <= self.budget.bytes:
            return stored
        plan = self._first_that_fits(self._plans())
        if stored and plan != stored:
            warn(
                f"the memory plan changes from {stored} to {plan}, so the result will differ from "
                "an unbroken run's by rounding."
            )
        elif config.micro_batches and replace(plan, scoring_tokens=asked.scoring_tokens) != asked:
            warn(f"{asked} would need {show_size(self.need(asked))}, which does not fit.")
        return plan

    def smaller(self, failed: MemoryPlan) -> MemoryPlan:
        """After the device has run out."""
        most = self._most
        for plan in self._plans():
            is_halved = plan.micro_batches >= min(2 * failed.micro_batches, most)
            if plan.recompute >= failed.recompute and is_halved and str(plan) != str(failed):
                return replace(plan, scoring_tokens=failed.scoring_tokens)
        raise TfbertError(
            f"the {self.budget.device} ran out of memory, even with {failed}. {self._remedies()}"
        )

    def announce(self, plan: MemoryPlan) -> None:
        say("Memory", f"about {show_size(self.need(plan))} of {self.budget}; {plan}")

    @property
    def _most(self) -> int:
        return -(-self.job.plan.batch_size // self.replicas)

    @property
    def _asked(self) -> MemoryPlan:
        config = self.job.config
        parts = min(config.micro_batches or 1, self._most)
        return MemoryPlan(parts, config.recompute == "on", replicas=self.replicas)

    def _plans(self) -> Iterator[MemoryPlan]:
        """The quickest first: a split costs little, and recomputing a third more work."""
        most, asked = self._most, self._asked
        steps = {n for power in range(most.bit_length()) for n in (2**power, 3 * 2**power)}
        rows = {-(-most // n) for n in steps}
        counts = sorted({asked.micro_batches, most} | {-(-most // n) for n in rows})
        choices = {"auto": (False, True), "on": (True,), "off": (False,)}
        for recompute in choices[self.job.config.recompute]:
            for count in counts[counts.index(asked.micro_batches) :]:
                yield replace(asked, micro_batches=count, recompute=recompute)

    def _first_that_fits(self, plans: Iterator[MemoryPlan]) -> MemoryPlan:
        least = []
        for plan in plans:
            for tokens in _scoring_sizes():
                least.append(self.need(sized := replace(plan, scoring_tokens=tokens)))
                if self.budget.holds(least[-1]):
                    return sized
        raise TfbertError(
            f"this run needs about {show_size(self.budget.enough_for(min(least)))} of memory at "
            f"the least, and has {self.budget}. {self._remedies()}"
        )

    def _remedies(self) -> str:
        config = self.job.config
        ways = [self.budget.remedy, "use a smaller --model", "lower --max-length"]
        ways += ["train fewer weights with --lora-rank 8 or --freeze-layers"] * (
            not config.lora_rank
        )
        ways += ["remove --recompute off"] * (config.recompute == "off")
        return f"{', '.join(ways[:-1])}, or {ways[-1]}."


def prediction_tokens(spec: ModelSpec, preprocessor: Preprocessor, budget: Budget) -> int:
    """How many tokens a batch of `evaluate` or `predict` may hold."""
    for tokens in _scoring_sizes():
        need = prediction_bytes(spec, preprocessor, budget, tokens)
        if budget.holds(need):
            if tokens < MOST_SCORING_TOKENS:
                say("Memory", f"about {show_size(need)} of {budget}; batches of {tokens} tokens")
            return tokens
    raise TfbertError(
        f"this model needs about {show_size(budget.enough_for(need))} of memory, and has {budget}. "
        f"{budget.remedy}, or use a smaller model."
    )


def _scoring_sizes() -> Iterator[int]:
    tokens = MOST_SCORING_TOKENS
    while tokens >= LEAST_SCORING_TOKENS:
        yield tokens
        tokens //= 2
