"""Writes first inputs for fuzz_otlp.c."""

import json
import sys
from pathlib import Path

from support.otlp import EVERY_KIND, binary

Path(sys.argv[1], "binary").write_bytes(binary(EVERY_KIND))
Path(sys.argv[1], "json").write_text(json.dumps(EVERY_KIND))
