"""Strike counts by dense sampling of each segment, and their smoothing by quasi-Monte Carlo."""

import numpy as np
from scipy.spatial import KDTree
from scipy.stats import qmc

from tests.brute_force import RADIUS


def to_unit_vectors(lon_lat):
    lon, lat = np.radians(lon_lat).T
    return np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])


def sample_tracks(tracks, sample_count, exclude_status=("EX",)):
    """Yield each storm's unit vectors and winds, at `sample_count` points per segment."""
    fractions = np.linspace(0, 1, sample_count)[:, None]
    for _, track in tracks.sort_values("time").groupby("storm"):
        points = to_unit_vectors(track.get_coordinates().to_numpy())
        winds = track["wind"].to_numpy()
        segment_samples = []
        for i in np.flatnonzero(~track["status"].isin(exclude_status)):
            j = min(i + 1, len(track) - 1)
            angle = max(2 * np.arcsin(np.linalg.norm(points[i] - points[j]) / 2), 1e-9)
            arc = (
                np.sin((1 - fractions) * angle) * points[i] + np.sin(fractions * angle) * points[j]
            )
            arc_winds = winds[i] + fractions * (winds[j] - winds[i])
            segment_samples.append(
                np.hstack([arc / np.linalg.norm(arc, axis=1)[:, None], arc_winds])
            )
        if segment_samples:
            samples = np.concatenate(segment_samples)
            yield samples[:, :3], samples[:, 3]


def count_strikes(tracks, lon_lat, radius, min_wind, sample_count=400):
    """Return each location's strike count, and the maximum wind within `radius`."""
    locations = to_unit_vectors(lon_lat)
    counts, max_winds = np.zeros(len(locations), int), np.full(len(locations), -1.0)
    for points, winds in sample_tracks(tracks, sample_count):
        in_radius = locations @ points.T >= np.cos(radius / RADIUS)
        storm_winds = np.where(in_radius, winds, -1).max(axis=1)
        counts, max_winds = counts + (storm_winds >= min_wind), np.maximum(max_winds, storm_winds)
    return counts, np.where(max_winds < 0, np.nan, max_winds)


def estimate_influence(
    tracks, lon_lat, radius, min_wind, sigma, draw_count=2**14, sample_count=200
):
    """Return each location's mean strike count over `draw_count` quasi-random Gaussian offsets."""
    offsets = qmc.MultivariateNormalQMC([0, 0], seed=0).random(draw_count) * sigma / RADIUS
    angles, shifted = np.hypot(*offsets.T)[:, None], []
    for normal in to_unit_vectors(lon_lat):
        tangent_basis = np.linalg.svd(normal[None])[2][1:]
        shifted.append(normal * np.cos(angles) + offsets @ tangent_basis * np.sinc(angles / np.pi))
    shifted, counts, chord = np.concatenate(shifted), 0, 2 * np.sin(radius / RADIUS / 2)
    for points, winds in sample_tracks(tracks, sample_count):
        tree = KDTree(points[winds >= min_wind], compact_nodes=False)
        counts = counts + np.isfinite(tree.query(shifted, distance_upper_bound=chord)[0])
    return counts.reshape(len(lon_lat), draw_count).mean(axis=1)
