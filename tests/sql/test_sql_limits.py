"""Large statements: their memory, their depth and their length."""

import stat

import pytest
import varve

MAKE = """CREATE TABLE p.x WITH (time_column = 'ts', series_key = 'k') AS
          SELECT 's' || i % 10 AS k, to_timestamp(i) AS ts, i AS v FROM range({}) r(i)"""


def value(lake, query):
    return lake.sql(query).column(0)[0].as_py()


def test_a_memory_limit_makes_a_window_spill_where_others_cannot_read(tmp_path, monkeypatch):
    spills = tmp_path / "spills"
    spills.mkdir()
    monkeypatch.setenv("TMPDIR", str(spills))
    lake = varve.Lake(tmp_path / "lake", settings={"memory-limit": "64MiB", "threads": 8})
    lake.sql(MAKE.format(1000))
    assert value(lake, "SELECT current_setting('memory_limit')") == "64.0 MiB"

    rows = 400_000
    total = value(
        lake,
        f"""SELECT sum(n * length(wide)) FROM (
                SELECT wide, row_number() OVER (ORDER BY v, i) AS n FROM (
                    SELECT v, i, lpad(k, 200, '.') AS wide
                    FROM p.x, range({rows // 1000}) r(i)))""",
    )
    assert total == 200 * rows * (rows + 1) // 2
    [own] = spills.iterdir()
    assert stat.S_IMODE(own.stat().st_mode) == 0o700
    assert any(own.iterdir())


def test_without_a_given_limit_duckdb_keeps_its_own(lake):
    assert value(lake, "SELECT current_setting('memory_limit')") != "512.0 MiB"


def test_nothing_spills_into_a_folder_that_others_can_enter(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    setting = "SELECT current_setting('temp_directory')"
    assert value(varve.Lake("memory://a"), setting).startswith(str(tmp_path))
    [own] = tmp_path.iterdir()
    own.chmod(0o755)
    assert not value(varve.Lake("memory://a"), setting)


@pytest.mark.parametrize(
    ("opening", "core", "closing", "message"),
    [
        ("SELECT * FROM (", "FROM p.x", ")", "1000 deep"),
        ("SELECT count(*) FROM (", "FROM p.x", ")", "1000 deep"),
        ("SELECT (", "SELECT 1", ")", "1000 deep"),
        ("[", "1", "]", "64 deep"),
    ],
)
def test_deep_nesting_is_refused(lake, opening, core, closing, message):
    lake.sql(MAKE.format(3))
    with pytest.raises(varve.Error, match=message):
        lake.sql(opening * 40_000 + core + closing * 40_000)
    assert lake.sql("FROM (" * 200 + "FROM p.x" + ")" * 200).num_rows == 3


def test_thousands_of_terms_select_and_delete_their_rows(lake):
    """Were DuckDB to factor them, this would take minutes."""
    lake.sql(MAKE.format(100))
    disabled = "SELECT current_setting('disabled_optimizers')"
    usual = value(lake, disabled)
    terms = " OR ".join(f"(k = 's{i % 7}' AND v = {i})" for i in range(5000))
    matched = [i for i in range(100) if i % 7 == i % 10]
    assert lake.sql(f"SELECT v FROM p.x WHERE {terms} ORDER BY v")["v"].to_pylist() == matched
    lake.sql(f"DELETE FROM p.x WHERE {terms}")
    assert value(lake, "SELECT sum(v) FROM p.x") == sum(range(100)) - sum(matched)
    assert value(lake, disabled) == usual


def test_a_prepared_asof_join_runs_again(lake):
    lake.sql(MAKE.format(5000))
    lake.sql("""PREPARE previous AS SELECT count(*), sum(a.v - b.v) FROM p.x a
                ASOF JOIN p.x b ON a.k = b.k AND a.ts > b.ts""")
    for _ in range(3):
        [row] = lake.sql("EXECUTE previous").to_pylist()
        assert list(row.values()) == [4990, 49_900]
