"""Writes first inputs for fuzz_json.c."""

import sys

from support.text_samples import JSON, write_seeds

write_seeds(JSON, sys.argv[1])
