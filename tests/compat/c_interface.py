"""What a compiled program relies on: exported symbols, prototypes, constants and struct layouts."""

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


def struct_facts(name, struct):
    """Pairs of a fact and a C expression that completes it.

    The room of a struct is the first offset that no released program can have left uninitialised.
    """
    fields = {field.name: field for field in struct.decls}
    room = f"offsetof({name}, reserved)" if "reserved" in fields else f"sizeof({name})"
    yield f"c room {name}", room
    if struct.decls[0].name != "struct_size":
        yield f"c size {name}", f"sizeof({name})"
    for field_name, field in fields.items():
        if field_name != "reserved":
            yield (
                f"c field {name}.{field_name}: {type_text(field)} at",
                f"offsetof({name}, {field_name})",
            )


def declared_facts(unit):
    for node in unit.ext:
        if not (node.name or "").startswith("varve_"):
            continue
        inner = node.type.type
        if isinstance(node.type, c_ast.FuncDecl):
            yield f"c function {node.name}: {type_text(node)}", None
        elif isinstance(inner, c_ast.Enum):
            for each in inner.values.enumerators:
                assert each.value is not None, f"{each.name} needs an explicit value"
                yield f"c enum {node.name} {each.name}", each.name
        elif isinstance(inner, c_ast.Struct) and inner.decls:
            yield from struct_facts(node.name, inner)
        else:
            yield f"c type {node.name}: {type_text(node)}", None


def measured(folder, facts):
    """Has the compiler work out the expressions."""
    prints = "".join(f'printf("%lld\\n", (long long)({value}));\n' for _, value in facts if value)
    program = f"#include <stdio.h>\n{INCLUDES}int main(void) {{\n{prints}}}\n"
    output("cc", f"-I{INCLUDE}", "-o", folder / "measure", "-xc", "-", text=program)
    numbers = iter(output(folder / "measure").split())
    return {f"{fact} {next(numbers)}" if value else fact for fact, value in facts}


def library_facts():
    """Each header at the top of include/ belongs to the library of its name."""
    for header in HEADERS:
        library = BUILD / f"lib{Path(header).stem}.so"
        soname = re.search(r"SONAME +(\S+)", output("objdump", "-p", library))[1]
        for line in output("nm", "--dynamic", "--defined-only", library).splitlines():
            yield f"c export {soname} {line.split()[-1]}"


def facts():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        prelude = "".join(f"typedef int {each};\n" for each in STANDARD_TYPES)
        unit = c_parser.CParser().parse(prelude + preprocess(folder))
        macros = re.findall(r"^#define (VARVE_\w+) *(.*)", preprocess(folder, "-dM"), re.M)
        return (
            measured(folder, list(declared_facts(unit)))
            | {
                f"c macro {name} {text}"
                for name, text in macros
                if not OTHER_MACROS.fullmatch(name)
            }
            | set(library_facts())
        )
