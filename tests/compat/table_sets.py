"""The layout of a set of tables, which is as fixed as the tables are.

A set is tables/VERSION.tar.xz. It holds `warehouse/`, and in `expected/` a folder for each table,
with `facts.json` and Arrow files of rows.

Iceberg stores absolute paths. These start with /proc/self/cwd, so a set is at home in whatever
folder is current, and a later version can append to the very bytes that were written.
"""

from pathlib import Path

from compat.table_model import at

FOLDER = Path(__file__).resolve().with_name("tables")
WAREHOUSE = "/proc/self/cwd/warehouse"
NAMESPACE = "compat"
WRITTEN_AT = at(100)
