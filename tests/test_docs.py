"""The manual's examples run, and its links resolve."""

import doctest
import importlib
import re
import shlex
import shutil
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from click.testing import CliRunner

from geodense.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MODULES_WITH_EXAMPLES = [
    path for path in sorted(ROOT.glob("geodense/**/*.py")) if ">>>" in path.read_text("utf-8")
]


def to_relative_path(path):
    return path.relative_to(ROOT).as_posix()


@pytest.fixture
def working_directory_with_data(data, tmp_path, monkeypatch):
    shutil.copytree(data, tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


@pytest.mark.filterwarnings("ignore::geodense.errors.GeodenseWarning")
@pytest.mark.parametrize("page", PAGES, ids=to_relative_path)
def test_examples_run(page, working_directory_with_data):
    namespace = {"__name__": "manual"}
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S):
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
        elif language == "sh":
            for line in re.findall(r"(?:^|&& )geodense (.*)", code.replace("\\\n", ""), re.M):
                arguments = shlex.split(line, comments=True)
                result = CliRunner().invoke(main, arguments, catch_exceptions=False)
                assert result.exit_code == 0, f"{line}\n{result.output}"


@pytest.mark.parametrize("page", [*PAGES, ROOT / "data/README.md"], ids=to_relative_path)
def test_links_resolve(page):
    for target, anchor in re.findall(r"]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target_path = page.parent / target if target else page
        assert target_path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", target_path.read_text("utf-8").lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


@pytest.mark.parametrize("path", MODULES_WITH_EXAMPLES, ids=to_relative_path)
def test_docstring_examples_pass(path, working_directory_with_data):
    name = to_relative_path(path).removesuffix(".py").removesuffix("/__init__").replace("/", ".")
    results = doctest.testmod(importlib.import_module(name))
    assert results.attempted and not results.failed
