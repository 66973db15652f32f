"""URL parsing, and the redaction of credentials. These tests need no S3 server."""

import threading
import traceback
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest
from click.testing import CliRunner

import geodense as gd
from geodense.cli import main
from geodense.io import to_location

SECRET = "hunter2"


@pytest.fixture
def http_host(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(SimpleHTTPRequestHandler, "log_message", lambda *arguments: None)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize(
    "url, expected",
    [
        ("s3://bucket/a/", "s3://bucket/a"),
        ("s3://bucket/part-?.csv", "s3://bucket/part-?.csv"),
        ("s3://bucket/part-?/day=1", "s3://bucket/part-?/day=1"),
        ("s3://bucket/12:00/a@b.csv", "s3://bucket/12:00/a@b.csv"),
        ("https://host:8080/a@b.csv", "https://host:8080/a@b.csv"),
        ("https://user:p@ss@host/a.csv?sig=x/y", "https://host/a.csv"),
        ("https://user:p/ss@host/a.csv", "https://host/a.csv"),
        ("https://token@host/a.csv?token", "https://host/a.csv"),
        ("https://host?key=1", "https://host"),
    ],
)
def test_location_prints_without_credentials(url, expected):
    assert str(to_location(url)) == expected
    assert repr(to_location(url)) == f"RemotePath({expected!r})"


def test_local_paths_stay_local(tmp_path):
    assert to_location((tmp_path / "a b.csv").as_uri()) == tmp_path / "a b.csv"
    assert to_location("C://a.csv") == Path("C://a.csv")


def test_s3_url_with_keys_is_rejected():
    result = CliRunner().invoke(main, ["cluster", f"s3://key:a/{SECRET}@b/a.csv", "--eps", "1km"])
    assert "s3://b/a.csv contains credentials" in result.stderr and SECRET not in result.output


def test_unknown_protocol_is_rejected():
    with pytest.raises(gd.InputError, match="unknown protocol"):
        gd.read("s4://bucket/a.csv")


@pytest.mark.parametrize("name", ["missing.csv", "bad.csv", "bad.gpkg", "bad.tif", "bad.x"])
@pytest.mark.parametrize(
    "use_url",
    [
        gd.read,
        gd.Raster.from_file,
        gd.hurricane.read_tracks,
        lambda url: gd.write([[1, 2]], url),
        lambda url: gd.dbscan([[1, 2]], 1).to_file(url),
    ],
)
def test_errors_omit_credentials(http_host, tmp_path, name, use_url):
    if name.startswith("bad"):
        (tmp_path / name).write_text("a,b\nc,d\n")
    with pytest.raises(gd.GeodenseError) as error:
        use_url(f"http://user:{SECRET}@{http_host}/{name}?signature={SECRET}")
    text = "".join(traceback.format_exception(error.value))
    assert SECRET not in text
    assert "geodense-" not in str(error.value).partition("(")[0]  # the download directory


def test_command_output_omits_credentials(http_host, tmp_path):
    (tmp_path / "a.csv").write_text("lon,lat\n5,50\n5.001,50\n")
    url = f"http://user:{SECRET}@{http_host}/a.csv?signature={SECRET}"
    arguments = ["density", url, "--bandwidth", "1km", "-o", str(tmp_path / "a.tif"), "--json"]
    result = CliRunner().invoke(main, arguments)
    assert result.exit_code == 0 and SECRET not in result.output
    assert SECRET.encode() not in (tmp_path / "a.tif").read_bytes()
