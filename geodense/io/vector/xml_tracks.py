"""The parts of KML and GPX that GDAL omits: the fixes of a KML track, and GPX extensions."""

import re
from collections.abc import Iterator
from itertools import count
from xml.etree.ElementTree import Element, SubElement, fromstring, tostring

import pyarrow as pa

from geodense.errors import InputError
from geodense.io.tabular.table_building import pivot_rows
from geodense.io.tabular.type_inference import infer_column_type

#: The column that numbers the tracks of a KML file.
TRACK_COLUMN = "track_fid"
_GPX_TAGS = {"track_points": "trkpt", "route_points": "rtept", "waypoints": "wpt"}
_TRACK_TAG = re.compile(rb"<(\w+:)?Track[\s>]")
_COMMENT_OR_CDATA = re.compile(rb"(?s)<!--.*?(?:-->|\Z)|<!\[CDATA\[.*?(?:\]\]>|\Z)")
_NUMBER = r"[-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?"
#: Longitude, latitude and an optional altitude, which some receivers write as NaN.
_KML_POSITION = re.compile(rf"{_NUMBER},{_NUMBER}(,[^,]*)?", re.ASCII)
_INVALID_GPX_POSITION = re.compile(
    rf"""<(?:trk|rte|w)pt\b[^<>]*?\b(?P<attribute>l(?:at|on)\s*+=\s*+["']"""
    rf"""(?!\s*+{_NUMBER}\s*+["'])[^"'<]*+["']?)""".encode()
)


def expand_kml_tracks(data: bytes) -> bytes | None:
    """Return the KML `data` with a placemark for each fix of a track, or None if it has none."""
    if not _TRACK_TAG.search(data):
        return None
    root = _parse_xml(data)
    for element in root.iter():
        element.tag = _get_local_name(element)
    _expand_children(root, count())
    root.set("xmlns", "http://www.opengis.net/kml/2.2")
    return bytes(tostring(root, "utf-8"))


def read_gpx_extensions(data: bytes, layer: str) -> dict[str, pa.ChunkedArray]:
    """Return a column for each value in the extensions of the points of `layer`, such as `hr`."""
    if layer not in _GPX_TAGS or b"extensions>" not in data:
        return {}
    rows = [
        {
            _get_local_name(element): element.text
            for element in point.iterfind("{*}extensions//*")
            if not len(element)
        }
        for point in _parse_xml(data).iterfind(f".//{{*}}{_GPX_TAGS[layer]}")
    ]
    return {
        name: infer_column_type(pa.chunked_array([values], pa.string()))
        for name, values in pivot_rows(rows).items()
    }


def validate_gpx_positions(data: bytes) -> None:
    """Raise `InputError` for a coordinate that GDAL would truncate, such as "59,91"."""
    if match := _INVALID_GPX_POSITION.search(_COMMENT_OR_CDATA.sub(b"", data)):
        raise _create_position_error(match["attribute"].decode(errors="replace"))


def _create_position_error(text: str) -> InputError:
    return InputError(
        t"The position {text[:60]!r} is not valid. Write each coordinate as a number with a "
        t"decimal point, such as 59.91."
    )


def _parse_xml(data: bytes) -> Element:
    try:
        return fromstring(data)
    except LookupError as error:  # the declared encoding is unknown
        raise ValueError(error) from error


def _expand_children(container: Element, track_indices: Iterator[int]) -> None:
    """Replace each placemark of a track under `container` by those of its fixes."""
    children = []
    for child in container:
        if child.tag == "Placemark" and child.find(".//Track") is not None:
            children += _create_placemarks(child, next(track_indices))
        else:
            children.append(child)
    container[:] = children
    for child in children:
        if child.tag != "Placemark":
            _expand_children(child, track_indices)


def _create_placemarks(placemark: Element, track_index: int) -> list[Element]:
    """Return a point placemark for each fix, with the attributes of `placemark` and of the fix."""
    labels = [child for child in placemark if child.tag in ("name", "description")]
    shared_data = placemark.findall("ExtendedData/*")
    placemarks = []
    for track in placemark.iter("Track"):
        times, coordinates = track.findall("when"), track.findall("coord")
        if times and len(times) != len(coordinates):
            raise ValueError(f"a track has {len(times)} times for {len(coordinates)} positions")
        arrays = {array.get("name", ""): list(array) for array in track.iter("SimpleArrayData")}
        for index, coordinate in enumerate(coordinates):
            fix = Element("Placemark")
            fix.extend(labels)
            if times:
                SubElement(fix, "TimeStamp").append(times[index])
            extended_data = SubElement(fix, "ExtendedData")
            extended_data.extend(shared_data)
            values = {
                name: array[index].text for name, array in arrays.items() if index < len(array)
            }
            for name, value in {TRACK_COLUMN: str(track_index), **values}.items():
                SubElement(SubElement(extended_data, "Data", name=name), "value").text = value
            if position := (coordinate.text or "").replace(",", " ").split():
                if not _KML_POSITION.fullmatch(",".join(position)):
                    raise _create_position_error(" ".join((coordinate.text or "").split()))
                SubElement(SubElement(fix, "Point"), "coordinates").text = ",".join(position)
            placemarks.append(fix)
    return placemarks


def _get_local_name(element: Element) -> str:
    return element.tag.rpartition("}")[2]
