"""The `Raster` result, its grid, and the analyses of its pixels."""
