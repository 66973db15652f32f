"""DBSCAN, stays and kernel density on Dask, for Parquet datasets that exceed memory."""

from geodense.errors import GeodenseError

try:
    import distributed  # noqa: F401
except ImportError as error:
    raise GeodenseError(
        "Running on Dask requires the distributed extra; "
        "install it with pip install 'dask[distributed]'."
    ) from error

from geodense.distributed.clustering import dbscan
from geodense.distributed.density import kde
from geodense.distributed.result import DatasetClustering
from geodense.distributed.stay_result import DatasetStays
from geodense.distributed.stays import detect_stays
from geodense.distributed.workers import connect

__all__ = ["DatasetClustering", "DatasetStays", "connect", "dbscan", "detect_stays", "kde"]
