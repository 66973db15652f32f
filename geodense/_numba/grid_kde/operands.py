"""The input and the output of the kernels that sum over a raster."""

from typing import NamedTuple

from geodense.typing import Float32Array, FloatArray


class WeightedPoints(NamedTuple):
    xy: FloatArray
    #: Empty if all weights are 1.
    weights: FloatArray
    #: A factor that scales `weights` into the range of float32.
    weight_scale: float


class RasterOutput(NamedTuple):
    """A raster to which `factor` × a sum is added."""

    values: Float32Array
    factor: float
    #: If true, `values` is not read: loading from a new page before a store would fault twice.
    is_zero: bool
