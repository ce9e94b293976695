"""Where the tests find the build and the public data files."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("VARVE_BUILD", ROOT / "build"))
DEPS = Path(os.environ.get("VARVE_DEPS", ROOT / "build" / "deps"))
SHARED_DATA = ROOT.parent / "shared" / "data"


def shared_data(name):
    """The path of a public test file. Skips the test when the files are not there."""
    if not SHARED_DATA.is_dir():
        pytest.skip("the public test files are not in ../shared/data")
    return SHARED_DATA / name
