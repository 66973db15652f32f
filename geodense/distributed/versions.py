"""Verify that the scheduler and the workers run the same geodense as the client."""

import hashlib
from functools import cache
from pathlib import Path

from distributed import Client

import geodense
from geodense.errors import GeodenseError


@cache
def compute_source_digest() -> str:
    """Identify the installed code. Two commits can have the same version number."""
    digest, root = hashlib.sha256(), Path(geodense.__file__).parent
    for path in sorted(root.rglob("*.py"), key=Path.as_posix):
        digest.update(path.read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()


def validate_cluster_versions(client: Client) -> None:
    """Raise `GeodenseError` unless every process of the cluster can run this client's tasks."""
    results: dict[str, object] = {}
    try:
        results["the scheduler"] = client.run_on_scheduler(compute_source_digest)
    except Exception as error:  # any failure of the import
        results["the scheduler"] = error
    for address, result in sorted(client.run(compute_source_digest, on_error="return").items()):
        # Dask replaces a worker that has disconnected.
        if not isinstance(result, OSError):
            results[f"the worker {address}"] = result
    if names := [name for name, result in results.items() if result != compute_source_digest()]:
        others = f" (and {len(names) - 1} more)" if len(names) > 1 else ""
        raise GeodenseError(
            t"On Dask, {names[0]}{others} {_describe_mismatch(results[names[0]])}. Install the "
            t"client's version of geodense on the scheduler and on every worker, and restart them."
        )


def _describe_mismatch(result: object) -> str:
    # Dask returns only the text of a worker's exception.
    if "No module named 'geodense'" in str(result):
        return "does not have geodense"
    if isinstance(result, str) or "'geodense." in str(result):
        return "has another version of geodense"
    return f"cannot import geodense ({result})"
