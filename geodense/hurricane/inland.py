"""The packaged distances from the coast, which keep the smoothing from carrying risk inland."""

import functools
from importlib import resources

import numpy as np

from geodense._numba.arcs.inland import InlandDistances

#: The unit of the grid that `benchmarks/create_inland_distances.py` writes.
_KILOMETERS_PER_UNIT = 4
#: Land this close to the coast is smoothed like the sea.
_COASTAL_KILOMETERS = 30
#: The σ of the weight of an offset, as a function of how much closer to the coast it leads.
_SIGMA_KILOMETERS = 35


@functools.cache
def read_inland_distances() -> InlandDistances:
    """Return the grid of distances, with weights that penalize offsets toward the coast.

    Penalizing offsets away from the coast as well raises the error of the backtest.
    """
    path = resources.files("geodense") / "data" / "inland_distances.npz"
    with path.open("rb") as file, np.load(file) as arrays:
        grid = arrays["distances"]
    distances = np.maximum(np.arange(256) * _KILOMETERS_PER_UNIT - _COASTAL_KILOMETERS, 0)
    decreases = np.maximum(distances[:, None] - distances, 0)
    return InlandDistances(grid, np.exp(-0.5 * (decreases / _SIGMA_KILOMETERS) ** 2))
