"""A headless Chromium without network access: scripts are served from disk and tiles are blank."""

import io
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from geodense import plot

NODE_MODULES = Path(__file__).parent / "node_modules"
ASSETS = {
    "leaflet.js": NODE_MODULES / "leaflet/dist/leaflet.js",
    "leaflet.css": NODE_MODULES / "leaflet/dist/leaflet.css",
    "layers.png": NODE_MODULES / "leaflet/dist/images/layers.png",
    "jquery": NODE_MODULES / "jquery/dist/jquery.min.js",
}
BLANK_TILE = '<svg xmlns="http://www.w3.org/2000/svg" width="256" height="256"/>'
CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


class MapPage:
    """A saved map, open in the browser."""

    def __init__(self, page, web_map, path):
        self.page, self.map_name = page, web_map.get_name()
        self.errors, self.tile_urls = [], []
        plot.save(web_map, path)
        page.on("pageerror", self.errors.append)
        page.route(lambda url: not url.startswith("file:"), self._handle_request)
        page.goto(path.as_uri())
        self.legend_text = page.inner_text(".geodense-legend")
        self.run_script("L.Popup.mergeOptions({ autoPan: false })")  # Keeps screen positions fixed.

    def _handle_request(self, route):
        url = route.request.url
        asset_paths = [
            path for pattern, path in ASSETS.items() if pattern in url.rpartition("/")[2]
        ]
        if asset_paths:
            route.fulfill(path=asset_paths[0])
        elif re.search(r"/\d+/\d+/\d+\.png$", url):
            self.tile_urls.append(url)
            route.fulfill(content_type="image/svg+xml", body=BLANK_TILE)
        else:
            self.errors.append(f"unexpected request: {url}")
            route.abort()

    def run_script(self, script):
        return self.page.evaluate(f"() => {{ const map = {self.map_name}; {script} }}")

    def to_screen(self, lon, lat):
        point = self.run_script(f"return map.latLngToContainerPoint([{lat}, {lon}])")
        return round(point["x"]), round(point["y"])

    def take_screenshot(self):
        self.page.add_style_tag(content=".leaflet-tile { opacity: 1 !important }")
        return np.array(Image.open(io.BytesIO(self.page.screenshot())).convert("RGB"))

    def click_for_popup(self, x, y):
        """Click at `x`, `y`, and return the text of the popup."""
        self.run_script("map.closePopup(); document.querySelector('.leaflet-popup')?.remove()")
        self.page.mouse.click(x, y)
        return self.page.inner_text(".geodense-popup")


@pytest.fixture(scope="module")
def browser():
    driver = pytest.importorskip("playwright.sync_api", reason="playwright is not installed")
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("Chromium is not on the PATH")
    if not all(path.exists() for path in ASSETS.values()):
        pytest.skip("run `npm install --no-package-lock --prefix tests/plot/web` for Leaflet")
    with driver.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)


@pytest.fixture
def open_map(browser, tmp_path):
    map_pages = []

    def open_page(web_map):
        page = browser.new_page(viewport={"width": 1100, "height": 700})
        map_pages.append(MapPage(page, web_map, tmp_path / f"map{len(map_pages)}.html"))
        return map_pages[-1]

    yield open_page
    for map_page in map_pages:
        map_page.page.close()
        assert not map_page.errors
