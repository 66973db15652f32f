"""The `tiles` parameter of web maps. Importing this module does not load folium."""

lazy import folium
lazy from xyzservices import TileProvider

#: "land", a tile provider or its name, or a configured tile layer.
type TilesLike = str | TileProvider | folium.TileLayer

#: The packaged land polygons, embedded in the page, so that no server learns the viewed area.
DEFAULT_TILES = "land"
