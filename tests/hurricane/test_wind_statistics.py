import numpy as np
import pytest

from geodense.hurricane.wind_statistics import find_interval_bounds, get_estimator

#: The wind that a given expected number of storms exceeds.
TAILS = {
    "exponential": lambda count: 90 - 9 * np.log(count),
    "bounded": lambda count: 150 - 30 * count**0.3,
}


@pytest.mark.parametrize("tail", TAILS.values(), ids=TAILS)
@pytest.mark.parametrize("expected_count", [1, 1.25, 2.5, 3.6, 3.8, 12.5, 60])
def test_interval_bounds_have_nominal_coverage(tail, expected_count):
    counts = np.random.default_rng(0).exponential(size=(90, 20_000)).cumsum(axis=0)
    winds_by_rank = dict(enumerate(tail(counts), 1))
    lower, upper = (b.compute_winds(winds_by_rank) for b in find_interval_bounds(expected_count))
    estimates = get_estimator(expected_count).compute_winds(winds_by_rank)
    assert ((lower <= estimates) & (estimates <= upper)).all()
    assert 0.003 < (lower > tail(expected_count)).mean() < 0.029
    assert (upper < tail(expected_count)).mean() < 0.029
    assert 0.4 < (estimates > tail(expected_count)).mean() < 0.65
