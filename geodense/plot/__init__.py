"""Static figures, web maps and QGIS styles.

Importing this module loads neither Matplotlib nor folium; the submodules that draw do.
"""

from typing import cast

lazy import folium
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from geodense.errors import InputError
from geodense.typing import StrPath
lazy from geodense.io import write_atomically
lazy from geodense.io.filesystem import to_location

_FIGURE_SUFFIXES = (".png", ".pdf", ".svg", ".jpg", ".jpeg")
_WEB_MAP_SUFFIXES = (".html", ".htm")
_DOTS_PER_INCH = 160


def validate_plot_path(path: StrPath) -> None:
    """Raise `InputError` unless `path` has the suffix of a figure or a web map."""
    if to_location(path).suffix.lower() not in _FIGURE_SUFFIXES + _WEB_MAP_SUFFIXES:
        raise InputError(
            t"Cannot draw to {to_location(path)}; use the suffix .png, .jpg, .pdf or .svg for a "
            t"figure, or .html for a web map."
        )


def is_web_map_path(path: StrPath) -> bool:
    """Return whether `path` has the suffix of a web map."""
    return to_location(path).suffix.lower() in _WEB_MAP_SUFFIXES


def save(drawing: Axes | Figure | folium.Map, path: StrPath) -> None:
    """Write a figure or a web map atomically, so that a failure leaves an existing file intact.

    Args:
        drawing: The result of `plot()` or `explore()`, or a Matplotlib figure.
        path: The output path: .png, .jpg, .pdf or .svg for a figure, or .html for a web map.

    Raises:
        FileError: The file cannot be written.
        InputError: The suffix of `path` is unsupported or does not match `drawing`.

    Examples:
        >>> import geodense as gd
        >>> from geodense.plot import save
        >>> save(gd.kde([[0, 0], [5, 5]], 1).plot(), "density.png")
    """
    path = to_location(path)
    validate_plot_path(path)
    # An isinstance test would import the library that `drawing` does not use.
    figure = getattr(drawing, "figure", None)
    if is_web_map_path(path) != (figure is None):
        raise InputError(
            t"The suffix of {path} does not match the drawing: use .html for a web map from "
            t"explore(), and .png, .jpg, .pdf or .svg for a figure from plot()."
        )
    with write_atomically(path) as temporary_path:
        if figure is None:
            cast(folium.Map, drawing).save(str(temporary_path))
        else:
            # The `figure` of a subfigure is the root figure.
            figure.figure.savefig(
                temporary_path,
                format=path.suffix[1:].lower(),
                dpi=_DOTS_PER_INCH,
                bbox_inches="tight",
            )
