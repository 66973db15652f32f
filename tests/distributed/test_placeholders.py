"""Rows at 0°, 0° are judged on the whole dataset, as in memory."""

import pandas as pd
import pytest

import geodense as gd
from geodense.distributed import dbscan

pytestmark = pytest.mark.filterwarnings("ignore::geodense.GeodenseWarning")


@pytest.mark.parametrize(
    ("second_lon", "keep_zeros", "missing_count"), [(0, False, 3), (0, True, 0), (1, False, 0)]
)
def test_zeros_match_memory(client, tmp_path, second_lon, keep_zeros, missing_count):
    directory = tmp_path / "in"
    directory.mkdir()
    pd.DataFrame({"lon": [0.0, 0, 50], "lat": 0.0}).to_parquet(directory / "a.parquet")
    pd.DataFrame({"lon": [second_lon, 50.0], "lat": 0.0}).to_parquet(directory / "b.parquet")
    output = tmp_path / "out"
    result = dbscan(directory, "1 km", 2, output=output, client=client, keep_zeros=keep_zeros)
    expected = gd.dbscan(gd.read(directory, keep_zeros=keep_zeros), "1 km", 2)
    assert result.n_missing == expected.n_missing == missing_count
    assert gd.read(output)["cluster"].tolist() == expected.labels.tolist()
