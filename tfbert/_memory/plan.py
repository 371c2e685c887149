"""The cheapest way to make a job fit in the memory that it has."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from tfbert._base.console import say, say_routinely, warn
from tfbert._base.errors import TfbertError
from tfbert._base.options import option
from tfbert._base.sizes import show_size
from tfbert._contracts.job import Job
from tfbert._contracts.model_spec import ModelSpec
from tfbert._contracts.preprocessor import Preprocessor
from tfbert._memory.budget import Budget
from tfbert._memory.estimate import prediction_bytes, training_bytes

MOST_SCORING_TOKENS = 2048  # in a batch
MOST_SCORING_TOKENS_ON_A_GPU = 16384
COMPILE_THRESHOLD = 6_000  # tokens of one shape, which repay compiling it
LEAST_SCORING_TOKENS = 64  # a longer text gets a batch to itself


@dataclass(frozen=True)
class MemoryPlan:
    micro_batches: int = 1
    recompute: bool = False
    scoring_tokens: int = MOST_SCORING_TOKENS
    replicas: int = 1  # each runs `micro_batches` of its own in a step

    @property
    def splits(self) -> int:
        """The number of micro-batches in a step, over all replicas."""
        return self.micro_batches * self.replicas

    def __str__(self) -> str:
        words = "whole steps"
        if self.micro_batches > 1:
            words = f"{self.micro_batches} micro-batches a step"
        if self.replicas > 1:
            words += f" on {self.replicas} replicas"
        if self.recompute:
            words += ", activations recomputed"
        return words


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
        one = training_bytes(
            self.job,
            self.budget,
            compiles=self.compiles,
            splits=plan.splits,
            recompute=plan.recompute,
            scoring_tokens=plan.scoring_tokens,
            has_replicas=self.replicas > 1,
        )
        return self.budget.in_use + (one - self.budget.in_use) * self.sharing

    def choose(self, stored: MemoryPlan | None = None) -> MemoryPlan:
        """Return the quickest that fits. A resume prefers `stored`, as plans differ in rounding."""
        config = self.job.config
        asked = self._asked
        is_wanted = stored and (
            config.micro_batches in (None, stored.micro_batches)
            and stored.replicas == self.replicas
            and config.recompute in ("auto", "on" if stored.recompute else "off")
        )
        # A stored plan has already run, so it needs no safety margin.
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
        """Return the plan to try after `failed` has run out of memory."""
        for plan in self._plans():
            is_halved = plan.micro_batches >= min(2 * failed.micro_batches, self._most)
            recomputes_as_much = plan.recompute or not failed.recompute
            if recomputes_as_much and is_halved and str(plan) != str(failed):
                return replace(plan, scoring_tokens=failed.scoring_tokens)
        raise TfbertError(
            f"the {self.budget.device} ran out of memory, even with {failed}. {self._remedies()}"
        )

    def announce(self, plan: MemoryPlan) -> None:
        tell = say if plan.micro_batches > 1 or plan.recompute else say_routinely
        tell("Memory", f"about {show_size(self.need(plan))} of {self.budget}; {plan}")

    @property
    def _most(self) -> int:
        """The most micro-batches that a replica's share of a step can be split into."""
        return math.ceil(self.job.plan.batch_size / self.replicas)

    @property
    def _asked(self) -> MemoryPlan:
        config = self.job.config
        micro_batches = min(config.micro_batches or 1, self._most)
        return MemoryPlan(micro_batches, config.recompute == "on", replicas=self.replicas)

    def _plans(self) -> Iterator[MemoryPlan]:
        """Yield the quickest first. Splitting costs little, and recomputing adds a third."""
        most = self._most
        asked = self._asked
        # About 1, 2, 3, 4, 6, 8, 12 ..., each lowered to the fewest that give the same size.
        rough = {factor * 2**power for power in range(most.bit_length()) for factor in (1, 3)}
        sizes = {math.ceil(most / count) for count in rough}
        counts = sorted({asked.micro_batches, most} | {math.ceil(most / size) for size in sizes})
        choices = {"auto": (False, True), "on": (True,), "off": (False,)}
        for recompute in choices[self.job.config.recompute]:
            for count in counts[counts.index(asked.micro_batches) :]:
                yield replace(asked, micro_batches=count, recompute=recompute)

    def _first_that_fits(self, plans: Iterator[MemoryPlan]) -> MemoryPlan:
        needs = []
        for plan in plans:
            for tokens in _scoring_sizes(self.job.spec, self.budget):
                sized = replace(plan, scoring_tokens=tokens)
                needs.append(self.need(sized))
                if self.budget.holds(needs[-1]):
                    return sized
        raise TfbertError(
            f"this run needs about {show_size(self.budget.enough_for(min(needs)))} of memory at "
            f"the least, and has {self.budget}. {self._remedies()}"
        )

    def _remedies(self) -> str:
        config = self.job.config
        ways = [
            self.budget.remedy,
            f"use a smaller {option('model')}",
            f"lower {option('max_length')}",
        ]
        if not config.lora_rank:
            ways.append(
                f"train fewer weights with {option('lora_rank', 8)} or {option('freeze_layers')}"
            )
        if config.recompute == "off":
            ways.append(f"remove {option('recompute', 'off')}")
        return f"{', '.join(ways[:-1])}, or {ways[-1]}."


def prediction_tokens(spec: ModelSpec, preprocessor: Preprocessor, budget: Budget) -> int:
    """How many tokens a batch of `evaluate` or `predict` may hold."""
    sizes = list(_scoring_sizes(spec, budget))
    for tokens in sizes:
        need = prediction_bytes(spec, preprocessor, budget, tokens)
        if budget.holds(need):
            if tokens < sizes[0]:
                say("Memory", f"about {show_size(need)} of {budget}; batches of {tokens} tokens")
            return tokens
    raise TfbertError(
        f"this model needs about {show_size(budget.enough_for(need))} of memory, and has {budget}. "
        f"{budget.remedy}, or use a smaller model."
    )


def _scoring_sizes(spec: ModelSpec, budget: Budget) -> Iterator[int]:
    # A decoder's every step computes all its rows, however few texts there are.
    wants_more = budget.device == "GPU" and not spec.architecture.generates
    tokens = MOST_SCORING_TOKENS_ON_A_GPU if wants_more else MOST_SCORING_TOKENS
    while tokens >= LEAST_SCORING_TOKENS:
        yield tokens
        tokens //= 2
