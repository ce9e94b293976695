"""Runs the varve command as a user does."""

import csv
import io
import json
import os
import subprocess

from support.paths import BUILD

VARVE = BUILD / "varve"


class Command:
    """The command, bound to one warehouse, some global flags and some environment variables."""

    def __init__(self, warehouse, *flags, env=None):
        self.warehouse = warehouse
        self.prefix = [str(VARVE), "-w", str(warehouse), *flags]
        self.env = os.environ | (env or {})

    def run(self, *arguments, status=0, input=""):
        done = subprocess.run(
            [*self.prefix, *map(str, arguments)],
            input=input.encode(),
            capture_output=True,
            env=self.env,
            timeout=120,
        )
        # Decoded here, because text mode would translate the line ends inside values.
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        assert done.returncode == status, done.stderr
        return done

    def __call__(self, *arguments, **options):
        """The standard output of a call that succeeds."""
        return self.run(*arguments, **options).stdout

    def error(self, *arguments, status=1, **options):
        """The standard error of a call that fails."""
        return self.run(*arguments, status=status, **options).stderr

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json"))

    def rows(self, query):
        """A query's rows as lists of text, without the header."""
        text = self("sql", query, "--format", "csv")
        return list(csv.reader(io.StringIO(text, newline="")))[1:]
