"""Checks that SLICE_ARGS, which cuts long text, is not used to build anything but a message."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

# Formatters whose result is kept. A message in a fixed buffer is written by `(void)snprintf`.
BUILDER = re.compile(r"\w+_format\(|(?<!\(void\))\bsnprintf\(")
STRING = re.compile(r'"(?:[^"\\\n]|\\.)*"')


def violations(path: Path) -> Iterator[str]:
    text = STRING.sub('""', path.read_text())
    for call in BUILDER.finditer(text):
        if "SLICE_ARGS" in re.split(r"[;{]", text[call.end() :], maxsplit=1)[0]:
            line = text.count("\n", 0, call.start()) + 1
            yield f"{path.relative_to(ROOT)}:{line}: SLICE_ARGS would cut this; use SLICE_WHOLE"


def main() -> int:
    paths = [path for folder in ("src", "python") for path in (ROOT / folder).rglob("*.[ch]")]
    problems = [problem for path in sorted(paths) for problem in violations(path)]
    for problem in problems:
        print(problem, file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
