import numpy as np
import pytest
import tensorflow as tf

from tfbert._data.batching.batch import Batch
from tfbert._models.dropout import (
    attention_site,
    drop_features,
    kept_attention_weights,
    token_seeds,
)

ROWS, WIDTH, FEATURES = 16, 64, 256


def keys(seed=0, step=0, first_example=0):
    slots = np.arange(ROWS, dtype=np.int32)
    positions = np.tile(np.arange(WIDTH, dtype=np.int32), ROWS)
    sequence_ids = (np.repeat(slots, WIDTH).reshape(ROWS, WIDTH),)
    batch = Batch(None, None, positions, sequence_ids, None, slots + first_example)
    return token_seeds(batch, tf.constant(seed), tf.constant(step))


def features(site="a", rate=0.1, **where):
    return drop_features(tf.ones((ROWS * WIDTH, FEATURES)), keys(**where), rate, site).numpy()


def links(site="a", rate=0.1, **where):
    rows = tf.reshape(keys(**where), (ROWS, WIDTH))
    return kept_attention_weights(rows, rows, rate, attention_site(site, 4)).numpy()


def assert_unrelated(first, second):
    correlation = np.corrcoef(first.ravel(), second.ravel())[0, 1]
    assert abs(correlation) < 4.5 / np.sqrt(first.size)


@pytest.mark.parametrize("rate", [0.01, 0.1, 0.5, 0.9])
@pytest.mark.parametrize("draw", [features, links])
def test_the_rate_holds_overall_and_varies_by_row_as_chance_would(draw, rate):
    dropped = draw(rate=rate) == 0
    assert dropped.mean() == pytest.approx(
        rate, abs=4.5 * np.sqrt(rate * (1 - rate) / dropped.size)
    )
    assert dropped.sum(-1).var() == pytest.approx(dropped.shape[-1] * rate * (1 - rate), rel=0.2)


def test_kept_values_are_scaled_up():
    np.testing.assert_allclose(np.unique(features(rate=0.2)), [0, 1.25])


@pytest.mark.parametrize(
    "change", [{"site": "b"}, {"step": 1}, {"seed": 1}, {"first_example": ROWS}]
)
@pytest.mark.parametrize("draw", [features, links])
def test_masks_are_independent_across_layers_steps_seeds_and_examples(draw, change):
    np.testing.assert_array_equal(draw(), draw())
    assert_unrelated(draw(), draw(**change))


@pytest.mark.parametrize("draw", [features, links])
def test_masks_are_independent_across_positions(draw):
    mask = draw(rate=0.5) > 0
    for axis in range(mask.ndim):
        assert_unrelated(mask, np.roll(mask, 1, axis))
    # A mask built from row and column keys could tie the four corners of a rectangle.
    across = mask[..., ::2] ^ mask[..., 1::2]
    assert_unrelated(across[..., ::2, :], across[..., 1::2, :])


def test_attention_masks_are_not_symmetric():
    above = np.triu_indices(WIDTH, 1)
    assert_unrelated(links()[..., above[0], above[1]], links()[..., above[1], above[0]])
