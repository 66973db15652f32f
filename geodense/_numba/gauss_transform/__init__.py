"""The Gauss transform at arbitrary points (`sums`) and DENCLUE (`mean_shift`, `level_sets`)."""
