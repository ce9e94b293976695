"""Keeps every client in the tests away from the user's accounts and from cloud metadata."""

import os
import sys

from support.paths import BUILD

ACCOUNTS = ("AWS_", "VARVE_WAREHOUSE", "VARVE_CATALOG")
for name in [name for name in os.environ if name.startswith(ACCOUNTS)]:
    del os.environ[name]
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["AWS_CONFIG_FILE"] = os.devnull
os.environ["AWS_SHARED_CREDENTIALS_FILE"] = os.devnull

# The build lays out an importable package there. Child processes need it too.
sys.path.insert(0, str(BUILD / "python"))
os.environ["PYTHONPATH"] = str(BUILD / "python")
