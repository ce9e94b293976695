"""The interface as facts, one a line, and the record of those that the last release documented.

A fact is documented if the public headers declare it, or if the manual shows each of its names in
code. The generators below give each fact together with those names.
"""

import dataclasses
import inspect
import re
import typing
from pathlib import Path

import varve
import varve.spark
from compat import c_interface
from support import docs
from support.command import Command
from support.paths import ROOT

RECORD = Path(__file__).with_name("interface.txt")
HEADING = (
    "# What the last release documented. `make record-interface` writes it, at a release.\n"
    "# To break a line on purpose, delete it and give the upgrade step in CHANGELOG.md.\n"
)


def flag_facts(verb, help_text):
    for letter, flag, value in re.findall(r"^  (?:(-\w), )?(--[\w-]+)( \S+)?", help_text, re.M):
        yield f"command {verb} {flag}{' VALUE' if value else ''}", [flag]
        if letter:
            yield f"command {verb} {letter} is {flag}", [letter]
        if "|" in value:
            for choice in value.strip().split("|"):
                yield f"command {verb} {flag}={choice}", [flag, choice]


def command_facts():
    command = Command("unused")
    overview = command("help")
    yield from flag_facts("*", overview)
    listed = overview.split("Verbs\n")[1].split("\n\n")[0]
    for verb in re.findall(r"^  ([a-z]+(?: [a-z]+(?= |$))?)", listed, re.M):
        yield f"command {verb}", verb.split()
        yield from flag_facts(verb, command(*verb.split(), "--help"))
    for setting in command.json("settings"):
        yield "setting {name}: {scope}, default {default}".format(**setting), [setting["name"]]


def storage_facts():
    source = (ROOT / "src" / "store" / "options.c").read_text()
    for name, variables in re.findall(
        r'\[OPTION_\w+\] =\s*\{"(\w+)"(?:,\s*\{(.*?)\})?', source, re.S
    ):
        yield f"storage {name}", [name]
        for each in re.findall(r'"(\w+)"', variables):
            yield f"storage {name} ${each}", [each]


def function_facts(name, function):
    own = name.rpartition(".")[2]
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    named = [p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
    yield f"python {name}({', '.join(p.name for p in named if p.default is p.empty)})", [own]
    for position, each in enumerate(parameters):
        if typing.get_origin(each.annotation) is typing.Unpack:
            (keywords,) = typing.get_args(each.annotation)
            for key in keywords.__annotations__:
                yield f"python {name} takes {key}", [own, key]
        elif each not in named:
            yield f"python {name} takes any {each.kind.description}", [own]
        elif each.kind == each.KEYWORD_ONLY:
            yield f"python {name} takes {each.name}", [own, each.name]
        elif each.default is not each.empty:
            yield f"python {name} takes {each.name} at {position}", [own]


def class_facts(name, kind):
    for base in kind.__mro__[1:]:
        if base not in Exception.__mro__:
            yield f"python {name} is {base.__name__}", [kind.__name__]
    if kind in (varve.Lake, varve.CommitOptions):  # Varve makes the others.
        yield from function_facts(name, kind)
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else []
    for member, value in (vars(kind) | {field.name: None for field in fields}).items():
        if member.startswith("_"):
            continue
        if inspect.isfunction(value):
            yield from function_facts(f"{name}.{member}", value)
        else:
            yield f"python {name}.{member}", [member]


def python_facts():
    for module in (varve, varve.spark):
        for name in module.__all__:
            value = getattr(module, name)
            describe = class_facts if inspect.isclass(value) else function_facts
            yield from describe(f"{module.__name__}.{name}", value)


def offered():
    """Every fact of this build, with the names that document it."""
    declared = {fact: [] for fact in c_interface.facts()}
    return declared | dict([*command_facts(), *storage_facts(), *python_facts()])


def shown_names():
    code = [
        each.content
        for page in docs.PAGES
        for token in docs.tokens(page)
        for each in token.children or [token]
        if each.type in ("code_inline", "fence", "code_block")
    ]
    return set(re.findall(r"[\w-]+", " ".join(code)))


def recorded():
    return {line for line in RECORD.read_text().splitlines() if not line.startswith("#")}


def record():
    facts, shown = offered(), shown_names()
    broken = sorted(recorded() - facts.keys())
    if broken:
        raise SystemExit("\n".join(["Not recorded, because these are gone or changed:", *broken]))
    documented = recorded() | {fact for fact, names in facts.items() if shown.issuperset(names)}
    RECORD.write_text(HEADING + "".join(f"{line}\n" for line in sorted(documented)))
