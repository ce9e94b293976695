"""This build offers everything that the last release documented."""

import re

from compat import c_interface, interface


def test_nothing_that_was_documented_is_gone_or_changed():
    gone = sorted(interface.recorded() - interface.offered().keys())
    assert gone == [], interface.HEADING


def test_the_libraries_export_just_what_the_headers_declare():
    declared = re.findall(r"^c function (\w+)", "\n".join(c_interface.facts()), re.M)
    assert c_interface.exports() == set(declared)
