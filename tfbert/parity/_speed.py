"""The speed stage: tfbert races one rival at a time, in training and in prediction."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tfbert._base.console import say, stage, warn
from tfbert._base.files import remove
from tfbert._specs.save import save_model
from tfbert.parity._arena import Arena, Batches, batches_of, varied
from tfbert.parity._cost import GROUPED, Estimate, epoch_share, forward_flops
from tfbert.parity._products import numpy_rate
from tfbert.parity._race import race
from tfbert.parity._results import check
from tfbert.parity._sampling import evenly, in_batches, into_rounds, real_share, spread
from tfbert.parity._worker import Failed, Worker

_TEXTS_CHECKED = 32
_LEAST_PREDICTED_BATCHES, _LEAST_GENERATED = 4, 192
_SECONDS_OF_A_FULL_WARM_UP = 30
# PyTorch gets what tfbert's allocator gives it: freed memory is kept for the next step.
_POOLED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 40)}


@dataclass(frozen=True)
class _Course:
    """What is timed."""

    epoch: Batches  # grouped by length
    grouped: list[Batches]  # a sample of those, by round
    rows: list[int]  # the sample's examples
    ours: Batches  # the same examples, in tfbert's steps
    predicted: list[int]


def run_speed(arena: Arena, rivals: list[str], estimate: Estimate) -> dict[str, Any]:
    return _Races(arena, estimate).run(rivals)


class _Races:
    def __init__(self, arena: Arena, estimate: Estimate) -> None:
        self._arena, self._job, self._estimate, self._pace = (
            arena,
            arena.job,
            estimate,
            estimate.pace,
        )
        self._lengths, self._size = arena.job.train.tokens.lengths, arena.job.plan.batch_size
        self._head = arena.write_head(arena.job.config.seed)
        self._product_rates = [estimate.product_rate]

    def run(self, rivals: list[str]) -> dict[str, Any]:
        arena, job, model = self._arena, self._job, self._arena.work / "model"
        checked = evenly(self._lengths, _TEXTS_CHECKED)
        with stage("Speed", "choosing the batches"), arena.start("torch-tuned") as reference:
            self._course = self._lay_out(reference.ask("grouped_batches"))
            expected = reference.ask("reference_logits", head=self._head, rows=checked)
            self._product_rates.append(reference.ask("product_rate"))
            save_model(model, job.spec, job.spec.tensors(job.config.seed), job.usage)
        # Both sides start cold, so that start-up and compilation are a first run's.
        with arena.start("tfbert", TFBERT_CACHE=str(arena.work / "cold")) as self._ours:
            with stage("Speed", "starting and compiling tfbert"):
                settings = {"max_steps": job.steps}
                ours = self._ours.ask("start_training", rows=self._course.rows, settings=settings)
                self._ours.ask("start_predicting", model=str(model))
                first = self._ours.ask(
                    "predict", rows=self._course.predicted + checked, with_logits=True
                )
            found = {name: self._rival(name) for name in rivals}
        remove(model)
        judged = check(first["logits"][-len(checked) :], expected)
        return {
            "verdict": judged["verdict"],
            "divergence": judged | {"precision": job.config.precision}
            if judged["failed"]
            else None,
            "check": judged,
            "rounds": self._pace.rounds,
            "product_rate": max(self._product_rates),
            "forward_flops_per_token": forward_flops(job),
            "mean_length": float(self._lengths.mean()),
            "timed_mean_length": float(self._lengths[self._course.rows].mean()),
            "tfbert": ours | {"epoch_real_token_share": job.plan.real_token_share},
            "rivals": found,
        }

    def _lay_out(self, epoch: Batches) -> _Course:
        step, rounds = self._estimate.step(), self._pace.rounds
        # Two a round at least, so that each round has a short batch and a long one.
        sample = spread(epoch, self._lengths, rounds * self._pace.steps(step, least=2))
        rows = [row for batch in sample for row in batch]
        ours = batches_of(varied(self._job, rows, {"max_steps": len(sample)}), rows)
        ordered = in_batches(np.argsort(self._lengths, kind="stable"), self._size)
        count = self._pace.steps(step / 3, least=_LEAST_PREDICTED_BATCHES)
        if self._job.spec.task.head == "target":  # or the race would be all beginning and end
            count = -(-_LEAST_GENERATED // self._size)
        predicted = np.random.default_rng(0).permutation(
            np.ravel(spread(ordered, self._lengths, count))
        )
        return _Course(epoch, into_rounds(sample, rounds), rows, ours, predicted.tolist())

    def _rival(self, name: str) -> dict[str, Any]:
        found: dict[str, Any] = {}
        environment = {"TORCHINDUCTOR_CACHE_DIR": str(self._arena.work / "inductor")}
        try:
            with self._arena.start(
                name, **environment, **_POOLED_MEMORY if name in GROUPED else {}
            ) as rival:
                self._training(rival, found)
                self._prediction(rival, found)
                self._product_rates.append(self._ours.ask("product_rate"))
                if name in GROUPED:
                    self._product_rates.append(rival.ask("product_rate"))
        except Failed as failure:
            if failure.name != name:
                raise
            warn(str(failure))
            return found | {"failed": failure.reason}
        if self._job.config.device == "cpu":
            self._product_rates.append(numpy_rate())
        train, predict = (f"{found[work]['ratio']:.2f}x" for work in ("train", "predict"))
        say("Speed", f"tfbert trains at {train} and predicts at {predict} the rate of {name}")
        return found

    def _training(self, rival: Worker, found: dict[str, Any]) -> None:
        course, rounds, name = self._course, self._pace.rounds, rival.name
        if name in GROUPED:
            turns = course.grouped
            # Trainer runs the longest batch first, which sets the peak of memory.
            warm_up = [
                max(course.epoch, key=lambda b: len(b) * self._lengths[b].max()),
                turns[0][0],
            ]
            found["epoch_real_token_share"] = real_share(course.epoch, self._job.plan.sizes)
        else:
            count = self._pace.steps(self._estimate.step(name), most=len(course.ours) // rounds)
            turns = [course.ours[i * count : (i + 1) * count] for i in range(rounds)]
            warm_up = turns[0][:1]
            found["epoch_real_token_share"] = epoch_share(self._job, name)
        timed = [batch for turn in turns for batch in turn]
        if len(timed) * self._estimate.step(name) < _SECONDS_OF_A_FULL_WARM_UP:
            warm_up += timed  # kernels may be tuned for each new shape
        with stage("Speed", f"starting and warming up {name}"):
            found |= rival.ask("start_training", head=self._head)
            unsteady = [rival.ask("train", batches=warm_up)]
        self._ours.ask("rewind")

        def theirs(number: int) -> dict[str, Any]:
            turn = _steady(rival, unsteady, "train", batches=turns[number])
            return turn | {
                "tokens": int(self._job.plan.sizes.totals[np.concatenate(turns[number])].sum())
            }

        result = race(
            lambda n: self._ours.ask("train", steps=len(turns[n])),
            theirs,
            rounds,
            f"training against {name}",
        )
        done = result["turns"][1]
        usual = sum(turn["seconds"] for turn in done) / sum(
            turn["computed_tokens"] for turn in done
        )
        extra = sum(turn["seconds"] - usual * turn["computed_tokens"] for turn in unsteady)
        found |= {
            "train": result | {"examples": sum(map(len, timed))},
            "compile_seconds": max(0.0, extra)
            if name in ("torch-compiled", "keras-stock")
            else 0.0,
            "peak_memory_bytes": done[-1]["peak_memory_bytes"],
        }

    def _prediction(self, rival: Worker, found: dict[str, Any]) -> None:
        name, rows = rival.name, self._course.predicted
        if name not in GROUPED:
            count = self._pace.steps(self._estimate.step(name) / 3, most=len(rows) // self._size)
            rows = evenly(self._lengths, count * self._size)
        with stage("Speed", f"warming up {name} for prediction"):
            rival.ask("start_predicting", head=self._head)
            for worker in (rival, self._ours):
                worker.ask("predict", rows=rows)
        tokens = {"tokens": int(self._lengths[rows].sum())}
        found["predict"] = race(
            lambda _: _steady(self._ours, [], "predict", rows=rows) | tokens,
            lambda _: _steady(rival, [], "predict", rows=rows) | tokens,
            self._pace.rounds,
            f"prediction against {name}",
        ) | {"examples": len(rows) * self._pace.rounds}


def _steady(
    worker: Worker, unsteady: list[dict[str, Any]], method: str, **request: Any
) -> dict[str, Any]:
    """A turn in which something was compiled is taken again."""
    turn = worker.ask(method, **request)
    if turn.get("compiled"):
        unsteady.append(turn)
        turn = worker.ask(method, **request)
    return turn
