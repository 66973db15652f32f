"""Web maps of a clustering of lines and polygons."""

from collections.abc import Sequence

import folium
import geopandas
import numpy as np

from geodense.plot import colors
from geodense.plot.base_map import TilesLike
from geodense.plot.legends import create_cluster_legend, rank_clusters
from geodense.plot.web.layers import VectorLayer
from geodense.plot.web.maps import explore_layers
from geodense.typing import IntArray


def explore_shape_clusters(
    shapes: geopandas.GeoDataFrame,
    labels: IntArray,
    *,
    hulls: geopandas.GeoDataFrame,
    title: str | None,
    tiles: TilesLike | None,
) -> folium.Map:
    """Map `shapes` over the clusters' `hulls`. The popups show every column of both."""
    ranking = rank_clusters(labels)
    heading, entries = create_cluster_legend(ranking, 0, "shape")
    palette = np.array([*colors.CLUSTER_PALETTE, colors.NOISE])  # noise has the color index −1
    hull_colors = palette[ranking.get_color_indices(hulls["cluster"].to_numpy())]
    shape_layer = VectorLayer(
        "Shapes",
        shapes,
        columns=_list_attributes(shapes),
        color=palette[ranking.get_color_indices(labels)],
        fill_opacity=0.7,
        legend=entries,
        legend_heading=heading,
    )
    hull_layer = VectorLayer(
        "Clusters",
        hulls,
        columns=_list_attributes(hulls),
        color=hull_colors,
        pixel_size=0.7,
        fill_opacity=0.1,
    )
    return explore_layers(
        [hull_layer, shape_layer] if len(hulls) else [shape_layer], title=title, tiles=tiles
    )


def _list_attributes(frame: geopandas.GeoDataFrame) -> Sequence[str]:
    return [name for name in frame.columns if name != frame.active_geometry_name]
