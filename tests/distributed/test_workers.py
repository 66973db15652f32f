"""Connections to a scheduler, worker failures and memory_limit limits."""

import os
import socket
import subprocess
import sys

import numpy as np
import psutil
import pytest

import geodense as gd
from geodense._numba.parallel import progress_callback
from geodense.distributed import connect, workers
from tests.distributed.datasets import (
    create_frame,
    generate_blobs,
    offset_lon_lat,
    read_dataset,
    write_dataset,
)


def test_local_cluster_runs_worker_processes_on_loopback(client):
    pids = set(client.run(os.getpid).values())
    assert len(pids - {os.getpid()}) == 2
    sockets = [s for pid in {os.getpid(), *pids} for s in psutil.Process(pid).net_connections()]
    assert {s.laddr.ip for s in sockets} == {"127.0.0.1"}


def test_dbscan_result_is_unaffected_by_killed_workers(client, tmp_path):
    frame = create_frame(offset_lon_lat(5, 50, generate_blobs(8000)))
    steps, pending_kill_steps = [], {"Finding core points", "Writing"}

    def kill_worker(completed, total):
        if steps[-1] in pending_kill_steps and completed < total:
            pending_kill_steps.remove(steps[-1])
            psutil.Process(min(client.run(os.getpid).values())).kill()

    directory = write_dataset(frame, tmp_path / "in", file_count=12)
    token = progress_callback.set(kill_worker)
    try:
        options = {"client": client, "tile_points": 500, "on_step": steps.append}
        gd.distributed.dbscan(directory, "1.5 km", 6, output=tmp_path / "out", **options)
    finally:
        progress_callback.reset(token)
        client.wait_for_workers(2)
    assert not pending_kill_steps
    expected_names = {"_geodense_manifest.json", *(p.name for p in directory.iterdir())}
    assert {p.name for p in (tmp_path / "out").iterdir()} == expected_names
    expected = gd.dbscan(frame, "1.5 km", 6).labels
    np.testing.assert_array_equal(read_dataset(tmp_path / "out")["cluster"], expected)


def test_dbscan_reports_worker_write_failure(client, tmp_path):
    resource = pytest.importorskip("resource")
    directory = write_dataset(
        create_frame(offset_lon_lat(5, 50, generate_blobs(4000))), tmp_path / "in"
    )
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def limit_file_size(step):
        if step == "Writing":
            client.run(resource.setrlimit, resource.RLIMIT_FSIZE, (20_000, limits[1]))

    try:
        with pytest.raises(gd.FileError, match="free disk space"):
            options = {"output": tmp_path / "out", "client": client, "on_step": limit_file_size}
            gd.distributed.dbscan(directory, "2 km", **options)
    finally:
        client.run(resource.setrlimit, resource.RLIMIT_FSIZE, limits)
    assert list(tmp_path.iterdir()) == [directory]


def test_resolve_tile_points_respects_memory_limit(client, monkeypatch):
    def resolve_tile_points(row_count, memory_limit):
        info = {"workers": {"worker-0": {"memory_limit": memory_limit, "nthreads": 1}}}
        monkeypatch.setattr(client, "scheduler_info", lambda: info)
        return workers.TaskRunner(client).resolve_tile_points(row_count)

    assert resolve_tile_points(10**8, 1e9) == 10**6
    assert resolve_tile_points(10**10, 1e9) < 2 * 10**6
    assert resolve_tile_points(10**10, 4e9) == resolve_tile_points(10**10, 0) == 10**7
    with pytest.raises(gd.InputError, match="below 450 MB"):
        resolve_tile_points(10**8, 3e8)


def test_connect_reports_unreachable_scheduler(monkeypatch):
    monkeypatch.setattr(workers, "CONNECT_TIMEOUT_SECONDS", 0.3)
    with socket.socket() as reserved_socket:
        reserved_socket.bind(("127.0.0.1", 0))  # reserves the port, without listening on it
        address = f"tcp://127.0.0.1:{reserved_socket.getsockname()[1]}"
        raises_error = pytest.raises(
            gd.GeodenseError, match=f"connect to a Dask scheduler at {address}"
        )
        with raises_error, connect(address):
            pass


@pytest.mark.parametrize("scheduler", ["", "lokal", "tcp://127.0.0.1"])
def test_connect_rejects_invalid_address_before_connecting(scheduler, monkeypatch):
    monkeypatch.delattr(workers, "Client")
    with pytest.raises(gd.InputError, match="use 'local', or an address"), connect(scheduler):
        pass


def test_scheduler_option_reports_missing_extra(tmp_path):
    script = "import sys; sys.modules['distributed'] = None; from geodense.cli import main; main()"
    arguments = [
        "cluster",
        tmp_path,
        "--eps",
        "1km",
        "-o",
        tmp_path / "out",
        "--scheduler",
        "local",
    ]
    process = subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True
    )
    assert process.returncode == 1
    assert process.stderr.startswith("Error: ") and "dask[distributed]" in process.stderr
