"""This build offers everything that the record says programs may rely on."""

import pytest
from compat import interface

OLD = {
    "c function varve_open: varve_status (const char *)",
    "c room varve_options 16",
    "c field varve_options.threads: int at 8",
}


@pytest.fixture(scope="module")
def current():
    return interface.facts()


def test_nothing_recorded_is_gone_or_changed(current):
    assert interface.breaks(interface.recorded(), current) == []


def test_every_addition_is_recorded(current):
    assert sorted(current - interface.recorded()) == [], "run `make record-interface`"


@pytest.mark.parametrize(
    ("removed", "added", "complaint"),
    [
        ({"c field varve_options.threads: int at 8"}, set(), "gone or changed"),
        ({"c room varve_options 16"}, {"c room varve_options 8"}, "shrunk"),
        (set(), {"c field varve_options.eager: bool at 12"}, "do not set to zero"),
    ],
)
def test_a_break_is_found(removed, added, complaint):
    (found,) = interface.breaks(OLD, OLD - removed | added)
    assert complaint in found


def test_a_struct_may_grow_at_its_end():
    grown = {"c room varve_options 24", "c field varve_options.eager: bool at 16"}
    assert interface.breaks(OLD, OLD - {"c room varve_options 16"} | grown) == []
