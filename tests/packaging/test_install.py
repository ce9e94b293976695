"""Every way of installing, from a copy of the sources that is gone before the result is used."""

import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pyarrow.parquet as pq
import pytest
from support.docs import first_example
from support.paths import DEPS, ROOT

pytestmark = pytest.mark.packaging

# Unoptimised, because three builds are made and none is timed.
BUILD_TYPE = {"CMAKE_BUILD_TYPE": "None", "SKBUILD_CMAKE_BUILD_TYPE": "None"}
INHERITED = ("PYTHONPATH", "VARVE_BUILD", "MAKEFLAGS", "MAKELEVEL", "LD_LIBRARY_PATH")


def run(*command, cwd=None, **variables):
    env = {name: value for name, value in os.environ.items() if name not in INHERITED}
    env |= {"VARVE_DEPS": str(DEPS), **BUILD_TYPE, **{k: str(v) for k, v in variables.items()}}
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def copy_sources(folder):
    listing = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in listing.split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(ROOT / name, folder / name)
    return folder


def new_environment(folder, *requirements):
    run(sys.executable, "-m", "venv", folder)
    run(folder / "bin/pip", "install", "--quiet", *requirements)
    return folder


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    top = tmp_path_factory.mktemp("packaging")
    sources = copy_sources(top / "sources")
    run(
        "make",
        "package",
        "install",
        f"PREFIX={top / 'prefix'}",
        f"DIST={top / 'dist'}",
        cwd=sources,
    )
    shutil.rmtree(sources)

    (wheel,) = (top / "dist").glob("varve_lake-*-cp311-abi3-*.whl")
    (tarball,) = (top / "dist").glob("varve-*.tar.gz")
    run("tar", "-xzf", tarball, "-C", top)
    (unpacked,) = top.glob("varve-*")
    yield SimpleNamespace(wheel=wheel, installed=top / "prefix", unpacked=unpacked)
    shutil.rmtree(top)


@pytest.fixture(scope="module")
def environment(made):
    return new_environment(made.wheel.parent / "environment", made.wheel, "duckdb==1.5.5")


@pytest.fixture(params=["installed", "unpacked"])
def prefix(request, made):
    return getattr(made, request.param)


def check_python_example(environment, folder):
    (folder / "example.py").write_text(first_example("README.md", "python"))
    assert "pump-7" in run(environment / "bin/python", "example.py", cwd=folder)

    query = "SELECT count(*) AS n FROM plant.sensor"
    assert run(environment / "bin/varve", "sql", "--format", "csv", query, cwd=folder).split() == [
        "n",
        "1",
    ]


def test_the_wheel_runs_the_example_and_the_command(environment, tmp_path):
    check_python_example(environment, tmp_path)


def test_the_wheel_uses_its_own_duckdb_beside_pythons(environment, tmp_path):
    script = """
import duckdb, varve
assert duckdb.sql("SELECT version()").fetchone()[0] == "v1.5.5"
assert varve.Lake().sql("SELECT version()")[0][0].as_py().startswith("v2.")
print(*{line.split()[-1] for line in open("/proc/self/maps") if "/libduckdb" in line})
"""
    assert run(environment / "bin/python", "-c", script, cwd=tmp_path).startswith(str(environment))


def test_pip_installs_from_git(tmp_path):
    sources = copy_sources(tmp_path / "sources")
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    run("git", "init", "--quiet", cwd=sources)
    run("git", "add", ".", cwd=sources)
    run("git", *author, "commit", "--quiet", "--message", "Sources", cwd=sources)

    environment = new_environment(tmp_path / "environment", f"git+file://{sources}")
    shutil.rmtree(sources)
    check_python_example(environment, tmp_path)
    shutil.rmtree(environment)


def test_the_installed_command_has_sql_and_a_man_page(prefix, tmp_path):
    assert run(
        prefix / "bin/varve", "sql", "--format", "csv", "SELECT 6 * 7 AS n", cwd=tmp_path
    ).split() == ["n", "42"]
    page = (prefix / "share/man/man1/varve.1").read_text()
    assert page.startswith(".TH VARVE 1")
    assert ".SS varve import" in page


def compile_with_pkg_config(prefix, source, package, program):
    flags = run(
        "pkg-config", "--cflags", "--libs", package, PKG_CONFIG_PATH=prefix / "lib/pkgconfig"
    )
    run("cc", "-Wall", "-Werror", source, *flags.split(), f"-Wl,-rpath,{prefix}/lib", "-o", program)
    return program


def check_gateway(program, warehouse):
    run("sh", "-c", r'printf "a 60 1.5\na 120 2.5" | "$0" "$1" "$1.journal"', program, warehouse)
    [file] = warehouse.glob("plant/gateway/data/*/*.parquet")
    assert pq.read_table(file)["value"].to_pylist() == [1.5, 2.5]


def test_the_c_examples_build_with_pkg_config_and_without_duckdb(prefix, tmp_path):
    source = prefix / "share/doc/varve/examples/gateway.c"
    gateway = compile_with_pkg_config(prefix, source, "varve", tmp_path / "gateway")
    check_gateway(gateway, tmp_path / "warehouse")
    assert "duckdb" not in run("ldd", gateway)

    (tmp_path / "latest.c").write_text(first_example("docs/c.md", "c"))
    latest = compile_with_pkg_config(prefix, tmp_path / "latest.c", "varve", tmp_path / "latest")
    assert run(latest, tmp_path / "warehouse") == "a: 2.5\n"


SQL_PROGRAM = """
#include <varve_sql.h>
int main(void)
{
    varve_lake *lake;
    varve_sql *sql;
    return varve_lake_open("warehouse", 0, &lake, 0) || varve_sql_open(lake, &sql, 0) ||
           varve_sql_query(sql, "COPY (SELECT 42 AS n) TO 'answer.csv'", 0, 0, 0);
}
"""


def test_the_sql_library_builds_with_pkg_config(prefix, tmp_path):
    (tmp_path / "sql.c").write_text(SQL_PROGRAM)
    run(
        compile_with_pkg_config(prefix, tmp_path / "sql.c", "varve-sql", tmp_path / "sql"),
        cwd=tmp_path,
    )
    assert (tmp_path / "answer.csv").read_text() == "n\n42\n"


STREAM_PROGRAM = """
#include <stdio.h>
#include <varve_stream.h>
int main(void)
{
    varve_lake *lake;
    char *json;
    return varve_lake_open("warehouse", 0, &lake, 0) || varve_binding_list(lake, 0, &json, 0) ||
           puts(json) < 0;
}
"""


def test_bindings_are_in_the_command_and_pkg_config(prefix, tmp_path):
    assert run(prefix / "bin/varve", "bind", "ls", "--json", cwd=tmp_path) == "[]\n"
    (tmp_path / "list.c").write_text(STREAM_PROGRAM)
    program = compile_with_pkg_config(prefix, tmp_path / "list.c", "varve-stream", tmp_path / "ls")
    assert run(program, cwd=tmp_path) == "[]\n"


def test_bindings_are_in_the_wheel(environment, tmp_path):
    assert run(environment / "bin/varve", "bind", "ls", "--json", cwd=tmp_path) == "[]\n"
    script = "import varve; print(varve.Lake().bindings.list())"
    assert run(environment / "bin/python", "-c", script, cwd=tmp_path) == "[]\n"


SERVE_PROGRAM = """
#include <stdio.h>
#include <varve_serve.h>
int main(void)
{
    const varve_property http = {"http", "127.0.0.1:0"};
    const varve_server_options options = {sizeof options, &http, 1};
    varve_server *server;
    varve_lake *lake;
    return varve_lake_open("warehouse", 0, &lake, 0) ||
           varve_server_open(lake, &options, &server, 0) ||
           puts(varve_server_address(server, "http")) < 0 || varve_server_close(server, 0);
}
"""


def test_the_server_is_in_the_command_and_pkg_config(prefix, tmp_path):
    (tmp_path / "serve.c").write_text(SERVE_PROGRAM)
    program = compile_with_pkg_config(prefix, tmp_path / "serve.c", "varve-serve", tmp_path / "s")
    assert run(program, cwd=tmp_path).startswith("127.0.0.1:")
    assert "admin" in run(prefix / "bin/varve", "token", "ls", cwd=tmp_path)
    assert (prefix / "share/doc/varve/examples/varve.service").exists()


def test_the_server_is_in_the_wheel(environment, tmp_path):
    script = "import varve; print(varve.Lake().serve(http='127.0.0.1:0').url)"
    assert run(environment / "bin/python", "-c", script, cwd=tmp_path).startswith("http://")
    assert "admin" in run(environment / "bin/varve", "token", "ls", cwd=tmp_path)


def test_cmake_finds_every_library(prefix, tmp_path):
    shutil.copy(ROOT / "examples/gateway.c", tmp_path)
    (tmp_path / "sql.c").write_text(SQL_PROGRAM)
    (tmp_path / "list.c").write_text(STREAM_PROGRAM)
    (tmp_path / "serve.c").write_text(SERVE_PROGRAM)
    (tmp_path / "CMakeLists.txt").write_text("""
cmake_minimum_required(VERSION 3.22)
project(User C)
find_package(Varve 0.1 REQUIRED)
add_executable(with_shared gateway.c)
target_link_libraries(with_shared Varve::varve)
add_executable(with_static gateway.c)
target_link_libraries(with_static Varve::static)
add_executable(with_sql sql.c)
target_link_libraries(with_sql Varve::sql)
add_executable(with_stream list.c)
target_link_libraries(with_stream Varve::stream)
add_executable(with_serve serve.c)
target_link_libraries(with_serve Varve::serve)
""")
    run("cmake", "-G", "Ninja", "-B", "out", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=tmp_path)
    run("cmake", "--build", "out", cwd=tmp_path)

    check_gateway(tmp_path / "out/with_shared", tmp_path / "one")
    check_gateway(tmp_path / "out/with_static", tmp_path / "two")
    assert "libvarve" not in run("ldd", tmp_path / "out/with_static")
    assert run(tmp_path / "out/with_stream", cwd=tmp_path) == "[]\n"
    run(tmp_path / "out/with_serve", cwd=tmp_path)
    run(tmp_path / "out/with_sql", cwd=tmp_path)
    assert (tmp_path / "answer.csv").read_text() == "n\n42\n"


def test_only_the_public_api_is_exported(made):
    for library in [
        f"libvarve{end}" for end in (".so", "_sql.so", "_stream.so", "_serve.so", ".a")
    ]:
        flag = "-g" if library.endswith(".a") else "-D"
        lines = run("nm", flag, "--defined-only", made.installed / "lib" / library).splitlines()
        names = [line.split()[2] for line in lines if len(line.split()) == 3]
        assert names
        assert [name for name in names if not name.startswith("varve_")] == []
