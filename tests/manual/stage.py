"""Runs the examples of one page in one folder, as a reader would who types them in turn."""

import os
import re
import subprocess
import sys
from datetime import datetime

import varve
from support.paths import BUILD, ROOT

# What would build, measure or never end is only checked: `make` must know the target, and the
# benchmark and the server their arguments.
SHELL_PRELUDE = f"""
set -euo pipefail
make() {{ command make --dry-run -C '{ROOT}' "$@" >/dev/null; [ "$1" != demo ] || varve demo; }}
python() {{
    [ "$1 $2" = "-m bench" ] && shift 2
    PYTHONPATH='{ROOT}' '{sys.executable}' -c \\
        'import bench.__main__ as bench; bench.make_parser().parse_args()' "$@"
}}
varve() {{ [ "${{1-}}" != serve ] || set -- "$@" --help; command varve "$@"; }}
build/varve() {{ varve "$@"; }}
tail() {{ cat "${{@: -1}}"; }}
"""

PKG_CONFIG = f"""Name: varve
Description: The build
Version: {varve.__version__}
Cflags: -I{ROOT}/include
Libs: -L{BUILD} -Wl,-rpath,{BUILD} -lvarve
"""


def cell(value):
    if isinstance(value, datetime):
        return f"{value:%m-%d %H:%M}"
    return "NULL" if value is None else f"{value:g}" if isinstance(value, float) else str(value)


class Stage:
    """`folder` is the current one. `resources` is an ExitStack that outlasts the page.
    `fixture` gives one of pytest's by name."""

    def __init__(self, folder, resources, fixture=None):
        self.folder = folder
        self.resources = resources
        self.fixture = fixture
        self.lake = varve.Lake("warehouse", settings={"version-check-interval": "0s"})
        self.names = {"varve": varve, "lake": self.lake}  # What Python examples can use.
        self.stand_ins = {}  # For each address or absolute path on the page, a local one.
        self.environment = {"PATH": f"{BUILD}:{os.environ['PATH']}", "PKG_CONFIG_PATH": str(folder)}
        (folder / "build").symlink_to(BUILD)
        (folder / "examples").symlink_to(ROOT / "examples")
        (folder / "varve.pc").write_text(PKG_CONFIG)

    def localise(self, example):
        """No example may reach a server that the test has not started."""
        code = example.code
        for address in re.findall(r"\b[a-z0-9]+://[^\s'\"]*", code):
            is_our_bucket = address.startswith("s3:") and "AWS_ENDPOINT_URL" in self.environment
            assert is_our_bucket or any(map(address.startswith, self.stand_ins)), (
                f"{example.place}: the page's scene has no stand-in for {address}"
            )
        for written, local in self.stand_ins.items():
            code = code.replace(written, local)
        return code

    def run(self, example):
        runner = getattr(self, f"run_{example.language}", None)
        assert runner, f"{example.place}: fence the block as sh, sql, python, c or text"
        try:
            lines = runner(self.localise(example))
        except Exception as error:
            error.add_note(f"in the example at {example.place}")
            raise
        if example.shown:
            shown = [re.split(r"  +", line.strip()) for line in example.shown.splitlines()]
            assert lines == shown, example.place

    def run_sh(self, code):
        done = subprocess.run(
            ["bash", "-c", SHELL_PRELUDE + code],
            env=os.environ | self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == 0, done.stderr
        return [re.split(r"  +", line.strip()) for line in done.stdout.splitlines()]

    def run_sql(self, code):
        result = self.lake.sql(code)
        return [result.column_names, *([*map(cell, row.values())] for row in result.to_pylist())]

    def run_python(self, code):
        exec(code, self.names)

    def run_c(self, code):
        """Its first line names its file, for the commands that follow."""
        name = re.match(r"/\* (\w+\.c) \*/", code)[1]
        (self.folder / name).write_text(code)
        self.run_sh(f"cc -fsyntax-only -Wall -Wextra -Werror $(pkg-config --cflags varve) {name}")
