"""Dask jobs from and to an S3 server, on workers that have no disk in common."""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import psutil
import pytest

import geodense as gd
from geodense._numba.parallel import progress_callback
from geodense.distributed import connect, dbscan, detect_stays, kde
from geodense.distributed.storage import ShuffleStore, create_records
from geodense.io.filesystem import to_location
from geodense.io.manifest import MANIFEST_NAME
from geodense.io.remote_path import RemotePath
from tests.distributed.datasets import create_frame, generate_blobs, offset_lon_lat, write_dataset
from tests.mobility.simulated_tracks import simulate_tracks
from tests.s3_server import BUCKET

FRAME = create_frame(offset_lon_lat(5, 50, generate_blobs(3000)))
#: Runs a command with a private, empty filesystem mounted on $TMPDIR.
ISOLATE = [
    "unshare",
    "-rm",
    "sh",
    "-c",
    'mount -t tmpfs tmpfs "$TMPDIR" && cd "$TMPDIR" && exec "$@"',
    "sh",
]


@pytest.fixture(scope="module")
def worker_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("workers")


@pytest.fixture(scope="module")
def can_isolate(worker_directory):
    environment = os.environ | {"TMPDIR": str(worker_directory)}
    return shutil.which("unshare") and not subprocess.call([*ISOLATE, "true"], env=environment)


@pytest.fixture(scope="module")
def client(s3_server, worker_directory, can_isolate):
    with connect("local", n_workers=0) as client, ExitStack() as stack:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", client.scheduler.address]
        command += ["--host=127.0.0.1", "--dashboard-address=127.0.0.1:0", "--no-dashboard"]
        command += ["--nthreads=1", "--memory-limit=0"]
        for _ in range(2):
            process = subprocess.Popen(
                [*ISOLATE, *command] if can_isolate else command,
                env=os.environ | {"TMPDIR": str(worker_directory)},
                stderr=subprocess.DEVNULL,
            )
            stack.enter_context(process)
            stack.callback(process.terminate)
        client.wait_for_workers(2, timeout=60)
        yield client


@pytest.fixture
def run_dbscan(client, s3, prefix, tmp_path):
    s3.put(f"{write_dataset(FRAME, tmp_path / 'in')}/", f"{prefix}/in/day=1/", recursive=True)

    def run_with_defaults(eps="2 km", output=f"{prefix}/out/", **options):
        options = {"client": client, "tile_points": 1000, **options}
        return dbscan(f"{prefix}/in/", eps, 6, output=output, **options)

    return run_with_defaults


def assert_labels_match(url, eps="2 km"):
    np.testing.assert_array_equal(gd.read(url)["cluster"], gd.dbscan(FRAME, eps, 6).labels)


def list_names(s3, url):
    return sorted(name.removeprefix(f"{url[5:]}/") for name in s3.find(url))


@pytest.mark.parametrize("row_count", [0, 1000])
def test_store_loads_array_and_empty_slice(prefix, row_count):
    store = ShuffleStore(to_location(prefix))
    records = create_records(xy=np.ones((row_count, 2)), row=np.arange(row_count))
    store.save_array("points", records)
    np.testing.assert_array_equal(store.load_array("points"), records, strict=True)
    [empty_slice] = store.load_slices([("points", 0, 0)])
    np.testing.assert_array_equal(empty_slice, records[:0], strict=True)


def test_jobs_need_no_shared_disk(run_dbscan, client, can_isolate, s3, prefix):
    if not can_isolate:
        pytest.skip("unshare cannot create a mount namespace here")
    devices = client.run(lambda: Path(tempfile.gettempdir()).stat().st_dev)
    assert len({*devices.values(), Path(tempfile.gettempdir()).stat().st_dev}) == 3
    result = run_dbscan(clusters=f"{prefix}/clusters.gpkg")
    assert str(result.path) == f"{prefix}/out"
    assert_labels_match(f"{prefix}/out")
    assert len(gd.read(f"{prefix}/clusters.gpkg")) == result.n_clusters
    assert list_names(s3, f"{prefix}/out") == [MANIFEST_NAME, *list_names(s3, f"{prefix}/in")]
    raster = kde(f"{prefix}/in", "5 km", client=client)
    assert raster.total() == pytest.approx(gd.kde(FRAME, "5 km").total())


def test_track_jobs_need_no_shared_disk(client, s3, prefix, tmp_path):
    fixes = simulate_tracks(60, track_count=2).fixes
    s3.put(f"{write_dataset(fixes, tmp_path / 'in')}/", f"{prefix}/in/", recursive=True)
    columns = {"time": "time", "track": "track", "max_gap": "9 h"}
    options = {"client": client, "tile_points": 500, **columns}
    result = detect_stays(f"{prefix}/in/", output=f"{prefix}/out/", **options)
    expected = gd.detect_stays(fixes, **columns)
    assert result.summary() == expected.summary()
    assert list(gd.read(f"{prefix}/out/trips")["end"]) == list(expected.get_trips()["end"])
    raster = kde(f"{prefix}/in/", "1 km", shuffle_directory=f"{prefix}/shuffle", **options)
    assert raster.total() == pytest.approx(gd.kde(fixes, "1 km", **columns).total())
    assert {name.split("/")[0] for name in list_names(s3, prefix)} == {"in", "out"}


def test_previous_result_is_replaced_but_foreign_file_is_not(run_dbscan, s3, prefix):
    run_dbscan("3 km")
    s3.cp_file(f"{prefix}/in/day=1/part-03.parquet", f"{prefix}/in/day=1/part-04.parquet")
    s3.rm_file(f"{prefix}/in/day=1/part-03.parquet")
    run_dbscan()
    assert_labels_match(f"{prefix}/out")
    s3.pipe_file(f"{prefix}/out/day=1/part-00.parquet", b"edited")
    names = list_names(s3, f"{prefix}/out")
    with pytest.raises(gd.InputError, match=r"part-00\.parquet is not from a previous result"):
        run_dbscan()
    assert list_names(s3, f"{prefix}/out") == names
    with pytest.raises(gd.InputError, match="overlaps the input"):
        run_dbscan(output=prefix)


def test_denied_write_leaves_previous_result(run_dbscan, s3, prefix):
    with pytest.raises(gd.FileError, match=r"cannot be written.*Access Denied"):
        run_dbscan(output=f"s3://{BUCKET}/denied")
    run_dbscan()
    names = list_names(s3, f"{prefix}/out")
    with pytest.raises(gd.FileError, match="Access Denied"):
        run_dbscan("3 km", clusters=f"s3://{BUCKET}/denied/clusters.csv")
    assert_labels_match(f"{prefix}/out")
    assert list_names(s3, f"{prefix}/out") == names


def test_interrupted_copy_leaves_one_complete_result(run_dbscan, s3, prefix, monkeypatch):
    run_dbscan("3 km")
    names, copy_to = list_names(s3, f"{prefix}/out"), RemotePath.copy_to

    def fail_for_last_file(source, destination):
        if source.name == "part-03.parquet":
            raise gd.FileError("The connection was lost.")
        copy_to(source, destination)

    with monkeypatch.context() as patch, pytest.warns(gd.GeodenseWarning, match="is complete in"):
        patch.setattr(RemotePath, "copy_to", fail_for_last_file)
        run_dbscan()
    assert_labels_match(f"{prefix}/out")
    run_dbscan("3 km")
    assert_labels_match(f"{prefix}/out", "3 km")
    assert list_names(s3, f"{prefix}/out") == names


def test_paths_inside_an_interrupted_output_show_the_new_result(
    run_dbscan, client, s3, prefix, monkeypatch
):
    run_dbscan("3 km")
    s3.cp_file(f"{prefix}/in/day=1/part-03.parquet", f"{prefix}/in/day=1/part-04.parquet")
    s3.rm_file(f"{prefix}/in/day=1/part-03.parquet")

    def fail_copy(source, destination):
        raise gd.FileError("The connection was lost.")

    with monkeypatch.context() as patch, pytest.warns(gd.GeodenseWarning, match="is complete in"):
        patch.setattr(RemotePath, "copy_to", fail_copy)
        run_dbscan()
    for name in ("out/day=1", "out/day=1/*.parquet", "out/*", "o*/day=1", "o*/**/part-0?.parquet"):
        assert_labels_match(f"{prefix}/{name}")
    assert_labels_match([f"{prefix}/out/day=1/part-0{index}.parquet" for index in (0, 1, 2, 4)])
    with pytest.raises(gd.FileError, match="does not exist"):
        gd.read(f"{prefix}/out/day=1/part-03.parquet")
    with pytest.raises(gd.InputError, match="did not finish copying"):
        gd.read(prefix)
    raster = kde(f"{prefix}/out/day=1/part-04.parquet", "1 km", client=client)
    assert raster.total() == pytest.approx(len(gd.read(f"{prefix}/in/*/part-04.parquet")), 1e-3)


def test_file_is_read_without_access_to_its_parent_directories(s3, prefix, monkeypatch):
    gd.write(FRAME, f"{prefix}/points.parquet")
    get_info, denied_paths = s3.info, []

    def deny_manifests(path, **options):
        if path.endswith(MANIFEST_NAME):
            denied_paths.append(path)
            raise PermissionError("Forbidden")
        return get_info(path, **options)

    monkeypatch.setattr(s3, "info", deny_manifests)  # fsspec reuses this instance
    assert len(gd.read(f"{prefix}/points.parquet")) == len(FRAME)
    assert denied_paths


def test_killed_worker_does_not_change_result(run_dbscan, client, prefix):
    steps, killed_pids = [], []

    def kill_worker(completed_count, task_count):
        if steps[-1] == "Finding core points" and not killed_pids:
            killed_pids.append(min(client.run(os.getpid).values()))
            psutil.Process(killed_pids[0]).kill()

    with progress_callback.set(kill_worker):
        run_dbscan(on_step=steps.append)
    assert killed_pids
    assert_labels_match(f"{prefix}/out")


def test_stopped_server_leaves_previous_result(run_dbscan, s3_server, prefix):
    run_dbscan()
    with pytest.raises(gd.FileError, match="the connection"):
        run_dbscan("3 km", on_step=lambda step: step == "Writing" and s3_server.stop())
    s3_server.start()
    assert_labels_match(f"{prefix}/out")
    run_dbscan("3 km")  # the staging directory of the failed run is not a foreign file
    assert_labels_match(f"{prefix}/out", "3 km")
