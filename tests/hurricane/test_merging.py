import numpy as np
import pandas as pd
import pytest
import shapely

from geodense.hurricane import genesis, lines, read_tracks, risk
from tests.hurricane.synthetic_tracks import create_storm

HURRICANE = create_storm("1", 2005, [(-60, 25), (-61, 25)])
TYPHOON = create_storm("1", 2005, [(140, 20), (139, 20)])


@pytest.mark.parametrize(
    ("hours", "source"), [(0, "b"), (12, "b"), (-12, "b"), (72, "b"), (999, "b"), (999, "table")]
)
@pytest.mark.parametrize("combine", [pd.concat, list])
def test_merge_keeps_distinct_storms_with_same_id_separate(combine, hours, source):
    typhoon = TYPHOON.assign(time=TYPHOON["time"] + pd.Timedelta(hours=hours))
    layers = [read_tracks(HURRICANE), read_tracks(typhoon).assign(source=source)]
    assert lines(combine(layers)).geometry.map(shapely.length).tolist() == pytest.approx(
        [1, 1], abs=0.01
    )


@pytest.mark.filterwarnings("ignore:.*gap in the record")
@pytest.mark.parametrize("one_table", [True, False])
def test_coverage_ignores_cross_basin_storms(one_table):
    def create_storms(name, seasons, path):
        return [
            create_storm(f"{name}{year}{k}", year, path, month=6 + k)
            for year in seasons
            for k in range(4)
        ]

    cross_basin_storms = [
        create_storm(f"x{year}", year, [(-90, 20), (-106, 20)]) for year in range(1981, 2000, 3)
    ]
    atlantic = pd.concat(create_storms("a", range(1980, 2020), [(-60, 25)]) + cross_basin_storms)
    pacific = pd.concat(create_storms("p", range(2000, 2020), [(-120, 15)]))
    tracks = (
        pd.concat([atlantic, pacific]) if one_table else [*map(read_tracks, (atlantic, pacific))]
    )
    with pytest.warns(match="20 seasons is too short"):
        result = risk(tracks, np.array([(-60, 25), (-120, 15)]))
    assert result["seasons"].tolist() == [40, 20]


def test_resolve_fixes_does_not_split_storm_at_filtered_gap():
    tracks = read_tracks(create_storm("1", 2005, [(-60, 25)] * 60, wind=[70, *[50] * 58, 70]))
    first_fixes = genesis(tracks[tracks["wind"] >= 64].assign(custom=7))
    assert first_fixes[["storm", "custom"]].to_numpy().tolist() == [["1", 7]]
