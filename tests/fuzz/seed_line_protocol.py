"""Writes first inputs for fuzz_line_protocol.c."""

import sys

from support.text_samples import LINE, write_seeds

write_seeds(LINE, sys.argv[1])
