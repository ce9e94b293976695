"""Damage gives an error that names the file, or leaves the rows as they were."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.parquet_reading import ReadError, read_column, read_file
from support.parquet_samples import sample_table, seeded, write_sample


@pytest.fixture
def path(tmp_path):
    return tmp_path / "damaged.parquet"


def test_every_truncation_is_refused(path):
    pq.write_table(pa.table({"v": [1, 2, 3]}), path)
    data = path.read_bytes()
    for length in range(len(data)):
        path.write_bytes(data[:length])
        with pytest.raises(ReadError, match=r"damaged\.parquet: "):
            read_file(path)


@pytest.mark.parametrize("indexed", [False, True])
@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize(
    ("name", "encoding"),
    [("string", "dictionary"), ("int64", "DELTA_BINARY_PACKED"), ("list", "PLAIN")],
)
def test_a_flipped_bit_never_changes_checksummed_rows(path, name, encoding, version, indexed):
    rng = seeded(name, version, indexed)
    options = {"data_page_version": version, "write_page_index": indexed, "data_page_size": 1}
    table = sample_table(rng, name, 36)
    write_sample(rng, table, path, encoding, write_page_checksum=True, **options)
    data = path.read_bytes()
    expected = read_file(path)
    refused = 0

    # The footer has no checksum: a flip there can rename a column, for one.
    pages_end = len(data) - pq.read_metadata(path).serialized_size - 8
    for offset in rng.sample(range(pages_end), 150):
        damaged = bytearray(data)
        damaged[offset] ^= 1 << rng.randrange(8)
        path.write_bytes(damaged)
        try:
            assert read_file(path) == expected
        except ReadError as error:
            assert "damaged.parquet" in str(error)
            refused += 1
    assert refused > 30


def test_rows_past_the_end_are_refused(path):
    pq.write_table(pa.table({"v": [1, 2, 3]}), path)
    with pytest.raises(ReadError, match=r"damaged\.parquet.*has only 3"):
        read_column(path, "v", [(2, 2)])


def test_an_encrypted_file_is_refused_by_name(path):
    path.write_bytes(b"PARE" + bytes(20) + b"PARE")
    with pytest.raises(ReadError, match="encrypted"):
        read_file(path)
