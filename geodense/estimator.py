"""A drop-in replacement for scikit-learn's `DBSCAN`, for data of one or two columns."""

import contextlib
from numbers import Real
from typing import Any, Literal, Self, get_args

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse

from geodense._numba.dbscan.sweeps import WEIGHT_TOLERANCE
from geodense._numba.graph.dbscan import label_graph, sum_neighbor_weights
from geodense._numba.parallel import MAX_THREADS, threads
from geodense.cluster.dbscan import dbscan
from geodense.errors import InputError, Parameter, validate_choice
from geodense.geometry.metrics import EARTH_RADIUS
from geodense.inputs.distance_matrix import resolve_distance_graph
from geodense.typing import BoolArray, FloatArray, IntArray, MetricName
from geodense.units import Distance, validate_integer

try:
    from sklearn.base import BaseEstimator, ClusterMixin
    from sklearn.neighbors import radius_neighbors_graph
    from sklearn.utils.validation import validate_data
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "geodense.estimator needs scikit-learn: pip install scikit-learn", name=error.name
    ) from error

type EstimatorMetric = Literal["euclidean", "l2", "minkowski", "haversine", "precomputed"]


class DBSCAN(ClusterMixin, BaseEstimator):
    """`sklearn.cluster.DBSCAN` on geodense's kernels, with the same parameters and labels.

    As there, `metric="haversine"` takes latitude and longitude, in that order, and `eps`, all in
    radians. `algorithm` and `leaf_size` have no effect, and all cores are used unless `n_jobs`
    is a positive number.

    Args:
        eps: The distance within which samples are neighbors.
        min_samples: The number of neighbors, itself included, that makes a sample a core sample.
        metric: `"euclidean"`, `"l2"`, `"minkowski"`, `"haversine"` or `"precomputed"`.
        metric_params: Must be empty.
        algorithm: Ignored.
        leaf_size: Ignored.
        p: The Minkowski power; must be 2 or None.
        n_jobs: The number of threads.

    Attributes:
        labels_: The cluster of each sample; −1 for noise.
        core_sample_indices_: The indices of the core samples.
        components_: A copy of the core samples.

    Examples:
        >>> DBSCAN(eps=1, min_samples=2).fit([[0, 0], [1, 0], [9, 0]]).labels_
        array([ 0,  0, -1])
    """

    labels_: IntArray

    def __init__(
        self,
        eps: float = 0.5,
        *,
        min_samples: int = 5,
        metric: EstimatorMetric = "euclidean",
        metric_params: dict[str, Any] | None = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.eps = eps
        self.min_samples = min_samples
        self.metric = metric
        self.metric_params = metric_params
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Cluster the samples, and set `labels_`, `core_sample_indices_` and `components_`.

        Args:
            X: Samples with one or two columns, or a square matrix of distances; dense or sparse.
            y: Ignored.
            sample_weight: How many samples each row counts for.

        Returns:
            The estimator.

        Raises:
            ValueError: A parameter or a sample is invalid, or the metric is not supported.

        Examples:
            >>> DBSCAN(eps=1, min_samples=2).fit([[0], [9]], sample_weight=[2, 1]).labels_
            array([ 0, -1])
        """
        validate_choice("metric", self.metric, get_args(EstimatorMetric.__value__))
        if self.metric_params or (self.metric == "minkowski" and self.p not in (None, 2)):
            raise InputError(
                t"{Parameter('p', self.p)} with {Parameter('metric_params', self.metric_params)} "
                t"is not Euclidean; use sklearn.cluster.DBSCAN for other metrics."
            )
        if not isinstance(self.eps, Real) or not self.eps > 0:
            raise InputError(
                t"{Parameter('eps', self.eps)} must be a number above 0; "
                t"geodense.dbscan takes units."
            )
        samples = validate_data(self, X, accept_sparse="csr")
        weights = _validate_sample_weight(sample_weight, samples.shape[0])
        with contextlib.ExitStack() as stack:
            if self.n_jobs is not None and self.n_jobs > 0:
                stack.enter_context(threads(min(self.n_jobs, MAX_THREADS)))
            self.labels_, is_core = self._cluster_samples(samples, weights)
        self.core_sample_indices_ = np.flatnonzero(is_core)
        self.components_ = np.empty((0, samples.shape[1]))
        if issparse(samples) and is_core.any():
            self.components_ = samples[self.core_sample_indices_]
        elif is_core.any():
            self.components_ = samples.take(self.core_sample_indices_, axis=0)
        return self

    def fit_predict(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> IntArray:
        """Cluster the samples, as `fit` does.

        Args:
            X: Samples with one or two columns, or a square matrix of distances; dense or sparse.
            y: Ignored.
            sample_weight: How many samples each row counts for.

        Returns:
            The cluster of each sample; −1 for noise.

        Raises:
            ValueError: A parameter or a sample is invalid, or the metric is not supported.

        Examples:
            >>> DBSCAN(eps=1, min_samples=2).fit_predict([[0], [1], [9]])
            array([ 0,  0, -1])
        """
        return self.fit(X, sample_weight=sample_weight).labels_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.metric == "precomputed"
        return tags

    def _cluster_samples(
        self, samples: Any, weights: FloatArray | None
    ) -> tuple[IntArray, BoolArray]:
        """Return the labels and the core mask."""
        if self.metric == "precomputed":
            return self._cluster_graph(samples, weights)
        points, eps, metric = self._convert_sklearn_input(samples)
        if weights is not None and weights.min() < 0:
            # The grid stops counting at `min_samples`, which a negative weight could undo.
            samples = samples.toarray() if issparse(samples) else samples
            matrix = radius_neighbors_graph(samples, self.eps, mode="distance", metric=self.metric)
            return self._cluster_graph(matrix, weights)
        result = dbscan(points, eps, self.min_samples, weights=weights, metric=metric)
        return result.labels, result.is_core

    def _cluster_graph(self, matrix: Any, weights: FloatArray | None) -> tuple[IntArray, BoolArray]:
        """Cluster a matrix whose row i lists the neighbors of i. It need not be symmetric."""
        graph = resolve_distance_graph(matrix, self.eps, is_directed=True)
        weights = np.ones(matrix.shape[0]) if weights is None else weights
        min_weight = validate_integer(self.min_samples, "min_samples") - WEIGHT_TOLERANCE
        is_core = sum_neighbor_weights(graph, weights, self.eps)[0] >= min_weight
        return label_graph(graph, is_core, self.eps, "first"), is_core

    def _convert_sklearn_input(self, samples: Any) -> tuple[FloatArray, float, MetricName]:
        """Return the `points`, `eps` and `metric` arguments of `dbscan`."""
        eps, column_count = self.eps, samples.shape[1]
        if column_count > 2 or (column_count == 1 and self.metric == "haversine"):
            raise InputError(
                f"X has {column_count} columns, and geodense clusters two; "
                "use sklearn.cluster.DBSCAN for other data."
            )
        samples = samples.toarray() if issparse(samples) else samples
        if self.metric != "haversine":
            return (
                np.pad(samples, [(0, 0), (0, 1)]) if column_count == 1 else samples,
                eps,
                "projected",
            )
        lon_lat = np.degrees(samples[:, ::-1], dtype=np.float64, order="C")
        max_latitude = np.abs(lon_lat[:, 1]).max()
        if max_latitude > 90 + 1e-5:  # float32 rounds π/2 upwards
            raise InputError(
                f"X has a latitude of {np.radians(max_latitude):g}, beyond π/2. metric='haversine' "
                "takes latitude, then longitude, in radians: np.radians(frame[['lat', 'lon']])."
            )
        lon_lat[:, 1].clip(-90, 90, out=lon_lat[:, 1])
        return lon_lat, Distance(eps * EARTH_RADIUS), "haversine"


def _validate_sample_weight(
    sample_weight: ArrayLike | None, sample_count: int
) -> FloatArray | None:
    if sample_weight is None:
        return None
    weights = np.array(sample_weight, dtype=np.float64)
    if not np.isfinite(weights).all():
        raise InputError("sample_weight contains NaN or infinity; fill it in, or drop those rows.")
    if weights.shape not in ((), (sample_count,)):
        raise InputError(
            f"sample_weight has shape {weights.shape}; "
            f"give one weight for each of the {sample_count:,} samples."
        )
    return weights if weights.ndim else np.full(sample_count, weights)
