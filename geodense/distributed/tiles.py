"""DBSCAN on one tile: find its core points, link them to those of other tiles, and label it.

A tile's *boundary points* are within eps of its bounds, and its *halo* is the boundary points of
the adjacent tiles. The halo can hold half of all points, so it is read one chunk at a time, and
only the neighbors of the tile's non-core points are retained. Those are few, by definition.

A *component* is a set of core points that are connected within one tile. Its global index is its
index in the tile plus the tile's entry in `component_offsets`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from geodense.cluster.base import KINDS, NOISE
from geodense.distributed.neighbor_queries import NeighborQueries
from geodense.distributed.partitioning import Box
from geodense.distributed.records import select_position_fields
from geodense.distributed.shuffle import gather_points
from geodense.distributed.storage import Records, ShuffleStore, create_records
from geodense.errors import InputError, Parameter
from geodense.typing import BoolArray, FloatArray, IntArray

#: The maximum number of neighbors of its non-core points that a tile may retain.
MAX_HALO_POINTS = 20_000_000
#: A sample of this size from each of two adjacent components usually contains a pair of neighbors.
_LINK_SAMPLE_SIZE = 2000


class HaloChunk(NamedTuple):
    """A reference to stored boundary points of one tile."""

    tile_index: int
    array_name: str
    bounds: Box
    point_count: int
    is_single_component: bool = False


class LocalComponents(NamedTuple):
    #: The smallest row index in each component.
    first_rows: IntArray
    #: The core boundary points, with their positions and `component` (the index in the tile).
    core_chunks: list[HaloChunk]


class TileCounts(NamedTuple):
    #: The clusters that have members in a tile.
    labels: IntArray
    sizes: IntArray
    core_sizes: IntArray


@dataclass(frozen=True)
class Tile:
    """The tasks of one tile. All state between them is in `store`."""

    store: ShuffleStore
    queries: NeighborQueries
    index: int
    bounds: Box

    def assemble_points(self, slices: IntArray) -> list[HaloChunk]:
        """Gather and save the tile's points, and return the chunks of its boundary points."""
        points = gather_points(self.store, slices)
        self.store.save_array(f"points-{self.index}", points)
        return self._save_chunk("boundary", points[self._is_near_boundary(points)])

    def find_components(self, halo: Sequence[HaloChunk]) -> LocalComponents:
        """Find the core points and their components. `halo` has all adjacent boundary points."""
        points = self.store.load_array(f"points-{self.index}")
        is_boundary = self._is_near_boundary(points)
        is_core = self.queries.find_core_mask(points)
        undetermined = np.flatnonzero(is_boundary & ~is_core)
        is_core[undetermined] = self._find_core_mask_with_halo(points, undetermined, halo)

        core_indices = np.flatnonzero(is_core)
        components = np.full(len(points), NOISE, np.int32)
        components[core_indices] = self.queries.label_components(points.take(core_indices))
        self.store.save_array(f"components-{self.index}", components)
        is_first = np.diff(np.maximum.accumulate(components), prepend=NOISE) > 0

        is_linkable = is_boundary & is_core
        # Store the largest component in a separate chunk, so that a sample can link it.
        cores = select_position_fields(points[is_linkable], component=components[is_linkable])
        in_largest = cores["component"] == np.bincount(cores["component"], minlength=1).argmax()
        core_chunks = [
            *self._save_chunk("largest-component", cores[in_largest], is_single_component=True),
            *self._save_chunk("other-components", cores[~in_largest]),
        ]
        return LocalComponents(points["row"][is_first], core_chunks)

    def find_links(
        self,
        component_offsets: IntArray,
        core_chunks: Sequence[HaloChunk],
        core_halo: Sequence[HaloChunk],
    ) -> IntArray:
        """Return pairs (n, 2) of connected components, of this tile and tiles of lower index."""
        links: list[IntArray] = [np.empty((0, 2), np.int64)]
        for halo_chunk in core_halo:
            if halo_chunk.tile_index < self.index:
                links += [
                    self._link_chunks(component_offsets, chunk, halo_chunk) for chunk in core_chunks
                ]
        return np.concatenate(links)

    def assign_labels(
        self, component_offsets: IntArray, core_halo: Sequence[HaloChunk]
    ) -> TileCounts:
        """Save each point's cluster and kind. Requires the stored array `component-labels`."""
        points = self.store.load_array(f"points-{self.index}")
        components = self.store.load_array(f"components-{self.index}")
        component_labels = self.store.map_array("component-labels")
        is_core = components != NOISE
        labels = np.full(len(points), NOISE, np.int32)
        labels[is_core] = component_labels[component_offsets[self.index] :][components[is_core]]
        if self.queries.parameters.border != "noise" and not is_core.all():
            query_points = points[self._is_near_boundary(points) & ~is_core]
            parts, label_arrays = [points], [labels]
            for chunk in core_halo:
                cores = self._read_near_points(chunk, query_points["xy"])
                cores = cores[self.queries.has_neighbor(cores, query_points)]
                offset = component_offsets[chunk.tile_index]
                parts.append(cores)
                label_arrays.append(component_labels[offset:][cores["component"]])
                _validate_halo_size(sum(map(len, label_arrays)) - len(points))
            all_labels = self.queries.assign_border_labels(parts, np.concatenate(label_arrays))
            labels[:] = all_labels[: len(points)]

        kinds = np.full(len(points), KINDS.index("border"), np.int8)
        kinds[is_core], kinds[labels == NOISE] = KINDS.index("core"), KINDS.index("noise")
        records = create_records(row=points["row"], cluster=labels, kind=kinds)
        self.store.save_array(f"labels-{self.index}", records)
        unique_labels, sizes = np.unique(labels[labels != NOISE], return_counts=True)
        cumulative_cores = np.searchsorted(np.sort(labels[is_core]), unique_labels, side="right")
        return TileCounts(unique_labels, sizes, np.diff(cumulative_cores, prepend=0))

    def load_labeled_points(self) -> tuple[Records, IntArray]:
        labels = self.store.load_array(f"labels-{self.index}")["cluster"].astype(np.int64)
        return self.store.load_array(f"points-{self.index}"), labels

    def _find_core_mask_with_halo(
        self, points: Records, undetermined: IntArray, halo: Sequence[HaloChunk]
    ) -> BoolArray:
        """Test which of `points[undetermined]` are core when the neighbors in `halo` count too."""
        is_pending = np.ones(len(undetermined), bool)
        if not len(undetermined):
            return ~is_pending
        is_candidate = self._is_near_boundary(points, radius_factor=2)
        is_candidate[undetermined] = False
        query_points, neighbors = points[undetermined], points[is_candidate]
        for chunk in halo:
            halo_points = self._read_near_points(chunk, query_points["xy"])
            if not len(halo_points):
                continue
            neighbors = neighbors[self.queries.has_neighbor(neighbors, query_points)]
            _validate_halo_size(len(neighbors))
            is_core = self.queries.find_core_mask(
                np.concatenate([query_points, neighbors, halo_points])
            )[: len(query_points)]
            is_pending[is_pending] = ~is_core
            neighbors = np.concatenate([query_points[is_core], neighbors, halo_points])
            query_points = query_points[~is_core]
        return ~is_pending

    def _link_chunks(self, component_offsets: IntArray, *chunks: HaloChunk) -> IntArray:
        """Return pairs (n, 2) of connected components among two `chunks` of core points."""
        small, large = sorted(chunks, key=lambda chunk: chunk.point_count)
        component_count = component_offsets[-1]

        def link_points(small_points: Records, large_points: Records) -> IntArray:
            components = np.append(
                component_offsets[small.tile_index] + small_points["component"],
                component_offsets[large.tile_index] + large_points["component"],
            )
            groups = self.queries.label_components(small_points, large_points)
            # Sort the distinct (group, component) pairs, and link consecutive ones of a group.
            keys = np.unique(groups * component_count + components)
            groups, components = np.divmod(keys, component_count)
            return np.column_stack([components[:-1], components[1:]])[groups[:-1] == groups[1:]]

        if small.is_single_component and large.is_single_component:
            samples = [
                self.store.map_array(chunk.array_name)[
                    :: chunk.point_count // _LINK_SAMPLE_SIZE + 1
                ]
                for chunk in (small, large)
            ]
            if len(links := link_points(*samples)):
                return links
        small_points = self._read_near_box(small, large.bounds)
        large_points = self._read_near_points(large, small_points["xy"])
        return link_points(small_points if len(large_points) else large_points, large_points)

    def _is_near_boundary(self, points: Records, radius_factor: int = 1) -> BoolArray:
        coordinates = self.queries.metric.to_cartesian(points["xy"])
        return self.bounds.is_near_boundary(coordinates, radius_factor * self.queries.search_radius)

    def _save_chunk(
        self, prefix: str, points: Records, *, is_single_component: bool = False
    ) -> list[HaloChunk]:
        """Save `points` and return a list of their chunk, which is empty if they are."""
        if not len(points):
            return []
        array_name = f"{prefix}-{self.index}"
        self.store.save_array(array_name, points)
        bounds = self.queries.compute_box(points["xy"])
        return [HaloChunk(self.index, array_name, bounds, len(points), is_single_component)]

    def _read_near_points(self, chunk: HaloChunk, xy: FloatArray) -> Records:
        """Return a superset of the neighbors of `xy` in `chunk`. A distant chunk is not read."""
        nearby_xy = xy[self.queries.is_near_box(xy, chunk.bounds)]
        if not len(nearby_xy):
            return self.store.load_slices([(chunk.array_name, 0, 0)])[0]
        return self._read_near_box(chunk, self.queries.compute_box(nearby_xy))

    def _read_near_box(self, chunk: HaloChunk, box: Box) -> Records:
        points = self.store.load_array(chunk.array_name)
        return points[self.queries.is_near_box(points["xy"], box)]


def find_halos(
    query_chunks: Sequence[Sequence[HaloChunk]],
    candidate_chunks: Sequence[Sequence[HaloChunk]],
    search_radius: float,
) -> list[list[HaloChunk]]:
    """Return, for each tile, other tiles' candidates within `search_radius` of its query chunks.

    `query_chunks` and `candidate_chunks` have one sequence per tile.
    """
    candidates = [chunk for chunks in candidate_chunks for chunk in chunks]
    if not candidates:
        return [[] for _ in query_chunks]
    boxes = Box(*np.concatenate([chunk.bounds for chunk in candidates], axis=2))
    halos = []
    for tile_index, chunks in enumerate(query_chunks):
        is_near = [chunk.bounds.compute_distances(boxes) <= search_radius for chunk in chunks]
        indices = np.flatnonzero(np.any(is_near, axis=0))
        halos.append([candidates[i] for i in indices if candidates[i].tile_index != tile_index])
    return halos


def _validate_halo_size(point_count: int) -> None:
    if point_count > MAX_HALO_POINTS:
        raise InputError(
            t"The non-core points of one tile exceed the limit of {MAX_HALO_POINTS:,} neighbours "
            t"in its halo. Reduce {Parameter('min_samples')} or {Parameter('eps')}, or drop the "
            t"rows with weight 0."
        )
