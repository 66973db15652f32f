"""Storm strikes from great-circle arcs. Entry points are in `*strikes` and `closest_approach`."""
