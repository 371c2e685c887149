from dataclasses import replace

import numpy as np
import pytest

from tfbert._data.batching.batch import FILLER, assemble, size
from tfbert._data.batching.long_texts import head_and_tail, in_windows, windows_apart
from tfbert._data.batching.plan import make_plan
from tfbert._data.batching.plan_base import Sizes
from tfbert._data.batching.rows import latency_shapes, prediction_steps, steps_in_shapes, trimmed
from tfbert._data.batching.split import hold_out
from tfbert._data.batching.tokens import Tokens
from tfbert._tasks.seq2seq.preprocessor import Seq2SeqSplit


def random_tokens(rng, count, limit):
    lengths = np.clip(rng.lognormal(rng.uniform(1.5, 4.5), rng.uniform(0, 1), count), 2, limit)
    lengths = lengths.astype(np.int32)
    ids = rng.integers(1, 1000, lengths.sum(), dtype=np.int32)
    return Tokens(ids, np.cumsum(lengths) - lengths, lengths, lengths // 2, lengths == limit)


def assert_whole(tokens, step):
    """Each example lies uncut in one row, and nothing else claims its slot."""
    batch = assemble(tokens, step)
    sequence_ids = np.concatenate([group.ravel() for group in batch.sequence_ids])
    for slot in np.flatnonzero(step.examples != FILLER):
        places, example = np.flatnonzero(sequence_ids == slot), step.examples[slot]
        np.testing.assert_array_equal(batch.token_ids[places], tokens.of(example))
        np.testing.assert_array_equal(batch.positions[places], places - batch.starts[slot])
        assert (batch.segment_ids[places] == 0).sum() == tokens.first_lengths[example]
        assert sum((group == slot).any(axis=1).sum() for group in batch.sequence_ids) == 1


@pytest.mark.parametrize("batching", ["pack", "bucket", "fixed"])
@pytest.mark.parametrize("seed", range(15))
def test_every_example_is_used_whole_and_once_in_each_epoch(batching, seed):
    rng = np.random.default_rng(seed)
    count, limit = int(rng.integers(1, 200)), int(rng.choice([5, 37, 128, 512]))
    batch_size = min(count, int(rng.choice([1, 3, 8, 32])))
    tokens = random_tokens(rng, count, limit)
    plan = make_plan(batching, Sizes(tokens.lengths), batch_size, limit, seed)

    for number in (0, 1):
        epoch = plan.epoch(number)
        steps = [epoch.step(i) for i in range(plan.steps_per_epoch)]
        assert sorted(epoch.examples[epoch.examples != FILLER]) == list(range(count))
        assert {step.layout for step in steps} == set(plan.layouts)
        assert sum(size(step.layout) for step in steps) == plan.computed_tokens
        assert batching == "bucket" or FILLER not in epoch.examples[:-1]
        for step in steps:
            assert_whole(tokens, step)


@pytest.mark.parametrize("batching", ["pack", "bucket", "fixed"])
@pytest.mark.parametrize("seed", range(8))
def test_micro_batches_hold_exactly_their_steps_examples(batching, seed):
    rng = np.random.default_rng(seed)
    tokens, batch_size = (
        random_tokens(rng, int(rng.integers(40, 120)), 128),
        int(rng.integers(2, 33)),
    )
    whole, parts = (
        make_plan(batching, Sizes(tokens.lengths), batch_size, 128, seed),
        rng.integers(batch_size),
    )
    plan = whole.split(parts := int(parts) + 1)

    epoch = plan.epoch(1)
    steps = [epoch.step(i) for i in range(plan.steps_per_epoch)]
    joined = epoch.examples.reshape(whole.steps_per_epoch, -1)
    for found, expected in zip(joined, whole.epoch(1).examples, strict=True):
        assert sorted(found[found != FILLER]) == sorted(expected[expected != FILLER])
    assert sum(size(step.layout) for step in steps) == plan.computed_tokens
    assert all(
        len({s.layout for s in steps[i : i + parts]}) == 1 for i in range(0, len(steps), parts)
    )
    for step in steps:
        assert_whole(tokens, step)


def test_packing_is_tight_seeded_and_new_in_each_epoch():
    lengths = np.clip(np.random.default_rng(0).lognormal(3.9, 0.9, 4000), 3, 256).astype(np.int32)
    plan, same, other = (make_plan("pack", Sizes(lengths), 32, 256, seed) for seed in (1, 1, 2))

    def groups(plan, epoch):
        return {frozenset(step) for step in plan.epoch(epoch).examples.tolist()}

    assert len(plan.layouts) == 1
    assert plan.real_token_share > 0.9
    np.testing.assert_array_equal(plan.epoch(3).examples, same.epoch(3).examples)
    assert not groups(plan, 0) & (groups(plan, 1) | groups(other, 0))


@pytest.mark.parametrize("seed", range(10))
def test_prediction_packs_every_text_into_a_few_shapes(seed):
    rng = np.random.default_rng(seed)
    tokens = random_tokens(rng, int(rng.integers(1, 600)), 512)
    steps = list(prediction_steps(tokens.lengths, 512))

    examples = np.concatenate([step.examples for step in steps])
    assert sorted(examples[examples != FILLER]) == list(range(len(tokens)))
    assert {step.layout[0] for step in steps} <= {(8, 64), (4, 128), (2, 256), (1, 512)}
    for step in steps:
        assert_whole(tokens, step)
        assert_whole(tokens, trimmed(step, tokens.lengths))


@pytest.mark.parametrize("seed", range(30))
def test_a_servers_shapes_hold_any_texts(seed):
    rng = np.random.default_rng(seed)
    longest = int(rng.choice([8, 100, 512, 1000]))
    tokens = random_tokens(rng, int(rng.choice([1, 2, 7, 200])), longest)
    shapes = latency_shapes(longest, int(rng.choice([64, 512, 16384])), seed % 2 == 0)
    steps = list(steps_in_shapes(tokens.lengths, shapes, seed % 2 == 0))

    examples = np.concatenate([step.examples for step in steps])
    assert sorted(examples[examples != FILLER]) == list(range(len(tokens)))
    assert {step.layout[0] for step in steps} <= set(shapes)
    for step in steps:
        assert_whole(tokens, step)


@pytest.mark.parametrize("seed", range(20))
def test_the_held_out_part_is_stratified_and_takes_no_whole_class(seed):
    rng = np.random.default_rng(seed)
    strata = rng.permutation(np.repeat(np.arange(6), [1, 2, *rng.integers(1, 200, 4)]))

    train, held = hold_out(strata, 0.2, seed)

    assert sorted([*train, *held]) == list(range(len(strata)))
    assert set(strata[train]) == set(range(6))
    assert np.all(np.abs(np.bincount(strata[held], minlength=6) - 0.2 * np.bincount(strata)) <= 1)
    np.testing.assert_array_equal(held, hold_out(strata, 0.2, seed)[1])


@pytest.mark.parametrize("batching", ["pack", "bucket", "fixed"])
@pytest.mark.parametrize("seed", range(6))
def test_each_target_lies_whole_in_the_row_of_its_source(batching, seed):
    rng = np.random.default_rng(seed)
    count, multiple = int(rng.integers(9, 90)), int(rng.choice([1, 8, 32]))
    tokens, labels, rows = (
        random_tokens(rng, count, 96),
        random_tokens(rng, count, 40),
        range(count),
    )
    part = Seq2SeqSplit(tokens, np.zeros(count), (), np.array(rows), labels)
    plan = make_plan(batching, part.sizes(multiple), 8, 96, seed).split(1 + seed % 3)
    epoch, shapes = plan.epoch(1), set()

    assert sorted(epoch.examples[epoch.examples != FILLER]) == list(rows)
    for step in map(epoch.step, range(plan.steps_per_epoch)):
        (batch, wanted), real = part.batch(step), np.flatnonzero(step.examples != FILLER)
        shapes.add((step.layout, step.target))
        assert_whole(tokens, step)
        assert (wanted >= 0).sum() == labels.lengths[step.examples[real]].sum()
        for slot in real:
            own, ids = batch.target.slots == slot, labels.of(step.examples[slot])
            np.testing.assert_array_equal(wanted[own], ids)
            np.testing.assert_array_equal(batch.target.token_ids[own][1:], ids[:-1])
            for sources, targets in zip(batch.sequence_ids, batch.target.sequence_ids, strict=True):
                np.testing.assert_array_equal((sources == slot).any(1), (targets == slot).any(1))
    assert len(shapes) <= (4 if batching == "bucket" else 1)
    assert not any(w % multiple for rows, to in shapes for w in (*dict(rows).values(), *to.widths))


@pytest.mark.parametrize("seed", range(12))
def test_windows_hold_every_token_and_give_each_word_one_place(seed):
    rng = np.random.default_rng(seed)
    whole, limit = random_tokens(rng, 30, 200), int(rng.integers(6, 30))
    overlap, is_inner = int(rng.integers((limit - 2) * 3 // 4 + 1)), np.ones(len(whole.ids), bool)
    is_inner[whole.starts] = is_inner[whole.starts + whole.lengths - 1] = False
    whole = replace(whole, ids=np.arange(len(whole.ids), dtype=np.int32), words=is_inner)

    tokens, ends = in_windows(whole, limit, overlap), head_and_tail(whole, limit)

    apart, counts = windows_apart(tokens)
    np.testing.assert_array_equal(tokens.ids[tokens.words], whole.ids[is_inner])
    assert apart.lengths.max() <= limit
    for window, example in enumerate(np.repeat(np.arange(30), counts)):
        ids, own, kept = apart.of(window), whole.of(example), ends.of(example)
        assert (ids[0], ids[-1], kept[0], kept[-1]) == (own[0], own[-1]) * 2
        assert set(np.diff(ids[1:-1])) <= {1}
        assert len(kept) == min(limit, len(own))
        assert (np.diff(kept) > 1).sum() == (len(own) > limit)
    plan = make_plan("pack", Sizes(tokens.lengths, 8, tokens.window), 7, limit, seed).split(2)
    batches = [assemble(tokens, plan.epoch(0).step(i)) for i in range(plan.steps_per_epoch)]
    seen = [b.token_ids[np.concatenate(b.sequence_ids, axis=None) != FILLER] for b in batches]
    assert sorted(np.concatenate(seen)) == sorted(tokens.ids)
