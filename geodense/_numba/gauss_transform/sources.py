"""The sources of a Gauss transform, which define the density Σ w·exp(−d²/2σ²)."""

from typing import NamedTuple

from geodense._numba.kdtree.tree import KDTree
from geodense.typing import FloatArray


class GaussianSources(NamedTuple):
    tree: KDTree
    #: The total weight at each unique point of `tree`.
    weights: FloatArray
    #: The bandwidth, in the units of the Cartesian coordinates.
    sigma: float
