"""Track segments with the wind profile at both ends, as the records that the kernels read."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from geodense._numba.parallel import parallel_map
from geodense._numba.wind.profile import ComplexArray, Profiles
from geodense.typing import FloatArray, IntArray

#: Kilometers.
EARTH_RADIUS_KM = 6371.0088
#: Longer segments are split, which keeps the series for the sine and cosine of their arcs short.
_MAX_LENGTH = 400.0
_MAX_STEP_HOURS = 1.0

#: Single precision resolves positions to a meter, and doubles the lanes per register.
#: A pair is the value at the segment's start, and its change to the end. The x axis is the heading.
SEGMENT_DTYPE = np.dtype(
    [
        # The unit vectors of the midpoint and of the x and y axes there.
        ("midpoint", np.float32, 3),
        ("x_axis", np.float32, 3),
        ("y_axis", np.float32, 3),
        ("length", np.float32),
        # Bounds over the whole segment and all quadrants.
        ("max_symmetric_wind", np.float32),
        ("max_forward_speed", np.float32),
        ("max_rmw", np.float32),
        ("max_transition_end", np.float32),
        ("min_decay_rate", np.float32),
        ("min_fast_weight", np.float32),
        # The x and y of the unit vector toward the northeast.
        ("northeast", np.float32, 2),
        # The longest time step, as a fraction of the segment.
        ("max_step", np.float32),
        ("symmetric_wind", np.float32, 2),
        ("rmw", np.float32, 2),
        ("exponent", np.float32, 2),
        ("transition_start", np.float32, 2),
        ("transition_width", np.float32, 2),
        ("asymmetry_x", np.float32, 2),
        ("asymmetry_y", np.float32, 2),
        # A pair for each of the NE, SE, SW and NW quadrants.
        ("decay_rates", np.float32, (4, 2)),
        ("fast_weights", np.float32, (4, 2)),
    ],
    align=True,
)


class WindSegments(NamedTuple):
    """The segments of storm k are `records[offsets[k] : offsets[k + 1]]`; no storm is empty."""

    records: NDArray[Any]
    offsets: IntArray
    #: (storms, 4): the center and the chord radius of a sphere that contains the storm's track.
    bounding_spheres: FloatArray


def compute_tangent_axes(unit_vectors: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the east and north unit vectors at each of the (n, 3) `unit_vectors`."""
    x, y, z = unit_vectors.T
    cos_latitudes = np.sqrt(x * x + y * y)
    is_pole = cos_latitudes == 0  # any longitude is valid there; this selects 0°
    scales = 1 / (cos_latitudes + is_pole)
    cosines, sines = x * scales + is_pole, y * scales
    east = np.column_stack([-sines, cosines, np.zeros(len(z))])
    return east, np.column_stack([-z * cosines, -z * sines, cos_latitudes])


def project_to_tangent_plane(unit_vectors: FloatArray, vectors: FloatArray) -> ComplexArray:
    """Return east + i·north of `vectors` at `unit_vectors`."""
    east, north = compute_tangent_axes(unit_vectors)
    return np.vecdot(vectors, east) + 1j * np.vecdot(vectors, north)


def build_wind_segments(
    unit_vectors: FloatArray,
    hours: FloatArray,
    profiles: Profiles,
    start_indices: IntArray,
    end_indices: IntArray,
    storm_indices: IntArray,
) -> WindSegments:
    """Return the segments between the fixes `start_indices` and `end_indices`.

    `storm_indices` has one ascending value per segment.
    """
    origins, destinations = unit_vectors[start_indices], unit_vectors[end_indices]
    normals = np.cross(origins, destinations)
    sines = np.sqrt(np.vecdot(normals, normals))
    angles = np.arctan2(sines, np.vecdot(origins, destinations))
    is_stationary = sines < 1e-12
    normals /= np.maximum(sines, 1e-12)[:, None]
    normals[is_stationary] = compute_tangent_axes(origins[is_stationary])[1]

    part_counts = (angles * (EARTH_RADIUS_KM / _MAX_LENGTH)).astype(np.intp) + 1
    parents = np.repeat(np.arange(len(angles)), part_counts)
    spans = 1 / part_counts[parents]
    fractions = (np.arange(len(parents)) - (part_counts.cumsum() - part_counts)[parents]) * spans
    starts, ends = start_indices[parents], end_indices[parents]
    origins, normals, angles = origins[parents], normals[parents], angles[parents]
    midpoint_angles = (angles * (fractions + spans / 2))[:, None]
    midpoints = origins * np.cos(midpoint_angles)
    midpoints += np.cross(normals, origins) * np.sin(midpoint_angles)

    records = np.empty(len(parents), SEGMENT_DTYPE)
    records["midpoint"], records["y_axis"] = midpoints, normals
    records["x_axis"] = x_axes = np.cross(normals, midpoints)
    records["length"] = angles * spans * EARTH_RADIUS_KM
    durations = (hours[ends] - hours[starts]) * spans
    records["max_step"] = _MAX_STEP_HOURS / np.maximum(durations, _MAX_STEP_HOURS)
    to_segment_axes = project_to_tangent_plane(midpoints, x_axes).conj()
    northeast = to_segment_axes * np.exp(0.25j * np.pi)
    records["northeast"] = np.column_stack([northeast.real, northeast.imag])

    def store_pair(name: str, first: FloatArray, last: FloatArray) -> None:
        change = (last - first).T
        records[name][..., 0] = first + (change * fractions).T
        records[name][..., 1] = (change * spans).T

    for name, values in profiles._asdict().items():
        if name != "asymmetry":
            store_pair(name, values[starts], values[ends])
    first, last = (profiles.asymmetry[indices] * to_segment_axes for indices in (starts, ends))
    store_pair("asymmetry_x", first.real, last.real)
    store_pair("asymmetry_y", first.imag, last.imag)
    for name, combine, values in (
        ("max_symmetric_wind", np.maximum, profiles.symmetric_wind),
        ("max_forward_speed", np.maximum, np.abs(profiles.asymmetry)),
        ("max_rmw", np.maximum, profiles.rmw),
        ("max_transition_end", np.maximum, profiles.transition_start + profiles.transition_width),
        ("min_decay_rate", np.minimum, np.minimum.reduce(list(profiles.decay_rates.T))),
        ("min_fast_weight", np.minimum, np.minimum.reduce(list(profiles.fast_weights.T))),
    ):
        records[name] = combine(values[starts], values[ends])

    first_indices = np.flatnonzero(np.diff(storm_indices[parents], prepend=-1))
    offsets = np.append(first_indices, len(records))
    centers = np.add.reduceat(midpoints, first_indices) / np.diff(offsets)[:, None]
    deviations = midpoints - np.repeat(centers, np.diff(offsets), axis=0)
    radii = np.sqrt(np.vecdot(deviations, deviations)) + records["length"] / (2 * EARTH_RADIUS_KM)
    spheres = np.column_stack([centers, np.maximum.reduceat(radii, first_indices)])
    return WindSegments(records, offsets, spheres)


def concatenate_segments(parts: list[WindSegments]) -> WindSegments:
    """Join one or more sets of storms, in order."""
    offsets = np.cumsum(np.concatenate([[0], *(np.diff(part.offsets) for part in parts)]))
    records = np.empty(offsets[-1], SEGMENT_DTYPE)
    targets = np.split(records, np.cumsum([len(part.records) for part in parts[:-1]], dtype=int))
    # As floats, because NumPy copies a structured array field by field.
    parallel_map(
        lambda k: np.copyto(targets[k].view(np.float32), parts[k].records.view(np.float32)),
        range(len(parts)),
    )
    return WindSegments(records, offsets, np.concatenate([part.bounding_spheres for part in parts]))
