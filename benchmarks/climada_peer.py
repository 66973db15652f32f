"""Calls CLIMADA, which needs an older Python, through the interpreter in `CLIMADA_PYTHON`."""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np


def run_climada(fixes, **arrays):
    """Return the result of `climada_worker.py`, or None with a message if CLIMADA is absent."""
    if not (interpreter := os.environ.get("CLIMADA_PYTHON")):
        print("Skipping CLIMADA: set CLIMADA_PYTHON to the interpreter of its environment.")
        return None
    columns = {
        "storm": fixes["storm"].factorize()[0],
        "time": fixes["time"].to_numpy("datetime64[ns]"),
        "lon": fixes.geometry.x.to_numpy(),
        "lat": fixes.geometry.y.to_numpy(),
        "wind": fixes["wind"].to_numpy(float),
        "pressure": fixes["pressure"].to_numpy(float),
    }
    with tempfile.TemporaryDirectory() as directory:
        request, response = Path(directory, "request.npz"), Path(directory, "response.npz")
        np.savez(request, columns=list(columns), **columns, **arrays)
        worker = Path(__file__).with_name("climada_worker.py")
        subprocess.run([interpreter, worker, request, response], check=True, cwd=directory)
        with np.load(response) as arrays:
            return arrays["result"]
