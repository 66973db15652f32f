"""The result of DBSCAN on Dask."""

from geodense.cluster.base import BaseClustering, ClusterCounts
from geodense.cluster.parameters import DbscanParameters
from geodense.io.filesystem import Location


class DatasetClustering(BaseClustering):
    """The statistics of a clustering whose labels are in files. `distributed.dbscan` returns it.

    Attributes:
        path: The output directory.

    Examples:
        >>> from geodense.distributed import connect, dbscan
        >>> ships = "data/ais-nyharbor-2020-12-week1.parquet"
        >>> with connect("local", n_workers=1) as client:
        ...     result = dbscan(ships, "100 m", 30, output="labelled", client=client)
        >>> result.path.name, result.summary()["core"]
        ('labelled', 148471)
    """

    def __init__(
        self, path: Location, parameters: DbscanParameters, metric: str, counts: ClusterCounts
    ) -> None:
        super().__init__(parameters, metric)
        self.path = path
        self._merged_counts = counts

    def _count_rows(self) -> ClusterCounts:
        return self._merged_counts

    def __repr__(self) -> str:
        return f"{super().__repr__().removesuffix('>')}, at {self.path}>"
