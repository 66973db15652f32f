"""Interactive folium maps, with a Leaflet canvas layer that renders millions of points."""

from geodense.plot.web.layers import MapLayer, RasterLayer, VectorLayer
from geodense.plot.web.maps import explore_clusters, explore_layers, explore_raster, explore_risk

__all__ = [
    "MapLayer",
    "RasterLayer",
    "VectorLayer",
    "explore_clusters",
    "explore_layers",
    "explore_raster",
    "explore_risk",
]
