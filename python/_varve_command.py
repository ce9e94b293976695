"""Starts the `varve` command that the wheel holds.

This is outside the package so that starting the command does not import pyarrow.
"""

import os
import signal
import sys


def main() -> None:
    # Python ignores these, and a program that it starts would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    command = os.path.join(os.path.dirname(__file__), "varve", "bin", "varve")
    os.execv(command, [command, *sys.argv[1:]])
