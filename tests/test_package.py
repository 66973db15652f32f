"""The public interface: its imports, type annotations and docstrings."""

import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import geodense as gd
from geodense.plot import save
from geodense.plot.risk import plot_risk
from geodense.plot.web import explore_risk

PUBLIC_OBJECTS = [
    *(getattr(gd, name) for name in gd.__all__ if name != "hurricane"),
    *(getattr(gd.hurricane, name) for name in gd.hurricane.__all__),
    gd.distributed.connect,
    gd.distributed.dbscan,
    gd.distributed.kde,
    gd.estimator.DBSCAN,
    save,
    plot_risk,
    explore_risk,
]
USER_SCRIPT = """\
import geodense as gd

gd.dbscan([[0.0, 0.0]], "100 m", border="nearest", crs=4326).clusters(hull="concave")
gd.dbscna(1)
gd.dbscan([[0.0, 0.0]], "100 m", border="closest")
gd.kde([[0.0, 0.0]], "100 m", scale="density")
gd.kde([[0.0, 0.0]], "100 m").contuors()
gd.hurricane.risc("tracks.csv", "cities.gpkg")
"""


def run_python(*arguments, **options):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)


def test_help_needs_no_extras():
    script = "import sys; sys.modules.update(distributed=None, sklearn=None); help('geodense')"
    process = run_python("-c", script)
    assert process.returncode == 0 and "dbscan(" in process.stdout


def test_import_loads_no_numerical_library():
    script = "import sys, geodense, geodense.typing; print('numpy' in sys.modules)"
    assert run_python("-c", script).stdout.strip() == "False"


def test_mypy_reports_misspelled_names_and_invalid_choices(tmp_path):
    pytest.importorskip("mypy", reason="install the lint extra for mypy")
    (script := tmp_path / "user_script.py").write_text(USER_SCRIPT)
    process = run_python("-m", "mypy", script, cwd=Path(__file__).parents[1])
    error_lines = re.findall(r"user_script.py:(\d+): error", process.stdout)
    assert sorted(set(error_lines)) == ["4", "5", "6", "7", "8"], process.stdout


@pytest.mark.parametrize("public", PUBLIC_OBJECTS, ids=lambda public: public.__name__)
def test_docstring_has_parameters_return_value_errors_and_example(public):
    docstring = inspect.getdoc(public)
    assert ">>>" in docstring
    if inspect.isclass(public):
        return
    signature = inspect.signature(public)
    assert "Raises:" in docstring
    assert signature.return_annotation is None or re.search("Returns:|Yields:", docstring)
    for name, parameter in signature.parameters.items():
        assert re.search(rf"^ +(\w+, )*\**{name}(, \w+)*:", docstring, re.M), name
        assert parameter.annotation is not parameter.empty, name
