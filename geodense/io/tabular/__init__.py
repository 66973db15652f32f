"""Tables without a geometry type: CSV, workbooks and plain Parquet."""
