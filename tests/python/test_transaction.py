"""`with table.transaction():`"""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
import varve
from support.delta_readers import delta_rs
from support.engines import duckdb_scan, pyiceberg_open
from varve import CommitOptions, ConflictError, InvalidError, UnsupportedError


def reading(device, value):
    return {"device": device, "ts": datetime(2026, 1, 1, tzinfo=UTC), "value": value}


def values(rows):
    return sorted(rows["value"].to_pylist())


def listing(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def elsewhere(work):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result()


def test_calls_and_sql_make_one_commit_that_other_engines_read(lake, table, tmp_path):
    table.append([reading(str(n), n) for n in range(9)])
    table.publish_delta()
    with table.transaction():
        table.append([reading("0", 10), reading("a", 11), reading("b", 12)])
        lake.table(table.name).update({"value": 13}, series={"device": "a"})
        lake.sql("DELETE FROM plant.sensor WHERE value IN (12, 1)")
        table.overwrite([reading("2", 14)], series={"device": "2"})
        expected = [3, 4, 5, 6, 7, 8, 10, 13, 14]
        assert values(table.latest()) == values(lake.sql("FROM plant.sensor")) == expected
        assert values(elsewhere(table.scan)) == list(range(9))

    folder = tmp_path / "warehouse" / "plant" / "sensor"
    assert len(table.history()) == 2
    assert values(table.scan()) == values(duckdb_scan(folder)) == expected
    assert values(pyiceberg_open(folder).scan().to_arrow()) == values(delta_rs(folder)) == expected


def test_an_exception_rolls_back_this_thread_alone(table):
    with pytest.raises(KeyError), table.transaction():
        table.append([reading("a", 1)])
        elsewhere(lambda: table.append([reading("b", 2)]))
        assert values(table.scan()) == [1]
        raise KeyError
    assert values(table.scan()) == [2]


def test_a_call_that_fails_changes_nothing(lake, table):
    with table.transaction():
        table.append([reading("a", 1), reading("b", 2)])
        with pytest.raises(InvalidError):
            table.update({"device": "b"}, series={"device": "a"})
        with pytest.raises(InvalidError, match="not begun in SQL"):
            lake.sql("COMMIT")
    assert values(table.scan()) == [1, 2]


@pytest.mark.parametrize(
    "call",
    [
        lambda t: t.maintain(),
        lambda t: t.alter(retention="1d"),
        lambda t: t.add_column("more", "int"),
        lambda t: t.append([reading("c", 3) | {"more": 1}], add_columns=True),
        lambda t: t.append([reading("c", 3)], commit=CommitOptions(timestamp_nanos=1)),
        lambda t: t.tag("name"),
        lambda t: t.rollback(t.history()[0]["snapshot_id"]),
        lambda t: t.upgrade(),
        lambda t: t.publish_delta(),
        lambda t: t.plan_append(),
        lambda t: t.writer(),
        lambda t: t.lake.drop_table(t.name),
        lambda t: t.lake.sql("DROP TABLE plant.sensor"),
        lambda t: t.lake.table("plant.second").append([reading("c", 3)]),
    ],
)
def test_what_cannot_take_part_is_refused(lake, table, tmp_path, call):
    table.append([reading("a", 1)])
    lake.create_table("plant.second", "device:string,ts:timestamptz,value:double", time_column="ts")
    had = listing(tmp_path)
    with pytest.raises(UnsupportedError, match="a transaction"), table.transaction():
        table.append([reading("a", 2)])
        call(table)
    assert listing(tmp_path) == had


def test_a_batch_id_and_a_bookmark_go_with_the_commit(table):
    def move(start, end):
        return CommitOptions(bookmark="place", bookmark_from=start, bookmark_to=end)

    with table.transaction():
        table.append([reading("a", 1)], batch_id="first", commit=move(None, "1"))
        table.commit(move("1", "2"))
        with pytest.raises(UnsupportedError, match="one batch id"):
            table.append([reading("b", 2)], batch_id="second")
    assert table.bookmark("place") == "2"
    assert table.append([reading("a", 5)], batch_id="first").duplicate

    for options in {"batch_id": "third"}, {"commit": move("2", "3")}:
        with pytest.raises(ConflictError, match="retry"), table.transaction():
            table.append([reading("c", 3)], **options)
            elsewhere(lambda options=options: table.append([reading("d", 4)], **options))
    assert values(table.scan()) == [1, 4]


@pytest.mark.parametrize("reads_inside", [False, True])
def test_an_overwrite_still_knows_what_was_read(lake, table, reads_inside):
    table.append([reading("a", 1)])
    if reads_inside:
        with table.transaction():
            frame = table.scan()
    else:
        frame = table.scan()
    varve.Lake(lake.location).table(table.name).append([reading("b", 2)])
    with pytest.raises(ConflictError), table.transaction():
        table.overwrite(frame)


@pytest.mark.parametrize("named", [{0}, {1}, {2}, {0, 1}, {0, 1, 2}], ids=str)
@pytest.mark.parametrize("is_empty", [False, True])
def test_a_batch_id_on_any_call_names_the_whole_transaction(table, named, is_empty, tmp_path):
    def job(value):
        ids = ["reload" if call in named else None for call in range(3)]
        with table.transaction():
            results = [
                table.delete(series={"device": "a"}, batch_id=ids[0]),
                table.append([reading("a", value)], batch_id=ids[1]),
                table.merge([reading("b", value + 1)], batch_id=ids[2]),
            ]
        return {call for call, result in enumerate(results) if result.duplicate}

    if not is_empty:
        table.append([reading("a", 0)])
    assert job(1) == set()
    before = listing(tmp_path)
    assert job(5) == named
    assert values(table.scan()) == [1, 2]
    assert listing(tmp_path) == before


def test_a_call_that_fails_or_is_refused_does_not_name_the_transaction(table):
    table.append([reading("a", 1)], batch_id="old")
    with table.transaction():
        with pytest.raises(InvalidError):
            table.append([reading("b", "text")], batch_id="failed")
        table.append([reading("b", 2)], batch_id="new")
        with pytest.raises(UnsupportedError, match="one batch id"):
            table.append([reading("a", 1)], batch_id="old")
    assert values(table.scan()) == [1, 2]
    assert not table.append([reading("c", 3)], batch_id="failed").duplicate


def test_calls_are_refused_after_a_begin_in_sql(lake, table, tmp_path):
    table.append([reading("a", 1)])
    lake.sql("BEGIN")
    for call in (
        lambda: table.delete(series={"device": "a"}),
        lambda: lake.table(table.name).append([reading("b", 2)]),
        lambda: table.transaction().__enter__(),
        table.scan,
        table.writer,
        lambda: lake.drop_table(table.name),
    ):
        with pytest.raises(UnsupportedError, match="cannot be part of a transaction"):
            call()
    with pytest.raises(UnsupportedError, match=r"import_files\(\) cannot.*COPY"):
        lake.import_files(table.name, tmp_path / "in.csv")
    elsewhere(lambda: table.append([reading("c", 3)]))
    lake.sql("ROLLBACK")
    assert values(table.scan()) == [1, 3]
