"""Record tfbert's trace for the numerics stage. `_tolerances` describes its contents."""

from collections.abc import Iterator
from itertools import count, islice
from typing import Any

import numpy as np

from tfbert._contracts.job import Job
from tfbert._data.batching.batch import Batch
from tfbert._data.batching.ranges import ranges
from tfbert._engine.training.trainer import Trainer
from tfbert._families.heads import Axis
from tfbert.parity._process import OnProgress

StepInputs = tuple[Batch, Any]  # one step's model inputs and loss targets
OurTrace = dict[str, np.ndarray]


def trace_token_ids(job: Job, rows: list[int]) -> OurTrace:
    """Return the token ids of some training rows, followed by their labels if those are ids."""
    tokens = job.train.tokens
    ids = [tokens.of(row) for row in rows]
    window = tokens.window or tokens.lengths.max()
    segments = [
        np.arange(tokens.lengths[row]) % window >= tokens.first_lengths[row] for row in rows
    ]
    if job.train.token_targets:
        labels = [job.train.token_targets.of(row) for row in rows]
        ids += labels
        segments += [np.zeros(len(row_labels), bool) for row_labels in labels]
    segment_ids = np.concatenate(segments).astype(np.int32)
    if not job.spec.architecture.embeddings.reads_segments:
        segment_ids = np.zeros_like(segment_ids)
    return {
        "ids": np.concatenate(ids),
        "segments": segment_ids,
        "lengths": np.array([len(row_ids) for row_ids in ids]),
    }


def trace_training(trainer: Trainer, on_progress: OnProgress) -> OurTrace:
    """Train to the end, and return the first step's numbers, every loss and the weights' moves."""
    first_weights = trainer.tensors()
    trace = _trace_first_step(trainer)
    losses = []
    for step in islice(endless_steps(trainer), trainer.job.steps):
        losses.append(trainer.step(step)["loss"].numpy())
        on_progress(len(losses))
    trace["losses"] = np.array(losses)
    for name, weight in trainer.tensors().items():
        trace[f"updates/{name}"] = weight - first_weights[name]
    return trace


def endless_steps(trainer: Trainer) -> Iterator[StepInputs]:
    """Yield the trainer's steps, epoch after epoch."""
    for epoch in count():
        yield from trainer.batches(epoch)


def _trace_first_step(trainer: Trainer) -> OurTrace:
    batch, targets = next(trainer.batches(0))
    backward = trainer.runtime.function(trainer.replica.backward)
    loss, outputs, scaled_gradients = trainer.runtime.call(backward, batch, targets)

    trace = _states_and_logits(trainer, batch, targets, outputs)
    trace["loss"] = (loss.total / loss.divisor).numpy()[None]
    gradients = {
        name: (gradient / trainer.replica.loss_scale).numpy()
        for name, gradient in scaled_gradients.items()
    }
    for name, gradient in trainer.tensors(gradients, unused=0).items():
        trace[f"gradients/{name}"] = gradient
    return trace


def _states_and_logits(trainer: Trainer, batch: Batch, targets: Any, outputs: Any) -> OurTrace:
    """Return the hidden states and logits without padding, in the order that PyTorch has them."""
    model = trainer.model
    states = [state.numpy() for state in outputs.hidden_states]
    examples = np.asarray(batch.examples)
    windows = np.asarray(batch.parts) if batch.has_parts else np.zeros_like(examples)

    # Packing reorders a step's sequences, so they are put back in the order of its examples.
    rank = {example: i for i, example in enumerate(trainer.plan.epoch(0).examples[0])}
    filled_slots = np.flatnonzero(examples >= 0)
    slots = np.array(sorted(filled_slots, key=lambda slot: (rank[examples[slot]], windows[slot])))
    sequence_ids = np.concatenate([np.ravel(group) for group in batch.sequence_ids])
    lengths = np.bincount(sequence_ids[sequence_ids >= 0])
    real_tokens = ranges(np.asarray(batch.starts)[slots], lengths[slots])

    state_rows = [real_tokens] * len(states)
    logit_rows = real_tokens
    if model.head_class.axis is Axis.EXAMPLE:
        logit_rows = slots
        if trainer.job.train.tokens.window:  # a text's logits are at its first window
            logit_rows = slots[windows[slots] == 0]
        if model.cls_only:
            state_rows[-1] = slots
    if batch.has_masked_positions:
        masked = np.asarray(batch.masked_positions)[np.asarray(targets) >= 0].tolist()
        logit_rows = np.array([masked.index(token) for token in real_tokens if token in masked])
        state_rows[-1] = logit_rows
    if batch.target:
        target_tokens = np.argsort(batch.target.slots, kind="stable")
        logit_rows = target_tokens[np.asarray(targets)[target_tokens] >= 0]
        first_decoder_state = model.architecture.num_layers + 1
        for index in range(first_decoder_state, len(states)):
            state_rows[index] = logit_rows

    trace = {f"states/{i}": state[state_rows[i]] for i, state in enumerate(states)}
    trace["logits"] = outputs.logits.numpy()[logit_rows]
    return trace
