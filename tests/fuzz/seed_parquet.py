"""Writes small Parquet files of every type and encoding into a folder."""

import shutil
import sys
from pathlib import Path

from support.parquet_samples import CASES, sample_table, seeded, write_sample
from support.paths import SHARED_DATA

folder = Path(sys.argv[1])
for name, encoding in CASES:
    # Mutations get furthest in pages that are not compressed.
    for variant, options in enumerate([{"compression": "none"}, {"compression": "none"}, {}]):
        rng = seeded(name, encoding, variant)
        path = folder / f"{name}-{encoding}-{variant}"
        write_sample(rng, sample_table(rng, name, 90), path, encoding, **options)
for path in SHARED_DATA.glob("parquet/*.parquet"):
    if path.stat().st_size < 5000:
        shutil.copyfile(path, folder / path.name)
