"""Threading, forking, interruption, peak memory and the compilation cache."""

import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import geodense as gd
from geodense._numba import jit, parallel

XY = np.random.default_rng(0).uniform(-1, 1, (200_000, 2))
PROBE_SCRIPT = """
from geodense._numba.jit import on_first_compile
from geodense._numba.probe import compute_cosine
with on_first_compile(lambda: print("compiled", end=" ")):
    print(compute_cosine(0.0))
"""
PROBE_MODULE = """
from geodense._numba.jit import jit_kernel
from geodense._numba.sphere import compute_sin_cos

@jit_kernel
def compute_cosine(degrees):
    return compute_sin_cos(degrees)[1]
"""


def compute_labels(_=None):
    return gd.dbscan(XY, "600 m", crs=4326).labels


def test_dbscan_supports_concurrent_calls():
    with ThreadPoolExecutor(4) as pool:
        for labels in pool.map(compute_labels, range(8)):
            np.testing.assert_array_equal(labels, compute_labels())


def test_steps_nested_in_pool_threads_are_serial():
    barrier = threading.Barrier(2, timeout=60)

    def get_nested_thread_count(_):
        barrier.wait()
        return parallel.get_thread_count()

    with gd.threads(2):
        assert sorted(parallel.parallel_map(get_nested_thread_count, range(2))) == [1, 2]


@pytest.mark.parametrize("count", [0, 257, 1.5, "2"])
def test_threads_rejects_invalid_count(count):
    with pytest.raises(gd.InputError) as error, gd.threads(count):
        pass
    assert str(error.value) == f"threads={count!r} must be an integer from 1 to 256."
    assert error.value.parameter == "threads"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_kernels_run_in_forked_child():
    expected = compute_labels()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        distances = pool.apply_async(gd.k_distances, (XY,)).get(300).distances
        clustering = pool.apply_async(gd.dbscan, (XY, "600 m"), {"crs": 4326}).get(300)
    np.testing.assert_array_equal(clustering.labels, expected)
    np.testing.assert_array_equal(distances, gd.k_distances(XY).distances)


@pytest.mark.usefixtures("default_sigint_handler")
def test_dbscan_propagates_keyboard_interrupt_between_chunks():
    expected, progress_reports = compute_labels(), []

    def raise_interrupt(completed_count, total_count):
        progress_reports.append(completed_count)
        if completed_count < total_count:
            signal.raise_signal(signal.SIGINT)

    token = parallel.progress_callback.set(raise_interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            compute_labels()
    finally:
        parallel.progress_callback.reset(token)
    assert progress_reports
    np.testing.assert_array_equal(compute_labels(), expected)


@pytest.mark.parametrize("eps", ["1 cm", "600 m", "5 km", "900 km"])
def test_dbscan_peak_memory_is_within_80_bytes_per_point(eps):
    xy = np.random.default_rng(1).uniform(-1, 1, (1_000_000, 2))
    compute_labels()
    tracemalloc.start()
    with gd.threads(2):
        gd.dbscan(xy, eps, 1 if eps == "1 cm" else 5, crs=4326)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak <= 80 * len(xy)


@pytest.fixture
def package_copy(tmp_path):
    """A copy of the package with an extra kernel, and a function that runs it in a subprocess."""
    package = tmp_path / "geodense"
    shutil.copytree(Path(gd.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    (package / "_numba/probe.py").write_text(PROBE_MODULE)
    base_env = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA")}

    def run_probe(**env):
        command = [sys.executable, "-B", "-c", PROBE_SCRIPT]
        return subprocess.check_output(command, cwd=tmp_path, env=base_env | env, text=True).strip()

    return package, run_probe


def test_jit_kernel_recompiles_after_callee_is_edited(package_copy):
    package, run_probe = package_copy
    assert [run_probe(), run_probe()] == ["compiled 1.0", "1.0"]
    callee = package / "_numba/sphere.py"
    callee.write_text(callee.read_text().replace("1 + cosine", "2 + cosine"))
    assert run_probe() == "compiled 2.0"


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_jit_kernel_recompiles_after_cache_file_is_damaged(package_copy, suffix):
    package, run_probe = package_copy
    run_probe()
    (path,) = package.rglob(f"probe*.{suffix}")
    for size in (path.stat().st_size // 2, 0):
        os.truncate(path, size)
        assert [run_probe(), run_probe()] == ["compiled 1.0", "1.0"]
    path.unlink()
    path.mkdir()  # neither readable nor writable as a file, even by root
    assert run_probe() == "compiled 1.0"


def test_jit_kernel_runs_without_writable_cache_directory(package_copy):
    package, run_probe = package_copy
    # A regular file at the cache directory's path prevents writes, even by root.
    cache_path = package / "_numba/__pycache__"
    cache_path.touch()
    assert run_probe(HOME=str(cache_path), XDG_CACHE_HOME=str(cache_path)).endswith("1.0")


@pytest.mark.parametrize(
    ("edited_module", "expected_invalidated"),
    [
        ("base/kernel.py", {"base", "importer", "indirect_importer"}),
        ("importer/kernel.py", {"importer", "indirect_importer"}),
        ("unrelated/kernel.py", {"unrelated"}),
        ("simd.py", {"base", "importer", "indirect_importer", "unrelated"}),
    ],
)
def test_compute_digest_changes_only_for_dependent_subpackages(
    tmp_path, monkeypatch, edited_module, expected_invalidated
):
    sources = {
        "base": "from geodense._numba.simd import load",
        "importer": "from geodense._numba.base.kernel import load",
        "indirect_importer": "from geodense._numba.importer.kernel import load",
        "unrelated": "from geodense._numba.simd import store",
    }
    for name, source in sources.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "kernel.py").write_text(source)
    (tmp_path / "simd.py").touch()
    monkeypatch.setattr(jit, "__file__", str(tmp_path / "jit.py"))
    # Bypass memoization, which would hide the edit and keep these digests for later tests.
    for name in ("_compute_digest", "_read_subpackage"):
        monkeypatch.setattr(jit, name, getattr(jit, name).__wrapped__)

    def compute_digests():
        return {name: jit._compute_digest(f"geodense._numba.{name}.kernel") for name in sources}

    before = compute_digests()
    with (tmp_path / edited_module).open("a") as file:
        file.write("\nEDITED = True\n")
    after = compute_digests()
    assert {name for name in sources if before[name] != after[name]} == expected_invalidated


@pytest.mark.parametrize(
    ("environment", "expected"), [({}, "3"), ({"NUMBA_NUM_THREADS": "5"}, "5")]
)
def test_default_thread_count_follows_cpu_quota_unless_overridden(environment, expected):
    script = (
        "import loky; loky.cpu_count = lambda: 3;"
        "from geodense._numba.parallel import get_thread_count; print(get_thread_count())"
    )
    inherited = {name: value for name, value in os.environ.items() if name != "NUMBA_NUM_THREADS"}
    output = subprocess.check_output(
        [sys.executable, "-c", script], env=inherited | environment, text=True
    )
    assert output.strip() == expected
