"""Lake.import_files takes the options of the command."""

import pytest
import varve


def test_dialect_and_column_options(tmp_path):
    lake = varve.Lake(tmp_path / "warehouse")
    path = tmp_path / "in.txt"
    path.write_bytes("a!b\nts!v\n2024-05-02 07:45:00.0000001!1,500\n".encode("utf-16-le"))
    dialect = {"delimiter": "!", "decimal": ",", "encoding": "utf-16le", "header_line": 2}
    with pytest.raises(varve.Error, match="line 3"):
        lake.import_files("a.t", path, **dialect)
    lake.import_files("a.t", path, truncate_times=True, **dialect)

    path.write_text("ts,w\n2024-05-02 08:00,x\n")
    lake.import_files("a.t", path, add_columns=True)
    assert lake.table("a.t").scan(columns=["v", "w"]).to_pydict() == {
        "v": [1.5, None],
        "w": [None, "x"],
    }
