"""The public interface as facts, one a line, and the record that later versions must keep."""

import dataclasses
import inspect
import re
import typing
from pathlib import Path

import varve
import varve.spark
from compat import c_interface
from support.command import Command
from support.paths import ROOT

RECORD = Path(__file__).with_name("interface.txt")
HEADING = (
    "# What programs may rely on. `make record-interface` adds to it; nothing is taken away.\n"
)


def flag_facts(owner, help_text):
    for letter, flag, value in re.findall(r"^  (?:(-\w), )?(--[\w-]+)( \S+)?", help_text, re.M):
        yield f"command {owner} {flag}{' VALUE' if value else ''}"
        if letter:
            yield f"command {owner} {letter} is {flag}"
        if "|" in value:
            yield from (f"command {owner} {flag}={choice}" for choice in value.strip().split("|"))


def command_facts():
    command = Command("unused")
    overview = command("help")
    yield from flag_facts("*", overview)
    listed = overview.split("Verbs\n")[1].split("\n\n")[0]
    for verb in re.findall(r"^  ([a-z]+(?: [a-z]+(?= |$))?)", listed, re.M):
        yield f"command {verb}"
        yield from flag_facts(verb, command(*verb.split(), "--help"))
    for setting in command.json("settings"):
        yield "setting {name}: {scope}, property {property}, default {default}".format(**setting)


def storage_facts():
    source = (ROOT / "src" / "store" / "options.c").read_text()
    for name, variables in re.findall(
        r'\[OPTION_\w+\] =\s*\{"(\w+)"(?:,\s*\{(.*?)\})?', source, re.S
    ):
        yield f"storage {name}"
        yield from (f"storage {name} ${each}" for each in re.findall(r'"(\w+)"', variables))


def function_facts(name, function):
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    named = [p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
    yield f"python {name}({', '.join(p.name for p in named if p.default is p.empty)})"
    for position, each in enumerate(parameters):
        if typing.get_origin(each.annotation) is typing.Unpack:
            (keywords,) = typing.get_args(each.annotation)
            yield from (f"python {name} takes {key}" for key in keywords.__annotations__)
        elif each not in named:
            yield f"python {name} takes any {each.kind.description}"
        elif each.default is each.empty:
            yield f"python {name} takes {each.name}"
        else:
            yield f"python {name} takes {each.name}={each.default!r}"
        if each.kind == each.POSITIONAL_OR_KEYWORD:
            yield f"python {name} takes {each.name} at {position}"


def class_facts(name, kind):
    yield from (f"python {name} is {base.__name__}" for base in kind.__mro__[1:])
    if kind in (varve.Lake, varve.CommitOptions):  # Varve makes the others.
        yield from function_facts(name, kind)
    if dataclasses.is_dataclass(kind):
        yield from (f"python {name}.{field.name}" for field in dataclasses.fields(kind))
    for member, value in vars(kind).items():
        if member.startswith("_"):
            continue
        if inspect.isfunction(value):
            yield from function_facts(f"{name}.{member}", value)
        else:
            yield f"python {name}.{member}"


def python_facts():
    for module in (varve, varve.spark):
        for name in module.__all__:
            value = getattr(module, name)
            describe = class_facts if inspect.isclass(value) else function_facts
            yield from describe(f"{module.__name__}.{name}", value)


def facts():
    return c_interface.facts() | {*command_facts(), *storage_facts(), *python_facts()}


def rooms(lines):
    found = (re.fullmatch(r"c room (\w+) (\d+)", line) for line in lines)
    return {match[1]: int(match[2]) for match in found if match}


def breaks(recorded, current):
    """What a program that relies on the recorded facts could trip over."""
    old_rooms, new_rooms = rooms(recorded), rooms(current)
    found = [f"gone or changed: {line}" for line in recorded - current if not rooms([line])]
    found += [f"shrunk: {name}" for name in old_rooms if new_rooms.get(name, 0) < old_rooms[name]]
    for line in current - recorded:
        field = re.fullmatch(r"c field (\w+)\..* at (\d+)", line)
        if field and int(field[2]) < old_rooms.get(field[1], 0):
            found.append(f"in bytes that older programs do not set to zero: {line}")
    return sorted(found)


def recorded():
    return {line for line in RECORD.read_text().splitlines() if not line.startswith("#")}


def record():
    current = facts()
    broken = breaks(recorded(), current) if RECORD.exists() else []
    if broken:
        raise SystemExit("\n".join(["Not recorded, because programs would break:", *broken]))
    RECORD.write_text(HEADING + "".join(f"{line}\n" for line in sorted(current)))
