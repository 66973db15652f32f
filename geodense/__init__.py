"""Exact, fast clustering and density maps for points anywhere on Earth."""

# Lazy, so that `geodense --help` imports no numerical library.
lazy from geodense import distributed as distributed
lazy from geodense import estimator as estimator
lazy from geodense import hurricane
lazy from geodense._numba.parallel import threads
lazy from geodense.cluster.dbscan import dbscan
lazy from geodense.cluster.denclue import denclue
lazy from geodense.cluster.hdbscan import hdbscan
lazy from geodense.cluster.optics import optics
lazy from geodense.cluster.result import Clustering
lazy from geodense.cluster.tuning.k_distances import k_distances
lazy from geodense.cluster.tuning.sweep import sweep
lazy from geodense.cluster.tuning.validity import dbcv
lazy from geodense.density.at_points import density_at
lazy from geodense.density.cell_counts import counts
lazy from geodense.density.gaussians import fit_gaussians
lazy from geodense.density.hot_spot_result import HotSpots
lazy from geodense.density.hot_spots import find_hot_spots
lazy from geodense.density.kde import kde
lazy from geodense.density.polygon_counts import count_in
lazy from geodense.density.relative_risk import estimate_relative_risk
lazy from geodense.errors import FileError, GeodenseError, GeodenseWarning, InputError
lazy from geodense.io import read, write
lazy from geodense.mobility.speeds import speeds
lazy from geodense.mobility.stay_result import Stays
lazy from geodense.mobility.stays import detect_stays
lazy from geodense.raster.raster import Raster
lazy from geodense.raster.stack import RasterStack
lazy from geodense.units import Distance

__all__ = [
    "Clustering",
    "Distance",
    "FileError",
    "GeodenseError",
    "GeodenseWarning",
    "HotSpots",
    "InputError",
    "Raster",
    "RasterStack",
    "Stays",
    "count_in",
    "counts",
    "dbcv",
    "dbscan",
    "denclue",
    "density_at",
    "detect_stays",
    "estimate_relative_risk",
    "find_hot_spots",
    "fit_gaussians",
    "hdbscan",
    "hurricane",
    "k_distances",
    "kde",
    "optics",
    "read",
    "speeds",
    "sweep",
    "threads",
    "write",
]


def __dir__() -> list[str]:
    # help() resolves every listed name, and `distributed` and `estimator` each need an extra.
    return list(__all__)
