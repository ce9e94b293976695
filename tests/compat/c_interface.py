"""What the public headers declare: names, types, values and the order of fields."""

import re
import subprocess
import tempfile
from pathlib import Path

from pycparser import c_ast, c_generator, c_parser
from support.paths import BUILD, ROOT

INCLUDE = ROOT / "include"
HEADERS = sorted(path.name for path in INCLUDE.glob("*.h"))
INCLUDES = "".join(f"#include <{name}>\n" for name in HEADERS)

# The parser needs to know only that these are types.
STANDARD_HEADERS = ("stdbool.h", "stddef.h", "stdint.h")
STANDARD_TYPES = ["bool", "size_t"] + [f"{u}int{n}_t" for u in ("", "u") for n in (8, 16, 32, 64)]

# Macros that are no constants of the interface.
OTHER_MACROS = re.compile(r"VARVE_(API|MUST_CHECK|VERSION|(\w+_)?H)")


def output(*command, text=""):
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def preprocess(folder, *flags):
    for name in STANDARD_HEADERS:
        (folder / name).touch()
    search = ["-nostdinc", f"-I{folder}", f"-I{INCLUDE}"]
    return output(
        "cc", "-E", "-P", "-U__GNUC__", "-U__clang__", *search, *flags, "-", text=INCLUDES
    )


def type_text(declaration):
    """The type alone, since the names of parameters may change."""

    def forget_names(node):
        if isinstance(node, c_ast.TypeDecl):
            node.declname = None
        for child in node:
            forget_names(child)

    forget_names(declaration)
    return c_generator.CGenerator().visit(declaration.type)


def declared_facts(unit):
    for node in unit.ext:
        if not (node.name or "").startswith("varve_"):
            continue
        inner = node.type.type
        if isinstance(node.type, c_ast.FuncDecl):
            yield f"c function {node.name}: {type_text(node)}"
        elif isinstance(inner, c_ast.Enum):
            for each in inner.values.enumerators:
                yield f"c enum {node.name} {each.name} = {each.value.value}"
        elif isinstance(inner, c_ast.Struct) and inner.decls:
            for place, field in enumerate(inner.decls):
                if field.name != "reserved":
                    yield f"c field {node.name}.{field.name}, number {place}: {type_text(field)}"
        else:
            yield f"c type {node.name}: {type_text(node)}"


def exports():
    """Each header at the top of include/ belongs to the library that starts its name."""
    names = {"_".join(Path(header).stem.split("_")[:2]) for header in HEADERS}
    libraries = [BUILD / f"lib{name}.so" for name in names]
    return set(re.findall(r" T (\w+)", output("nm", "--dynamic", "--defined-only", *libraries)))


def facts():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        prelude = "".join(f"typedef int {each};\n" for each in STANDARD_TYPES)
        unit = c_parser.CParser().parse(prelude + preprocess(folder))
        macros = re.findall(r"^#define (VARVE_\w+)", preprocess(folder, "-dM"), re.M)
    constants = {f"c macro {name}" for name in macros if not OTHER_MACROS.fullmatch(name)}
    return constants | set(declared_facts(unit))
