import re
from pathlib import Path

import nbclient
import nbformat
import pytest

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
MAX_BYTES = 700_000

parametrize_notebooks = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def list_outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def count_figures(notebook):
    return sum("image/png" in output.get("data", {}) for output in list_outputs(notebook))


@parametrize_notebooks
def test_notebook_runs_draws_figures_and_leaves_no_file(path, data, tmp_path):
    (tmp_path / "data").symlink_to(data)
    (directory := tmp_path / "notebooks").mkdir()
    notebook = nbformat.read(path, as_version=4)
    saved_figure_count = count_figures(notebook)
    nbclient.execute(notebook, cwd=directory)
    assert count_figures(notebook) == saved_figure_count
    assert not list(directory.iterdir())


@parametrize_notebooks
def test_saved_notebook_is_small_and_has_clean_outputs(path):
    notebook = nbformat.read(path, as_version=4)
    assert path.stat().st_size < MAX_BYTES and count_figures(notebook)
    for output in list_outputs(notebook):
        assert output.output_type != "error" and output.get("name") != "stderr"
        text = output.get("text") or output.data.get("text/plain", "")
        assert not re.search(r"(^|[\s'\"(])(/\w+/|[A-Z]:\\)", text), "an absolute path"
