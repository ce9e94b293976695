"""Writes first inputs for fuzz_csv.c."""

import sys

from support.text_samples import CSV, write_seeds

write_seeds(CSV, sys.argv[1])
