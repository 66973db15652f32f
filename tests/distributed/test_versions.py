"""A scheduler or a worker with the wrong geodense gives one error, before any task runs."""

import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

import geodense as gd
from geodense.distributed import connect, dbscan
from tests.s3_server import find_free_ports

#: Source code that runs before Dask in the other process.
HIDE_PACKAGE = """
class Finder:
    def find_spec(name, *arguments):
        if name == "geodense":
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
sys.meta_path.insert(0, Finder)
"""


@contextmanager
def start_dask(program, setup_code, *arguments):
    script = f"import sys\n{setup_code}\nfrom distributed.cli.dask_{program} import main\nmain()"
    options = ["--host=127.0.0.1", "--dashboard-address=127.0.0.1:0", "--no-dashboard"]
    command = [sys.executable, "-c", script, *arguments, *options]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.kill()


@pytest.mark.parametrize("fault", ["does not have", "has another version of"])
def test_worker_with_wrong_package_is_reported(fault, ships, tmp_path):
    setup_code = HIDE_PACKAGE
    if fault != "does not have":
        source, ignore = Path(gd.__file__).parent, shutil.ignore_patterns("__pycache__")
        copy = shutil.copytree(source, tmp_path / "geodense", ignore=ignore)
        (copy / "units.py").write_text((source / "units.py").read_text() + "\n# changed\n")
        setup_code = f"sys.path.insert(0, {str(tmp_path)!r})"
    [port] = find_free_ports(1)
    with (
        start_dask("scheduler", "", f"--port={port}"),
        connect(f"tcp://127.0.0.1:{port}") as client,
        start_dask("worker", setup_code, client.scheduler.address, "--no-nanny"),
    ):
        client.wait_for_workers(1, timeout=60)
        with pytest.raises(gd.GeodenseError, match=rf"the worker tcp://\S+ {fault} geodense\."):
            dbscan(ships, "100 m", output=tmp_path / "out", client=client)
        assert len(client.nthreads()) == 1


def test_scheduler_without_package_is_reported(ships, tmp_path):
    [port] = find_free_ports(1)
    with (
        start_dask("scheduler", HIDE_PACKAGE, f"--port={port}"),
        connect(f"tcp://127.0.0.1:{port}") as client,
        pytest.raises(gd.GeodenseError, match="the scheduler does not have geodense"),
    ):
        dbscan(ships, "100 m", output=tmp_path / "out", client=client)


def test_connect_passes_options_to_local_cluster(tmp_path):
    with connect("local", n_workers=1, local_directory=tmp_path) as client:
        [directory] = client.run(lambda dask_worker: dask_worker.local_directory).values()
        assert Path(directory).is_relative_to(tmp_path)
