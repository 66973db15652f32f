import os
import signal
from pathlib import Path

import pytest

os.environ["MPLBACKEND"] = "Agg"


@pytest.fixture(scope="session")
def data():
    return Path(__file__).parents[1] / "data"


@pytest.fixture(scope="session")
def ships(data):
    return data / "ais-nyharbor-2020-12-week1.parquet"


@pytest.fixture(scope="session")
def reference():
    directory = os.environ.get("GEODENSE_REFERENCE_DATA")
    if not directory:
        pytest.skip("set GEODENSE_REFERENCE_DATA to the directory of reference data")
    return Path(directory)


@pytest.fixture
def default_sigint_handler():
    # A shell starts background jobs with SIGINT ignored.
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous_handler)
