import pytest

import geodense as gd


def test_projection_that_proj_lacks_is_measured_only_on_request():
    with pytest.raises(gd.InputError, match=r"PROJ cannot convert.*metric='projected'"):
        gd.dbscan([[5e5, 7e6]], "1 m", crs=2218)
    result = gd.dbscan([[5e5, 7e6]], "1 m", 1, crs=2218, metric="projected")
    assert result.clusters()["centre_x"].tolist() == [5e5]
    assert result.explore().crs == "Simple"
