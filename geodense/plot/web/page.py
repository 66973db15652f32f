"""Embedding of a scene, and of `scene.js`, which renders it, in a folium map.

The scene is compressed and Base64-encoded, and its text enters the document only as text nodes,
so user data is never interpreted as markup, script or a template.
"""

import base64
import json
import zlib
from importlib.resources import files
from typing import Any, override

import folium
import numpy as np
from branca.element import Element, MacroElement

from geodense._numba.parallel import parallel_map
from geodense.errors import InputError, Parameter
from geodense.plot.base_map import DEFAULT_TILES, TilesLike
from geodense.plot.web.projection import PlanarProjection, WebProjection
from geodense.plot.web.serialization import SceneData
from geodense.plot.web.shapes import serialize_land

_MAX_ZOOM = 22
#: OpenStreetMap's tile operators ask for this link, which xyzservices' attribution lacks.
_REPORT_LINK = ' | <a href="https://www.openstreetmap.org/fixthemap">Report a map error</a>'


def create_web_map(
    projection: WebProjection, scene: SceneData, tiles: TilesLike | None
) -> folium.Map:
    """Create a map that shows `scene`, over the base map `tiles` unless `projection` is planar."""
    is_planar = isinstance(projection, PlanarProjection)
    web_map = folium.Map(
        tiles=None,
        crs="Simple" if is_planar else "EPSG3857",
        control_scale=not is_planar,
        zoom_snap=0.25,
    )
    web_map.options["maxZoom"] = _MAX_ZOOM
    # folium's popups need jQuery. Its other default scripts and style sheets are unused.
    web_map.default_js = [link for link in web_map.default_js if link[0] in ("leaflet", "jquery")]
    web_map.default_css = [link for link in web_map.default_css if link[0] == "leaflet_css"]
    base_layer = None
    if not is_planar and tiles == DEFAULT_TILES:
        scene = scene | {"land": serialize_land()}
    elif not is_planar and tiles is not None:
        base_layer = _create_base_layer(tiles)
        web_map.add_child(base_layer)
    web_map.add_child(_SceneElement(scene, base_layer))
    return web_map


def _create_base_layer(tiles: TilesLike) -> folium.TileLayer:
    if isinstance(tiles, folium.TileLayer):
        return tiles
    try:
        layer = folium.TileLayer(tiles, show=False, class_name="geodense-base")
    except (ValueError, AttributeError, TypeError) as error:
        raise InputError(
            t"{Parameter('tiles', tiles)} is invalid. Give 'land', a provider's name such as "
            t"'OpenTopoMap', a folium.TileLayer for a provider that needs a key or a URL, or None."
        ) from error
    if "openstreetmap" in layer.tiles:
        layer.options["attribution"] += _REPORT_LINK
    layer.options.update(max_native_zoom=layer.options["max_zoom"], max_zoom=_MAX_ZOOM)
    return layer


class _VerbatimElement(Element):
    """Text that is inserted unchanged. A plain `Element` would be rendered as a Jinja template."""

    def __init__(self, text: str) -> None:
        super().__init__()
        self.text = text

    @override
    def render(self, **_: Any) -> str:
        return self.text


class _SceneElement(MacroElement):
    """Adds `scene.css`, `scene.js` and the call that shows a scene to the page."""

    def __init__(self, scene: SceneData, base_layer: folium.TileLayer | None) -> None:
        super().__init__()
        self.encoded_scene, self.base_layer = _encode_scene(scene), base_layer

    @override
    def render(self, **_: Any) -> str:
        page: Any = self.get_root()
        assert self._parent is not None
        style, script = (
            files(__package__).joinpath(name).read_text("utf-8")
            for name in ("scene.css", "scene.js")
        )
        map_name = self._parent.get_name()
        base_layer_name = self.base_layer.get_name() if self.base_layer else "null"
        call = f"geodense.showScene({map_name}, {base_layer_name}, {self.encoded_scene});"
        page.header.add_child(_VerbatimElement(f"<style>{style}</style>"), name="geodense_style")
        page.script.add_child(_VerbatimElement(script), name="geodense_script")
        page.script.add_child(_VerbatimElement(call), name=self.get_name())
        return ""


def _encode_scene(scene: SceneData) -> str:
    """Return a JavaScript array of Base64 blobs: `scene` as JSON, then each array in it."""
    buffers: list[bytes] = []

    def extract_array(array: np.ndarray) -> dict[str, object]:
        buffers.append(array.tobytes())
        return {"blob": len(buffers), "type": f"{array.dtype.name.capitalize()}Array"}

    text = json.dumps(scene, default=extract_array, separators=(",", ":"))
    blobs = parallel_map(
        lambda buffer: base64.b64encode(zlib.compress(buffer, 1)), [text.encode(), *buffers]
    )
    return '["' + b'","'.join(blobs).decode() + '"]'
