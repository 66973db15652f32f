"""DBSCAN on a dense or sparse matrix of distances, such as travel times or road distances."""

import numpy as np

from geodense._numba.dbscan.sweeps import WEIGHT_TOLERANCE
from geodense.cluster.base import NOISE, LabeledClustering
from geodense.cluster.parameters import DbscanParameters
from geodense.geometry.metrics import Plane
from geodense.inputs.points import validate_row_values, validate_weights
from geodense.typing import BoolArray, BorderRule, ColumnLike, DistanceLike, IntArray
lazy from geodense._numba.graph.dbscan import label_graph, sum_neighbor_weights
lazy from geodense.inputs.distance_matrix import resolve_distance_graph, validate_symmetric_graph


class MatrixClustering(LabeledClustering):
    """The result of `dbscan(metric="precomputed")`: labels and counts, without layers or maps.

    Attributes:
        labels: The cluster of each row of the matrix; −1 for a row in none.
        is_core: Whether each row is a core point.
    """

    def __init__(
        self,
        parameter_set: DbscanParameters,
        labels: IntArray,
        is_core: BoolArray,
        missing_count: int,
    ) -> None:
        super().__init__(parameter_set, "precomputed", labels, is_core, missing_count=missing_count)
        self.is_core = is_core


def cluster_distance_matrix(
    matrix: object,
    eps: DistanceLike,
    min_samples: int,
    weights: ColumnLike | None,
    border: BorderRule,
) -> MatrixClustering:
    distance = Plane(None, None, 1.0).parse_distance(eps, "eps")
    parameters = DbscanParameters(distance, min_samples, border)
    graph = resolve_distance_graph(matrix, distance)
    row_weights = np.ones(len(graph.offsets) - 1)
    if weights is not None:
        row_weights = validate_weights(validate_row_values(weights, len(row_weights), "weights"))
    is_missing = np.isnan(row_weights)
    neighbor_weights, is_symmetric = sum_neighbor_weights(
        graph, np.nan_to_num(row_weights), distance
    )
    if not is_symmetric:
        validate_symmetric_graph(graph, distance)
    is_core = (neighbor_weights >= min_samples - WEIGHT_TOLERANCE) & ~is_missing
    labels = label_graph(graph, is_core, distance, border)
    labels[is_missing] = NOISE
    return MatrixClustering(parameters, labels, is_core, int(is_missing.sum()))
