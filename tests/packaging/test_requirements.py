"""How the build gets what the system lacks. Stand-ins take the place of the system's tools."""

import os
import shutil
import subprocess

import pytest
from support.paths import DEPS, ROOT

PINNED = "v2.0.0"


def install_packages(folder, sudo):
    programs = {
        "dpkg-query": 'case "$*" in *libzstd-dev | *libssl-dev) ;; *) echo ok installed ;; esac',
        "id": "echo 1000",
        **dict.fromkeys(["cc", "cmake", "ninja", "pkg-config", "npm", "python3"], "true"),
        "sudo": f'echo "ran sudo $*" >&2; {sudo}',
    }
    for name, body in programs.items():
        (folder / name).write_text(f"#!/bin/sh\n{body}\n")
        (folder / name).chmod(0o755)
    (folder / "grep").symlink_to(shutil.which("grep"))
    command = [ROOT / "scripts/install-packages", "build"]
    done = subprocess.run(command, env={"PATH": folder}, input="", capture_output=True, text=True)
    return done.returncode, done.stderr.splitlines()


def test_missing_packages_are_named_before_they_are_installed(tmp_path):
    status, lines = install_packages(tmp_path, sudo="true")
    assert status == 0
    assert lines[0] == "About to install with apt-get: libzstd-dev libssl-dev"
    assert lines[-1].endswith("install -qq --no-install-recommends libzstd-dev libssl-dev")


def test_without_root_the_command_to_run_is_given(tmp_path):
    status, lines = install_packages(tmp_path, sudo="false")
    assert status == 1
    assert lines[-1].strip() == "apt-get install libzstd-dev libssl-dev"


HEADER = """
typedef struct { const char *ptr; unsigned long len; } duckdb_v2_str;
int duckdb_v2_library_version(duckdb_v2_str *version, void *err);
"""
LIBRARY = """
#include "duckdb_v2.h"
int duckdb_v2_library_version(duckdb_v2_str *version, void *err)
{
    *version = (duckdb_v2_str){VERSION, sizeof VERSION - 1};
    return 0;
}
"""


@pytest.mark.packaging
@pytest.mark.parametrize("version", [PINNED, "v2.0.1", f"{PINNED}-dev7"])
def test_an_installed_duckdb_is_used_only_if_it_is_the_pinned_one(tmp_path, version):
    (tmp_path / "duckdb_v2.h").write_text(HEADER)
    (tmp_path / "duckdb.c").write_text(LIBRARY)
    flags = ["-shared", "-fPIC", f'-DVERSION="{version}"']
    subprocess.run(["cc", *flags, "duckdb.c", "-o", "libduckdb.so"], cwd=tmp_path, check=True)

    done = subprocess.run(
        ["cmake", "-G", "Ninja", "-S", ROOT, "-B", "out", f"-DCMAKE_PREFIX_PATH={tmp_path}"],
        cwd=tmp_path,
        env=os.environ | {"VARVE_DEPS": str(DEPS)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    is_linked = f"{tmp_path}/libduckdb.so" in (tmp_path / "out/build.ninja").read_text()
    assert is_linked == (version == PINNED)
    assert is_linked or f"it is {version}, and Varve needs {PINNED}" in done.stderr
