import subprocess
import sys

import folium
import pytest

from geodense import InputError, plot
from geodense.plot.static.clusters import plot_clusters
from geodense.plot.web import explore_clusters
from tests.plot.helpers import INJECTION_TEXT, create_clusters


@pytest.mark.parametrize(
    ("name", "signature"),
    [("a.PNG", b"\x89PNG"), ("a.jpg", b"\xff\xd8"), ("a.pdf", b"%PDF"), ("a.svg", b"<?xml")],
)
def test_save_keeps_figure_with_many_points_small(tmp_path, name, signature):
    plot.save(
        plot_clusters(*create_clusters([(5, 50)], 0.1, size=100_000), title=INJECTION_TEXT),
        tmp_path / name,
    )
    content = (tmp_path / name).read_bytes()
    assert content.startswith(signature) and len(content) < 1_000_000
    assert b"<script" not in content


def test_save_does_not_write_user_text_as_markup(tmp_path):
    plot.save(
        explore_clusters(*create_clusters([(5, 50)], 0.1), title=INJECTION_TEXT),
        tmp_path / "a.html",
    )
    page = (tmp_path / "a.html").read_text("utf-8")
    assert "geodense.showScene(" in page and "window.ran" not in page


def test_explore_uses_custom_tile_layer_and_rejects_unknown_provider():
    tiles = folium.TileLayer("tiles/{z}/{x}/{y}.png", attr="test")
    page = explore_clusters(*create_clusters([(5, 50)], 0.1), tiles=tiles).get_root().render()
    assert "tiles/{z}/{x}/{y}.png" in page and page.count("L.tileLayer(") == 1
    # The only mention is the locator's link, which loads nothing until it is clicked.
    assert page.count("openstreetmap") == page.count("link.href = `https://www.openstreetmap") == 1
    with pytest.raises(InputError, match="TileLayer"):
        explore_clusters(*create_clusters([(5, 50)], 0.1), tiles="no such provider")


def test_save_rejects_mismatched_or_unknown_suffix(tmp_path):
    clusters = create_clusters([(5, 50)], 0.1)
    figure, web_map = plot_clusters(*clusters), explore_clusters(*clusters)
    for drawing, name in (figure, "a.html"), (web_map, "a.png"), (figure, "a.gif"):
        with pytest.raises(InputError, match=r"\.svg"):
            plot.save(drawing, tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_save_keeps_existing_file_on_failure(tmp_path):
    ax = plot_clusters(*create_clusters([(5, 50)], 0.1))
    ax.figure.suptitle(r"$\nonsense$")
    (existing_path := tmp_path / "a.png").write_text("old")
    with pytest.raises(ValueError, match="nonsense"):
        plot.save(ax, existing_path)
    assert list(tmp_path.iterdir()) == [existing_path] and existing_path.read_text() == "old"


def test_plot_import_loads_neither_matplotlib_nor_folium():
    script = "import sys, geodense.plot; assert not {'matplotlib', 'folium'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
