"""Validation of a precomputed distance matrix, dense or sparse."""

from typing import Any

import numpy as np
lazy from scipy import sparse

from geodense.errors import InputError, Parameter
from geodense.inputs.point_set import KERNEL_LAYOUT
from geodense.typing import FloatArray
lazy from geodense._numba.graph.dbscan import DistanceGraph

#: A dense matrix is processed in blocks of this many rows, which bounds the temporary memory.
_BLOCK_ROW_COUNT = 256


def resolve_distance_graph(matrix: Any, eps: float, *, is_directed: bool = False) -> DistanceGraph:
    """Return the stored entries of a sparse `matrix`, or those within `eps` of a dense one.

    Unless `is_directed`, a dense matrix must be symmetric. For a sparse one, call
    `validate_symmetric_graph` if its cheaper checksum fails.
    """
    requirement = t"{Parameter('metric', 'precomputed')} needs a square matrix of distances"
    is_sparse = sparse.issparse(matrix)
    try:
        distances = matrix if is_sparse else _to_dense_distances(matrix)
    except (TypeError, ValueError) as error:
        raise InputError(t"{requirement}, not this {type(matrix).__name__}.") from error
    if distances.ndim != 2 or distances.shape[0] != distances.shape[1]:
        raise InputError(t"{requirement}, not shape {distances.shape}; see scipy's squareform.")
    graph = _convert_sparse(distances) if is_sparse else _convert_dense(distances, eps)
    if not graph.distances.min(initial=0) >= 0:
        edge = int((graph.distances >= 0).argmin())
        row = np.searchsorted(graph.offsets, edge, "right") - 1
        raise InputError(
            f"The distance at [{row}, {graph.targets[edge]}] is {graph.distances[edge]}; distances "
            "must be 0 or more. Use inf for a pair that is out of range."
        )
    if not is_sparse and not is_directed:
        _validate_symmetric_matrix(distances)
    return graph


def validate_symmetric_graph(graph: DistanceGraph, eps: float) -> None:
    """Raise `InputError` if a pair is within `eps` in one direction only, beyond rounding."""
    row_count = len(graph.offsets) - 1
    rows = np.repeat(np.arange(row_count), np.diff(graph.offsets))
    edge_numbers = sparse.csr_array(
        (np.arange(1, len(rows) + 1), graph.targets, graph.offsets), (row_count,) * 2, copy=True
    )
    edge_numbers.sort_indices()
    edges = np.flatnonzero(graph.distances <= eps)
    reverse_distances = np.append(np.inf, graph.distances)[
        edge_numbers[graph.targets[edges], rows[edges]]
    ]
    is_invalid = (reverse_distances > eps) & ~np.isclose(graph.distances[edges], reverse_distances)
    if is_invalid.any():
        index = int(is_invalid.argmax())
        edge, reverse = edges[index], reverse_distances[index]
        raise InputError(
            f"The distance at [{rows[edge]}, {graph.targets[edge]}] is {graph.distances[edge]:g}, "
            f"but {'absent' if np.isinf(reverse) else f'{reverse:g}'} the other way. Make the "
            "matrix symmetric, by storing each pair in both directions with one distance."
        )


def _to_dense_distances(matrix: Any) -> FloatArray:
    """Return `matrix` as floats. A masked pair is out of range."""
    if np.ma.isMaskedArray(matrix):
        matrix = np.ma.filled(matrix.astype(np.float64), np.inf)
    return np.asarray(matrix, dtype=np.float64)


def _convert_sparse(matrix: Any) -> DistanceGraph:
    if matrix.format in ("bsr", "dia"):
        raise InputError(
            f"A sparse matrix in {matrix.format.upper()} format is padded with zeros, so an absent "
            "pair cannot be distinguished from a distance of 0. Build it in CSR or COO format."
        )
    csr = _convert_coo(matrix) if matrix.format == "coo" else matrix.tocsr()
    if csr.nnz and not 0 <= csr.indices.min() <= csr.indices.max() < csr.shape[0]:
        raise InputError("The sparse matrix has a column index outside its shape; rebuild it.")
    return DistanceGraph(
        np.require(csr.indptr, np.int64, KERNEL_LAYOUT),
        np.require(csr.indices, requirements=KERNEL_LAYOUT),
        np.require(csr.data, np.float64, KERNEL_LAYOUT),
    )


def _convert_coo(matrix: Any) -> Any:
    """Convert to CSR. Reject repeated pairs, whose distances SciPy would add up."""
    csr = matrix.tocsr()
    if csr.nnz != matrix.nnz:
        pairs, counts = np.unique(np.column_stack(matrix.coords), axis=0, return_counts=True)
        raise InputError(
            f"The sparse matrix stores the pair {pairs[counts.argmax()].tolist()} {counts.max()} "
            "times. Store one distance per pair, such as the minimum."
        )
    return csr


def _convert_dense(distances: FloatArray, eps: float) -> DistanceGraph:
    """Keep the entries that are not above `eps`, which includes the invalid ones."""
    counts, targets, values = [np.zeros(1, np.int64)], [np.empty(0, np.int32)], [np.empty(0)]
    for start in range(0, len(distances), _BLOCK_ROW_COUNT):
        block = distances[start : start + _BLOCK_ROW_COUNT]
        is_edge = ~(block > eps)
        counts.append(np.count_nonzero(is_edge, axis=1))
        targets.append((np.flatnonzero(is_edge) % len(distances)).astype(np.int32))
        values.append(block[is_edge])
    return DistanceGraph(
        np.cumsum(np.concatenate(counts)), np.concatenate(targets), np.concatenate(values)
    )


def _validate_symmetric_matrix(distances: FloatArray) -> None:
    for start in range(0, len(distances), _BLOCK_ROW_COUNT):
        block = slice(start, start + _BLOCK_ROW_COUNT)
        is_symmetric = np.isclose(distances[block], distances[:, block].T)
        if not is_symmetric.all():
            row, column = np.argwhere(~is_symmetric)[0] + [start, 0]
            raise InputError(
                f"The distance at [{row}, {column}] is {distances[row, column]:g}, but "
                f"{distances[column, row]:g} the other way. Make the matrix symmetric, "
                "for example with np.maximum(matrix, matrix.T)."
            )
