import pytest

from geodense.hurricane import read_tracks


@pytest.fixture(scope="session")
def hurdat_path(data):
    return data / "hurdat2-atlantic-2021-2022.txt.gz"


@pytest.fixture(scope="session")
def global_tracks(data):
    return read_tracks(data / "ibtracs-1980-2024.csv.gz")


@pytest.fixture(scope="session")
def atlantic_tracks(reference):
    return read_tracks(reference / "hurdat2-1851-2024-040425.txt.gz")


@pytest.fixture(scope="session")
def pacific_tracks(reference):
    return read_tracks(reference / "hurdat2-nepac-1949-2024-031725.txt.gz")
