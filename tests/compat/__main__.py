"""Records this version's interface, or writes its tables. The Makefile calls this from tests/."""

import sys

import conftest  # noqa: F401  It puts the build's package on the path.
from compat import interface, table_writer

{"interface": interface.record, "tables": table_writer.write_set}[sys.argv[1]]()
