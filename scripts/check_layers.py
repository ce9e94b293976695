"""Holds src/ to its layout: which folders there are, what each may include, and how full it is."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SOURCE = ROOT / "src"

# The folders of libvarve, lowest first, with their sub-folders. Each includes only those before it.
LAYERS = {
    "base": [],
    "column": ["arrow", "expression"],
    "store": ["local", "s3", "gcs", "azure", "http"],
    "parquet": ["read", "write", "encoding"],
    "avro": [],
    "iceberg": ["metadata", "manifest", "catalog"],
    "table": ["settings", "commit"],
    "scan": ["plan", "read", "aggregate", "window", "latest"],
    "write": ["append", "change"],
    "feed": [],
    "delta": [],
    "rollup": [],
    "maintain": [],
    "text": ["parse", "infer", "time", "points", "print"],
    "ingest": [],
    "import": [],
    "migrate": [],
    "rest": [],
    "api": [],
}

# What is built on libvarve's public API.
CLIENTS = {
    "sql": [
        "duck",
        "catalog",
        "statement",
        "plan",
        "rule",
        "expand",
        "scan",
        "function",
        "postgres",
    ],
    "stream": ["kafka", "iggy", "mqtt"],
    "serve": ["http", "metrics", "postgres", "catalog"],
    "cli": ["verb", "render"],
}

# libvarve exports nothing else, so a client compiles in what else it uses.
COMPILED_IN = {
    "sql": [
        "base/",
        "column/",
        "scan/aggregate/measure",
        "scan/aggregate/moments",
        "scan/aggregate/sketch",
    ],
    "stream": ["base/", "column/", "store/", "text/"],
    "serve": [
        "base/",
        "column/",
        "store/",
        "parquet/write/",
        "text/",
        "stream/registry",
        "iceberg/catalog/name",
    ],
    "cli": ["base/", "column/", "text/print/", "text/time/zone"],
}

# Where to start reading a folder, if not in the header that has its name.
MAIN_HEADERS = {
    "api": "lake.h",
    "avro": "container.h",
    "base": "runtime.h",
    "cli": "common.h",
    "cli/render": "output.h",
    "column": "vector.h",
    "column/arrow": "array.h",
    "column/expression": "expression.h",
    "delta": "publish.h",
    "iceberg": "metadata/metadata.h",
    "parquet": "format.h",
    "parquet/encoding": "encode.h",
    "parquet/read": "reader.h",
    "parquet/write": "writer.h",
    "scan/latest": "last_values.h",
    "scan/read": "cursor.h",
    "sql": "session.h",
    "sql/catalog": "names.h",
    "sql/expand": "../plan/expand.h",
    "sql/function": "functions.h",
    "sql/rule": "../plan/rewrite.h",
    "sql/scan": "binding.h",
    "stream": "source.h",
    "stream/iggy": "reply.h",
    "stream/kafka": "client.h",
    "stream/mqtt": "client.h",
    "table/commit": "transaction.h",
    "text": "source.h",
    "text/parse": "sheet.h",
    "text/time": "moment.h",
    "write": "rows.h",
}

# A fuller folder wants sub-folders, or has cut its jobs into pieces.
MOST_FILES = 50

FOLDERS = LAYERS | CLIENTS
INCLUDE = re.compile(r'\s*#\s*include\s*(?:"([^"]+)"|<([^>]+)>)')


def visible_prefixes(folder: str) -> tuple[str, ...]:
    if folder in CLIENTS:
        return (f"{folder}/", *COMPILED_IN.get(folder, []))
    order = list(LAYERS)
    return tuple(f"{layer}/" for layer in order[: order.index(folder) + 1])


def include_problems(folder: Path, visible: tuple[str, ...]) -> Iterator[str]:
    for path in sorted(folder.rglob("*.[ch]")):
        for number, line in enumerate(path.read_text().splitlines(), start=1):
            match = INCLUDE.match(line)
            if not match:
                continue
            header = match[1] or match[2]
            parts = header.split("/")
            if ".." in parts or (parts[0] in FOLDERS and not header.startswith(visible)):
                yield f"{path.relative_to(ROOT)}:{number}: may not include {header}"


def folder_problems(folder: Path) -> Iterator[str]:
    name = folder.relative_to(SOURCE).as_posix()
    top, _, rest = name.partition("/")
    if top not in FOLDERS or (rest and rest not in FOLDERS[top]):
        yield f"src/{name} is not in the layout"
        return
    count = len(list(folder.glob("*.[ch]")))
    if count > MOST_FILES:
        yield f"src/{name} has {count} files, and may have {MOST_FILES}"
    header = folder / MAIN_HEADERS.get(name, f"{folder.name}.h")
    if not header.exists():
        yield f"src/{name} lacks its main header, {header.name}"
    elif not header.read_text().startswith("/* "):
        yield f"{header.relative_to(ROOT)} must open with what its folder does"


def problems() -> Iterator[str]:
    for folder in sorted({path.parent for path in SOURCE.rglob("*.[ch]")}):
        yield from folder_problems(folder)
    for name in FOLDERS:
        yield from include_problems(SOURCE / name, visible_prefixes(name))
    for name in ("include", "python", "examples"):
        yield from include_problems(ROOT / name, ())


def main() -> int:
    found = list(problems())
    for problem in found:
        print(problem, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
