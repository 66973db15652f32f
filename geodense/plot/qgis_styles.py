"""QGIS layer styles, as QML documents, for the output files."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, tostring

from geodense.plot import colors
from geodense.plot.color_ramps import create_raster_ramp
lazy from geodense.raster.raster import Raster

#: Up to this many clusters have a category each. More cycle through `_CYCLIC_COLOR_COUNT` colors.
_MAX_CLUSTER_CATEGORIES = 200
_CYCLIC_COLOR_COUNT = 36
_BOTTOM, _MIDDLE, _TOP = range(3)


class _Category(NamedTuple):
    value: int
    label: str
    #: The class and options of the QGIS symbol layer.
    symbol_class: str
    options: dict[str, object]
    #: The rendering pass. Higher levels are drawn on top.
    level: int = _TOP


def create_cluster_style(cluster_count: int) -> str:
    """Return the style for points with the columns `cluster` and `kind`."""
    cluster_expression, entries = _create_cluster_entries(cluster_count)
    categories = [_create_marker(value, label, color, 1.6) for value, label, color in entries]
    categories += [
        _create_marker(-1, "noise", colors.NOISE, 0.9)._replace(level=_MIDDLE),
        _create_marker(-2, "moving", colors.MOVING, 0.6)._replace(level=_BOTTOM),
    ]
    expression = (
        f'CASE WHEN "cluster" >= 0 THEN {cluster_expression} '
        """WHEN "kind" = 'moving' THEN -2 ELSE -1 END"""
    )
    return _create_categorized_style(expression, categories)


def create_hull_style(cluster_count: int) -> str:
    """Return the style for polygons with the column `cluster`, in the colors of their points."""
    expression, entries = _create_cluster_entries(cluster_count)
    return _create_categorized_style(expression, [_create_fill(*entry) for entry in entries])


def create_shape_style(cluster_count: int, dimension: int) -> str:
    """Return the style for lines (`dimension` 1) or polygons (2) with the column `cluster`."""
    cluster_expression, entries = _create_cluster_entries(cluster_count)
    categories = [
        _create_fill(value, label, color)
        if dimension == 2
        else _Category(value, label, "SimpleLine", {"line_color": _format_color(color)})
        for value, label, color in [*entries, (-1, "noise", colors.NOISE)]
    ]
    expression = f'CASE WHEN "cluster" >= 0 THEN {cluster_expression} ELSE -1 END'
    return _create_categorized_style(expression, categories)


def create_risk_style(column: str = "smooth_yr") -> str:
    """Return the style for the result of `hurricane.risk`, by the return period in `column`."""
    quoted_column = '"' + column.replace('"', '""') + '"'
    cases = " ".join(
        f"WHEN {quoted_column} < {years} THEN {index}"
        for index, years in enumerate(colors.RETURN_PERIOD_BREAKS)
    )
    last_class = len(colors.RETURN_PERIOD_BREAKS)
    expression = f'CASE WHEN "storms" IS NULL THEN -1 {cases} ELSE {last_class} END'
    labels = [f"{label} years" for label in colors.RISK_LABELS]
    return create_class_style(expression, labels, colors.RISK_PALETTE)


def create_class_style(expression: str, labels: Sequence[str], palette: Sequence[str]) -> str:
    """Return a marker style by `expression`: 0 is the most severe class, and -1 is not covered."""
    outline = {"outline_style": "solid", "outline_color": "60,60,60,255", "outline_width": 0.15}
    categories = []
    for index, (label, color) in enumerate(zip(labels, palette, strict=True)):
        marker = _create_marker(index, label, color, round(3.4 - 0.3 * index, 1), **outline)
        categories.append(marker._replace(level=len(palette) - index))
    cross = {**outline, "name": "cross2", "outline_color": _format_color(colors.NO_DATA)}
    uncovered = _create_marker(-1, colors.NOT_COVERED_LABEL, colors.NO_DATA, 1.4, **cross)
    return _create_categorized_style(expression, [*categories, uncovered._replace(level=_BOTTOM)])


def create_graduated_style(
    column: str,
    breaks: Sequence[float],
    symbol_class: str,
    palette: Sequence[str],
    symbol_options: Sequence[Mapping[str, float]],
) -> str:
    """Return a style with one symbol per class of `column`. Each of `breaks` starts a class."""
    labels = [f"under {breaks[0]:g}", *(f"{value:g} or more" for value in breaks)]
    categories = []
    for index, (label, color, options) in enumerate(
        zip(labels, palette, symbol_options, strict=True)
    ):
        category = _Category(index, label, symbol_class, {"line_color": _format_color(color)})
        if symbol_class == "SimpleMarker":
            category = _create_marker(index, label, color, 1)
        elif symbol_class == "SimpleFill":
            category = _create_fill(index, label, color)
        categories.append(category._replace(options={**category.options, **options}, level=index))
    cases = " ".join(
        f'WHEN "{column}" < {value} THEN {index}' for index, value in enumerate(breaks)
    )
    return _create_categorized_style(f"CASE {cases} ELSE {len(breaks)} END", categories)


def create_raster_style(*rasters: Raster) -> str:
    """Return the style for band 1: classes for return periods, or a ramp for all `rasters`."""
    levels: list[float]
    palette: Sequence[str]
    if (ramp := create_raster_ramp(rasters)) is None:
        ramp_type, palette = "DISCRETE", colors.RISK_FILLS[:-1]
        levels = [*colors.RETURN_PERIOD_BREAKS, float("inf")]
        max_level = levels[-2]
        labels = [f"{label} years" for label in colors.RISK_LABELS]
    else:
        ramp_type, palette, levels = "INTERPOLATED", ramp.colors, ramp.levels.tolist()
        max_level = levels[-1]
        labels = [f"{colors.format_number(level)} {rasters[0].unit}" for level in levels]
    root = _create_document()
    renderer = _add_element(
        SubElement(root, "pipe"),
        "rasterrenderer",
        type="singlebandpseudocolor",
        band=1,
        alphaBand=2 if len(rasters) == 1 and rasters[0].support is not None else -1,
        opacity=1,
        classificationMin=levels[0],
        classificationMax=max_level,
        nodataColor=_format_color(colors.NO_DATA_FILL),
    )
    shader = _add_element(
        SubElement(renderer, "rastershader"), "colorrampshader", colorRampType=ramp_type
    )
    for level, color, label in zip(levels, palette, labels, strict=True):
        alpha = colors.parse_rgba(color)[3]
        _add_element(shader, "item", value=level, color=color[:7], alpha=alpha, label=label)
    _add_element(shader, "rampLegendSettings", useContinuousLegend=0)
    return tostring(root, encoding="unicode")


def _create_cluster_entries(cluster_count: int) -> tuple[str, list[tuple[int, str, str]]]:
    """Return the classification expression, and the value, label and color of each category."""
    if cluster_count <= _MAX_CLUSTER_CATEGORIES:
        expression = '"cluster"'
        labels = [f"cluster {i}" for i in range(cluster_count)]
    else:
        period = _CYCLIC_COLOR_COUNT
        expression = f'"cluster" % {period}'
        labels = [f"clusters {i}, {i + period}, {i + 2 * period} ..." for i in range(period)]
    return expression, [(i, label, colors.get_cluster_color(i)) for i, label in enumerate(labels)]


def _create_marker(
    value: int, label: str, color: str, size: float, **overrides: object
) -> _Category:
    options = {"name": "circle", "color": _format_color(color), "size": size, "outline_style": "no"}
    return _Category(value, label, "SimpleMarker", options | overrides)


def _create_fill(value: int, label: str, color: str) -> _Category:
    outline = {"outline_color": _format_color(color), "outline_width": 0.4}
    return _Category(value, label, "SimpleFill", {"color": _format_color(color + "38"), **outline})


def _create_categorized_style(expression: str, categories: Sequence[_Category]) -> str:
    root = _create_document()
    renderer = _add_element(
        root, "renderer-v2", type="categorizedSymbol", attr=expression, symbollevels=1
    )
    legend, symbols = SubElement(renderer, "categories"), SubElement(renderer, "symbols")
    for index, category in enumerate(categories):
        _add_element(legend, "category", symbol=index, value=category.value, label=category.label)
        symbol_type = category.symbol_class.removeprefix("Simple").lower()
        symbol = _add_element(symbols, "symbol", name=index, type=symbol_type)
        attributes = {"class": category.symbol_class, "pass": category.level}
        options = _add_element(_add_element(symbol, "layer", **attributes), "Option", type="Map")
        for name, value in category.options.items():
            _add_element(options, "Option", type="QString", name=name, value=value)
    return tostring(root, encoding="unicode")


def _create_document() -> Element:
    return Element("qgis", version="3.22.0", styleCategories="Symbology")


def _add_element(parent: Element, tag: str, /, **attributes: object) -> Element:
    return SubElement(parent, tag, {name: str(value) for name, value in attributes.items()})


def _format_color(color: str) -> str:
    return ",".join(map(str, colors.parse_rgba(color)))
