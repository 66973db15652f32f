"""The web map of stays."""

from typing import Any

import folium
import geopandas
import numpy as np

from geodense.plot import colors
from geodense.plot.base_map import TilesLike
from geodense.plot.stay_styles import FLOW_COLOR, TRIP_COLOR, rank_locations
from geodense.plot.web.layers import VectorLayer
from geodense.plot.web.maps import explore_layers

#: Flows with under this fraction of the largest one's trips are pale, so that they do not hide it.
_RARE_FLOW_FRACTION, _RARE_FLOW_COLOR = 0.05, "#b9c2cb"


def explore_stays(
    centers: geopandas.GeoDataFrame,
    hulls: geopandas.GeoDataFrame,
    flows: geopandas.GeoDataFrame,
    *,
    trips: geopandas.GeoDataFrame | None,
    fixes: geopandas.GeoDataFrame | None,
    title: str | None,
    tiles: TilesLike | None,
) -> folium.Map:
    """Map the locations, as `centers` sized by dwell and as `hulls`, over the other layers."""
    _, fills, heading, entries = rank_locations(centers["dwell_h"].to_numpy())
    layers = []
    if fixes is not None:
        fix_colors = np.where(fixes["stay"] < 0, colors.MOVING, colors.NOISE)
        columns = ["stay", "location"]
        layers.append(
            VectorLayer("Fixes", fixes, columns=columns, color=fix_colors, pixel_size=1.5)
        )
    if trips is not None:
        layers.append(_create_layer("Trips", trips, color=TRIP_COLOR, pixel_size=1))
    flows = flows.sort_values("trips")
    is_rare = flows["trips"] < _RARE_FLOW_FRACTION * flows["trips"].max()
    flow_colors = np.where(is_rare, _RARE_FLOW_COLOR, FLOW_COLOR)
    layers += [
        _create_layer("Flows", flows, color=flow_colors, size="trips"),
        _create_layer("Outlines", hulls, color=fills),
        _create_layer(
            "Locations",
            centers,
            color=fills,
            size="dwell_h",
            legend=entries,
            legend_heading=heading,
        ),
    ]
    return explore_layers(layers, title=title, tiles=tiles)


def _create_layer(name: str, frame: geopandas.GeoDataFrame, **properties: Any) -> VectorLayer:
    """Return a layer whose popups show every column, with hours and lengths rounded."""
    columns = [column for column in frame.columns if column != "geometry"]
    decimals = {column: 2 for column in columns if column.endswith(("_h", "_km"))}
    return VectorLayer(name, frame.round(decimals), columns=columns, **properties)
