import pytest

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="package")
def client():
    from geodense.distributed import connect

    with connect("local", n_workers=2) as client:
        yield client
