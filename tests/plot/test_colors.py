import numpy as np
import pytest

from geodense.plot import color_ramps, colors


def test_density_ramp_ignores_extreme_and_background_pixels():
    typical_values = np.linspace(1, 100, 10_000)
    values = np.r_[typical_values, np.full(5, 1e4), np.full(1_000_000, 1e-6), np.zeros(10), np.nan]
    ramp = color_ramps.create_density_ramp(values)
    assert ramp.levels[[0, -1]].tolist() == [0, 100]
    assert ramp.to_positions([0, 25, 100, 1e4]) == pytest.approx([0, 0.5, 1, 1])


@pytest.mark.parametrize("value", [123, 0.3, 1.04e-12, 9.99e20])
def test_density_ramp_does_not_clip_constant_raster(value):
    ramp = color_ramps.create_density_ramp(np.full((3, 3), value))
    assert value <= ramp.levels[-1] <= 1.1 * value
    assert ramp.compute_ticks()[0] == 0 and ramp.compute_ticks()[-1] == ramp.levels[-1]


def test_density_ramp_is_transparent_at_zero_when_diverging():
    ramp = color_ramps.create_density_ramp(np.array([-4.0, 0, 2]))
    assert ramp.levels[0] == -ramp.levels[-1] == -4
    assert ramp.colors[list(ramp.levels).index(0)] == colors.TRANSPARENT


def test_classify_return_periods_matches_labels():
    classes = colors.classify_return_periods(np.array([4.9, 5, 499, 500, np.inf, np.nan]))
    labels = np.array([*colors.RISK_LABELS, colors.NOT_COVERED_LABEL])[classes].tolist()
    assert labels == ["under 5", "5 to 10", "100 to 500", *["500 or more"] * 2, "not covered"]


def test_format_number_rounds_to_three_digits():
    texts = [colors.format_number(value) for value in (0, 0.30000001, 12_345, 999.9, 2e-9)]
    assert texts == ["0", "0.3", "12,300", "1,000", "2e-09"]
