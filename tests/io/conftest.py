from pathlib import Path

import pytest


@pytest.fixture
def cases():
    """The directory of small files in the layouts that other programs write."""
    return Path(__file__).parent / "cases"


@pytest.fixture
def write_file(tmp_path):
    def write_content(content, name="table.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write_content
