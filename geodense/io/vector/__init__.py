"""Vector formats: GeoParquet, and those that GDAL reads and writes."""
