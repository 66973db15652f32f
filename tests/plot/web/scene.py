"""Decoding of the scene that a web map embeds."""

import base64
import re
import zlib


def decode_scene(web_map):
    """Return the JSON text of the scene in the page."""
    blob = re.search(r'showScene\([^(]*?\["([^"]+)"', web_map.get_root().render())[1]
    return zlib.decompress(base64.b64decode(blob)).decode()
