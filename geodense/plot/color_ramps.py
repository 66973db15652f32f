"""Color ramps: the default for each kind of raster value, with the user's overrides."""

import decimal
import math
from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy import matplotlib
lazy from matplotlib.colors import Colormap, to_hex

from geodense.errors import InputError, Parameter
from geodense.plot.colors import TRANSPARENT
from geodense.raster.value_kind import ValueKind
from geodense.typing import FloatArray
lazy from geodense.raster.raster import Raster

#: A Matplotlib colormap, or its name.
type ColormapLike = str | Colormap

#: The number of stops sampled from a colormap. It is odd, so that one is at the ramp's center.
_COLORMAP_STOP_COUNT = 33
_POSITIVE_COLORS = (
    "#fff7cc00", "#fde9a0d0", "#fdc46c", "#f9944a", "#ec6144",
    "#c9355a", "#93216f", "#581670", "#1d0f45",
)  # fmt: skip
_NEGATIVE_COLORS = ("#0b2f6b", "#2a6fb5", "#7db4dc", "#d3e7f3d0")
_DIVERGING_COLORS = (*_NEGATIVE_COLORS, TRANSPARENT, *_POSITIVE_COLORS[1:8:2])
#: The lowest pixels, up to this fraction of the mass, are excluded from `_CLIP_QUANTILE`.
_BACKGROUND_FRACTION = 0.01
_CLIP_QUANTILE = 0.99
#: The range of a ratio ramp's top. A lower top exaggerates ratios near 1; a higher one hides 2.
_RATIO_LIMITS = 2, 10
_MAX_SAMPLE_SIZE = 1_000_000
_ROUND_UP = decimal.Context(prec=2, rounding=decimal.ROUND_UP)


class ColorRamp(NamedTuple):
    """Evenly spaced color stops at ascending `levels`. Values outside the range are clipped."""

    levels: FloatArray
    colors: tuple[str, ...]
    #: The values to label. The default is round numbers.
    ticks: tuple[float, ...] = ()

    def to_positions(self, values: Any) -> Any:
        """Convert data values to positions along the ramp, from 0 to 1."""
        return np.interp(values, self.levels, np.linspace(0, 1, len(self.levels)))

    def to_values(self, positions: Any) -> Any:
        """Convert positions along the ramp to data values."""
        return np.interp(positions, np.linspace(0, 1, len(self.levels)), self.levels)

    def compute_ticks(self) -> list[float]:
        """Return both ends, the center, and round values that are over 10% of the ramp apart."""
        if self.ticks:
            return list(self.ticks)
        low, high = self.levels[[0, -1]].tolist()
        # The center of a ramp of ratios is 1.
        center = 1.0 if self.levels[len(self.levels) // 2] == 1 and low > 0 else 0.0
        ticks = {low, min(max(center, low), high), high}
        exponent = decimal.Decimal(max(high, -low)).adjusted()
        candidates = [
            float(f"{digit}e{exponent - decade}") for decade in range(3) for digit in (1, 5, 2, 3)
        ]
        for tick in *candidates, *(-tick for tick in candidates):
            if np.abs(self.to_positions(list(ticks)) - self.to_positions(tick)).min() > 0.1:
                ticks.add(tick)
        return sorted(ticks)


#: The stops are gale, storm and hurricane force, and the Saffir-Simpson categories, in knots.
WIND_RAMP = ColorRamp(
    np.array([20.0, 34, 50, 64, 83, 96, 113, 137, 160]),
    ("#d3e7f300", "#bfe0eed0", "#7fcdbb", "#fde47f", "#f9a64a", "#ec6144", *_POSITIVE_COLORS[5:8]),
    (20, 34, 50, 64, 83, 96, 113, 137, 160),
)


def sample_values(values: NDArray[Any]) -> NDArray[Any]:
    """Return a systematic sample of the finite, nonzero `values`."""
    sample = values.ravel()[:: 1 + np.count_nonzero(values) // _MAX_SAMPLE_SIZE * 2]
    return sample[np.isfinite(sample) & (sample != 0)]


def create_ratio_ramp(values: NDArray[Any]) -> ColorRamp:
    """Create a logarithmic ramp that is symmetric about 1, and clips the highest few `values`."""
    ratios = values[(values > 0) & np.isfinite(values)]
    # Ratios near 0 are common, and would compress the ramp, so only high ones set its range.
    quantile = np.clip(np.quantile(ratios, _CLIP_QUANTILE) if len(ratios) else 0, *_RATIO_LIMITS)
    max_level = float(_ROUND_UP.create_decimal(f"{quantile:.6g}"))
    return ColorRamp(max_level ** np.linspace(-1, 1, len(_DIVERGING_COLORS)), _DIVERGING_COLORS)


def create_density_ramp(values: NDArray[Any], *, is_diverging: bool = False) -> ColorRamp:
    """Create a square-root ramp, clipped so that a few extreme `values` do not compress it."""
    magnitudes = np.sort(np.abs(sample_values(values), dtype=np.float64))
    max_level = 1.0
    if len(magnitudes):
        cumulative_mass = np.cumsum(magnitudes)
        start = np.searchsorted(cumulative_mass, _BACKGROUND_FRACTION * cumulative_mass[-1])
        quantile = np.quantile(magnitudes[start:], _CLIP_QUANTILE)
        max_level = float(_ROUND_UP.create_decimal(f"{quantile:.6g}"))
    is_diverging = is_diverging or bool((values < 0).any())
    colors = _DIVERGING_COLORS if is_diverging else _POSITIVE_COLORS
    steps = np.linspace(-1 if is_diverging else 0, 1, len(colors))
    return ColorRamp(max_level * steps * np.abs(steps), colors)


def create_raster_ramp(
    rasters: Sequence[Raster],
    vmin: float | None = None,
    vmax: float | None = None,
    cmap: ColormapLike | None = None,
) -> ColorRamp | None:
    """Return one ramp for `rasters`, or None for return periods, which have fixed classes."""
    kind = rasters[0].value_kind
    for name, value in {"vmin": vmin, "vmax": vmax, "cmap": cmap}.items():
        if value is not None and kind is ValueKind.RETURN_PERIOD:
            raise InputError(
                t"{Parameter(name, value)} does not apply to return periods, which are drawn in "
                t"fixed classes; omit it."
            )
    if kind is ValueKind.RETURN_PERIOD:
        return None
    if kind is ValueKind.WIND_SPEED:
        ramp = WIND_RAMP
    else:
        samples = [sample_values(raster.values) for raster in rasters]
        if kind is ValueKind.RATIO:
            ramp = create_ratio_ramp(np.concatenate(samples))
        else:
            is_signed = kind is ValueKind.DIFFERENCE or any((r.values < 0).any() for r in rasters)
            ramp = create_density_ramp(np.concatenate(samples), is_diverging=is_signed)
    if vmin is not None or vmax is not None:
        ramp = _set_limits(ramp, vmin, vmax, kind)
    return ramp if cmap is None else _set_colormap(ramp, cmap)


def _set_limits(
    ramp: ColorRamp, vmin: float | None, vmax: float | None, kind: ValueKind
) -> ColorRamp:
    """Stretch `ramp` to new limits. A diverging ramp keeps its center, and mirrors one limit."""
    is_logarithmic = kind is ValueKind.RATIO
    for name, value in {"vmin": vmin, "vmax": vmax}.items():
        lower_bound = 0 if is_logarithmic else -math.inf
        if value is not None and not (isinstance(value, Real) and lower_bound < value < math.inf):
            expected = "a ratio above 0" if is_logarithmic else "a finite number"
            raise InputError(t"{Parameter(name, value)} is invalid. Give {expected}.")
    to_scale, from_scale = (np.log2, np.exp2) if is_logarithmic else (np.positive, np.positive)
    stops, palette = to_scale(ramp.levels), ramp.colors
    low, high = (None if limit is None else float(to_scale(limit)) for limit in (vmin, vmax))
    is_diverging = stops[0] < 0
    if low is None:
        low = -high if is_diverging and high and high > 0 else stops[0]
    if high is None:
        high = -low if is_diverging and low < 0 else stops[-1]
    if not low < high:
        raise InputError(
            t"{Parameter('vmin', float(from_scale(low)))} must be less than "
            t"{Parameter('vmax', float(from_scale(high)))}."
        )
    if is_diverging and low < 0 < high:
        stops = np.where(stops < 0, stops / stops[0] * low, stops / stops[-1] * high)
    else:
        if is_diverging:  # Both limits are on one side of the center.
            half = slice(len(stops) // 2, None) if low >= 0 else slice(len(stops) // 2 + 1)
            stops, palette = stops[half], palette[half]
        stops = np.interp(stops, stops[[0, -1]], [low, high])
    # Rounding removes the error of the logarithm's round trip.
    return ColorRamp(np.array([float(f"{level:.14g}") for level in from_scale(stops)]), palette)


def _set_colormap(ramp: ColorRamp, cmap: ColormapLike) -> ColorRamp:
    try:
        colormap = matplotlib.colormaps.get_cmap(cmap)
    except TypeError, ValueError:
        raise InputError(
            t"{Parameter('cmap', cmap)} is not known; use a Matplotlib colormap such as 'viridis'."
        ) from None
    positions = np.linspace(0, 1, _COLORMAP_STOP_COUNT)
    palette = tuple(to_hex(color, keep_alpha=True) for color in colormap(positions))
    return ramp._replace(levels=ramp.to_values(positions), colors=palette)
