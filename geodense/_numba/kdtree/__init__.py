"""The k-d tree and its algorithms: neighbor search, kernel sums, HDBSCAN, DBCV and pair counts."""
