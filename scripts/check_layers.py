"""Checks that each source folder includes only folders of the layers beneath it."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

# Lowest first. Folders on one line do not see each other.
LAYERS = [
    ["base"],
    ["store"],
    ["column"],
    ["parquet", "avro"],
    ["iceberg"],
    ["table"],
    ["scan"],
    ["write"],
    ["delta"],
    ["maintain"],
    ["text"],
    ["lake"],
]

# libvarve exports only its public API, so the libraries on top of it compile in what they use.
COMPILED_IN = {"sql": {"base", "column"}, "stream": {"base", "store", "column", "text"}}

INCLUDE = re.compile(r'\s*#\s*include\s*(?:"([^"]+)"|<([^>]+)>)')


def visible_folders() -> dict[str, set[str]]:
    visible: dict[str, set[str]] = {}
    beneath: set[str] = set()
    for layer in LAYERS:
        for folder in layer:
            visible[folder] = beneath | {folder}
        beneath = beneath | set(layer)
    for folder, used in COMPILED_IN.items():
        visible[folder] = used | {folder}
    visible["cli"] = {"cli"}
    return visible


def violations(path: Path, allowed: set[str], layered: set[str]) -> Iterator[str]:
    for number, line in enumerate(path.read_text().splitlines(), start=1):
        match = INCLUDE.match(line)
        if not match:
            continue
        header = match[1] or match[2]
        folder = header.partition("/")[0]
        if folder == ".." or (folder in layered and folder not in allowed):
            yield f"{path.relative_to(ROOT)}:{number}: may not include {header}"


def main() -> int:
    visible = visible_folders()
    layered = set(visible)
    problems: list[str] = []
    for path in sorted((ROOT / "src").rglob("*.[ch]")):
        folder = path.relative_to(ROOT / "src").parts[0]
        if folder in visible:
            problems.extend(violations(path, visible[folder], layered))
        else:
            problems.append(f"src/{folder} belongs to no layer")
    for shell in ("include", "python", "examples"):
        for path in sorted((ROOT / shell).rglob("*.[ch]")):
            problems.extend(violations(path, set(), layered))
    for problem in problems:
        print(problem, file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
