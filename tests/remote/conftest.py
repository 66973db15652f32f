import uuid

import pytest

from tests.s3_server import BUCKET, WRITABLE_PREFIX, S3Server, find_weed


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    if not find_weed():
        pytest.skip("no S3 server: put SeaweedFS's weed on PATH, or set GEODENSE_WEED")
    server = S3Server(tmp_path_factory.mktemp("s3"))
    with pytest.MonkeyPatch.context() as patch:
        for name, value in server.environment.items():
            patch.setenv(name, value)
        for name in ("AWS_PROFILE", "AWS_SESSION_TOKEN", "AWS_ENDPOINT_URL_S3"):
            patch.delenv(name, raising=False)
        with server:
            yield server


@pytest.fixture
def s3(s3_server):
    import s3fs

    return s3fs.S3FileSystem(use_listings_cache=False)


@pytest.fixture
def prefix(s3_server):
    """An empty, writable directory on the server."""
    return f"s3://{BUCKET}/{WRITABLE_PREFIX}/{uuid.uuid4().hex}"
