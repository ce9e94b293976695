"""Backups: what they hold, how little they copy, and what they refuse to destroy."""

import contextlib
import random
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
import varve
from support import seaweed as s3
from support.command import Command
from support.delta_readers import delta_rs
from support.engines import (
    duckdb_scan,
    pyiceberg_create,
    pyiceberg_open,
    pyiceberg_publish,
    rows_of,
)
from support.upkeep import (
    KEEP_NOTHING,
    SCHEMA,
    START,
    all_files,
    create,
    data_files,
    folder_of,
    readings,
    reopen,
)


@pytest.fixture
def here(tmp_path):
    return tmp_path / "here"


@pytest.fixture
def there(tmp_path):
    return tmp_path / "there"


def back_up(source, target, *names, **options):
    """The outcomes by name."""
    report = varve.Lake(source).backup(varve.Lake(target), *names, **options)
    return {each["name"]: each["outcome"] for each in report}


def rows(warehouse, **options):
    return rows_of(reopen(warehouse).scan(**options), SCHEMA)


def change_at_random(table, chance, step):
    device = chance.choice(["a", "b", "ü/c"])
    first = chance.randrange(4000)
    match chance.randrange(10):
        case 0:
            table.delete(series={"device": device}, end=START + timedelta(minutes=first))
        case 1:
            table.update({"value": -step}, series={"device": device})
        case 2:
            table.maintain()
        case 3:
            table.tag(f"tag-{step}")
        case 4:
            table.rollback(chance.choice(table.history())["snapshot_id"])
        case _:
            table.append(readings(range(first // 50 * 50, 4400, 50), step, device), maintain=False)


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(1, 6))]
)
def test_it_follows_any_history_and_other_engines_read_it(here, there, seed, version):
    chance = random.Random(seed)
    table = create(here, iceberg_version=version, **KEEP_NOTHING | {"max_snapshots": 4})
    table.append(readings(range(0, 4400, 50)))
    for step in range(40):
        change_at_random(table, chance, step)
        if chance.random() < 0.4:
            back_up(here, there)
            assert rows(there) == rows(here)
    back_up(here, there)
    assert back_up(here, there) == {"test.t": "unchanged"}
    snapshots = {
        each["snapshot_id"]: rows(here, at=each["snapshot_id"]) for each in table.history()
    }
    current = rows(here)
    assert len(data_files(there)) <= 2 * len(data_files(here))
    shutil.rmtree(here)

    assert {each: rows(there, at=each) for each in snapshots} == snapshots
    assert reopen(there).check()["problems"] == []
    assert rows_of(duckdb_scan(folder_of(there)), SCHEMA) == current
    assert rows_of(pyiceberg_open(folder_of(there)).scan().to_arrow(), SCHEMA) == current


def test_only_what_is_new_is_written(here, there):
    table = create(here)
    for day in range(5):
        table.append(readings([1440 * day]), maintain=False)
    back_up(here, there)
    before = {path: path.stat().st_mtime_ns for path in all_files(there)}
    table.append(readings([1440 * 9]), maintain=False)

    (report,) = table.lake.backup(varve.Lake(there))
    assert (report["outcome"], report["files"]) == ("updated", 1)
    new = sorted(path.suffix for path in all_files(there) - before.keys())
    assert new == [".avro", ".avro", ".json", ".parquet"]
    assert [p.name for p in before if p.stat().st_mtime_ns != before[p]] == ["version-hint.text"]


def test_a_warehouse_is_saved_under_load_destroyed_and_restored(here, there):
    """Rows expire all the while, so most figures are in the rollup alone."""
    table = create(here, now=START, retention="2d", chunk="day", **KEEP_NOTHING)
    table.lake.create_rollup("test.daily", "test.t", {"n": "count"}, every="1d")
    table.lake.sql("CREATE SCHEMA empty; CREATE VIEW test.total AS SELECT sum(n) n FROM test.daily")
    days = 25

    def write():
        for day in range(days):
            writer = reopen(here, START + timedelta(days=day))
            writer.append(readings(range(1440 * day, 1440 * day + 10)), batch_id=str(day))
            writer.maintain()

    def count(warehouse):
        """Each day that the copy has heard of is whole, by the table or by the rollup."""
        lake = varve.Lake(warehouse)
        by_day = "SELECT ts::DATE d, count(*) n FROM test.t GROUP BY d"
        found = lake.sql(f"{by_day} UNION SELECT bucket::DATE, n FROM test.daily ORDER BY d")
        assert found["d"].to_pylist() == [START.date() + timedelta(n) for n in range(len(found))]
        assert set(found["n"].to_pylist()) <= {10}
        return len(found)

    writer = threading.Thread(target=write)
    writer.start()
    while writer.is_alive():
        # Files get no grace here, so on a busy machine the writer can outrun every try.
        with contextlib.suppress(varve.NotFoundError, varve.ConflictError):
            back_up(here, there)
            count(there)
    back_up(here, there)
    kept = rows(here)
    figures = rows_of(varve.Lake(here).table("test.daily").scan())
    shutil.rmtree(here)

    assert set(back_up(there, here).values()) == {"created"}
    restored = reopen(here, START + timedelta(days=days))
    assert (rows(here), count(here)) == (kept, days)
    assert len(kept) < 50
    assert rows_of(restored.lake.table("test.daily").scan()) == figures
    assert "empty" in restored.lake.namespaces()
    assert restored.append(readings([0]), batch_id="3").duplicate
    restored.append(readings(range(1440 * days, 1440 * days + 10)))
    restored.maintain()
    assert restored.lake.sql("FROM test.total")["n"][0].as_py() == 10 * (days + 1)
    assert back_up(here, there)["test.daily"] == "updated"
    assert count(there) == days + 1


def test_runs_at_once_leave_a_backup_that_the_next_can_follow(here, there):
    table = create(here)

    def write_and_back_up(minute):
        table.append(readings([minute]))
        back_up(here, there)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(write_and_back_up, range(18)))
    back_up(here, there)
    assert rows(there) == rows_of(readings(range(18)))
    assert reopen(there).check()["problems"] == []


def test_a_killed_run_is_taken_up_again(here, there):
    table = create(here, chunk="hour")
    table.append(readings(range(0, 60 * 300, 60)))
    with subprocess.Popen([*Command(here).prefix, "backup", there]) as process:
        while process.poll() is None and not any(there.glob("test/t/data/*/*.parquet")):
            pass
        process.kill()

    # As a loss of power may leave it.
    copied = list(there.glob("test/t/data/*/*.parquet"))
    if not varve.Lake(there).tables():
        copied[0].write_bytes(bytes(copied[0].stat().st_size))
        (report,) = table.lake.backup(varve.Lake(there))
        assert report["files"] == 300 - len(copied) + 1
    assert rows(there) == rows(here)
    assert reopen(there).check()["problems"] == []


def test_lost_files_come_back_and_damaged_ones_when_told(here, there):
    create(here).append(readings([0, 1440, 2880]))
    expected = rows(here)
    back_up(here, there)
    data_files(here)[0].unlink()
    next(folder_of(here).glob("metadata/snap-*")).unlink()
    assert back_up(there, here) == {"test.t": "updated"}
    assert rows(here) == expected

    damaged = data_files(there)[1]
    damaged.write_bytes(bytes(damaged.stat().st_size))
    with pytest.raises(varve.CorruptError, match="the source is damaged"):
        back_up(there, here, replace=True)
    assert back_up(here, there, replace=True) == {"test.t": "updated"}
    assert rows(there) == expected


def test_a_source_that_has_lost_a_file_leaves_the_backup_as_it_was(here, there):
    table = create(here)
    table.append(readings([0]))
    back_up(here, there)
    expected = rows(here)
    table.append(readings([1440]))
    data_files(here)[1].write_bytes(b"PAR1")
    with pytest.raises(varve.CorruptError, match="does not have the size"):
        back_up(here, there)
    assert rows(there) == expected


@pytest.mark.parametrize("is_first", [True, False])
@pytest.mark.parametrize("place", ["page", "footer"])
def test_a_damaged_file_is_not_taken(here, there, is_first, place):
    table = create(here)
    table.append(readings([0]))
    if not is_first:
        back_up(here, there)
    before = set(data_files(here))
    table.append(readings(range(1440, 1440 + 300)), maintain=False)
    (path,) = set(data_files(here)) - before
    content = bytearray(path.read_bytes())
    column = pq.read_metadata(path).row_group(0).column(1)
    page_end = (
        column.dictionary_page_offset or column.data_page_offset
    ) + column.total_compressed_size
    content[page_end - 1 if place == "page" else -40] ^= 1
    path.write_bytes(content)

    with pytest.raises(varve.CorruptError, match=f"the source is damaged: .*{path.name}"):
        back_up(here, there)
    assert not varve.Lake(there).tables() if is_first else len(rows(there)) == 1


@pytest.mark.slow
def test_damaged_batch_ids_are_not_taken(here, there):
    table = create(here, **KEEP_NOTHING)
    for number in range(514):
        table.append(
            readings([]),
            batch_id=str(number),
            commit=varve.CommitOptions(
                bookmark="n",
                bookmark_from=str(number - 1) if number else None,
                bookmark_to=str(number),
            ),
        )
    (path,) = folder_of(here).glob("metadata/_batch-ids/*")
    path.write_bytes(bytes(path.stat().st_size))
    with pytest.raises(varve.CorruptError, match="is damaged"):
        back_up(here, there)


@pytest.mark.parametrize("replace", [False, True])
def test_a_lost_rollup_comes_back_to_a_table_that_has_moved_on(here, there, replace):
    table = create(here, now=START, retention="2d", chunk="day", **KEEP_NOTHING)
    table.append(readings(range(10)))
    table.lake.create_rollup("test.daily", "test.t", {"n": "count"}, every="1d")
    back_up(here, there)
    table.lake.drop_rollup("test.daily")
    for day in range(1, 6):
        table = reopen(here, START + timedelta(days=day))
        table.append(readings(range(1440 * day, 1440 * day + 3)))
        table.maintain()
    table.delete(start=START + timedelta(days=5, minutes=2))
    kept = rows(here)

    outcomes = varve.Lake(there).backup(table.lake, "test.daily", replace=replace)
    assert [each["outcome"] for each in outcomes] == ["kept", "created"]
    table.maintain()
    assert rows(here) == kept
    assert table.lake.sql("SELECT n FROM test.daily ORDER BY bucket")["n"].to_pylist() == [
        10,
        3,
        3,
        2,
    ]
    assert table.lake.sql("SELECT count(*) n FROM test.t GROUP BY device")["n"].to_pylist() == [8]


def test_a_rollup_does_not_go_to_a_table_with_another_history(here, there):
    create(here).lake.create_rollup("test.daily", "test.t", {"n": "count"}, every="1d")
    back_up(here, there)
    reopen(there).append(readings([1]))
    varve.Lake(there).refresh_rollup("test.daily")
    varve.Lake(here).drop_rollup("test.daily")
    reopen(here).append(readings([2]))
    with pytest.raises(varve.ExistsError):
        back_up(there, here, "test.daily", replace=True)
    assert varve.Lake(here).tables() == ["test.t"] and rows(here) == rows_of(readings([2]))


@pytest.mark.parametrize("page_bytes", [4096, 2**25])
def test_large_files_of_another_engine_are_checked_too(here, there, page_bytes):
    """A column takes several reads, and so may one page."""
    numbers = pa.table({"n": pc.random(1_300_000, initializer=1)})
    theirs = pyiceberg_create(here, numbers.schema)
    path = folder_of(here) / "data" / "theirs.parquet"
    path.parent.mkdir()
    options = {"compression": "none", "use_dictionary": False, "write_page_checksum": True}
    sizes = {"data_page_size": page_bytes, "row_group_size": 2**21, "max_rows_per_page": 2**21}
    pq.write_table(numbers, path, **options, **sizes)
    theirs.add_files([path.as_uri()])
    pyiceberg_publish(theirs)
    assert back_up(here, there) == {"test.t": "created"}

    with path.open("r+b") as file:
        file.seek(10_000_000)
        file.write(b"damage")
    with pytest.raises(varve.CorruptError, match="the source is damaged"):
        back_up(here, there.with_name("second"))


def written_there(here, there):
    reopen(there).append(readings([7]))


def altered_there(here, there):
    reopen(there).add_column("note", "string")


def made_again(here, there):
    varve.Lake(here).drop_table("test.t")
    create(here).append(readings([7]))


def go_back(here, there, copy):
    """And then write, until no snapshot is left to compare."""
    older = here.with_name("older")
    copy(here, older)
    reopen(here).append(readings([7]))
    back_up(here, there)
    shutil.rmtree(here)
    copy(older, here)
    for minute in range(10, 14):
        reopen(here).append(readings([minute]))
    reopen(here).maintain()


def restored_from_an_older_backup(here, there):
    go_back(here, there, back_up)


def put_back_from_a_copy_of_the_disk(here, there):
    go_back(here, there, shutil.copytree)


@pytest.mark.parametrize(
    ("cause", "words"),
    [
        (written_there, "has commits of its own"),
        (altered_there, "has commits of its own"),
        (made_again, "another table of the same name"),
        (put_back_from_a_copy_of_the_disk, "commits that the source lacks"),
        (restored_from_an_older_backup, "commits that the source lacks"),
    ],
)
def test_a_table_with_something_to_lose_is_replaced_only_when_told(here, there, cause, words):
    create(here, **KEEP_NOTHING).append(readings([0]))
    back_up(here, there)
    cause(here, there)
    varve.Lake(here).create_table("test.unharmed", "n:int")
    before = rows_of(reopen(there).scan())

    assert words in Command(here).error("backup", there)
    assert rows_of(reopen(there).scan()) == before
    assert "test.unharmed" in varve.Lake(there).tables()
    Command(here)("backup", there, "--replace")
    assert rows_of(reopen(there).scan()) == rows_of(reopen(here).scan())
    assert back_up(here, there)["test.t"] == "unchanged"


def test_restoring_undoes_no_later_write_but_brings_back_those_made_meanwhile(here, there):
    create(here).append(readings([0]))
    back_up(here, there)
    reopen(there).append(readings([0, 1], 5.0))
    assert back_up(there, here) == {"test.t": "updated"}
    assert rows(here) == rows_of(readings([0, 1], 5.0))

    reopen(here).append(readings([2]))
    with pytest.raises(varve.ExistsError, match="commits of its own"):
        back_up(there, here)
    assert back_up(here, there) == {"test.t": "updated"}
    assert len(rows(there)) == 3


def test_what_the_source_lost_is_kept(here, there, tmp_path):
    lake = varve.Lake(here)
    lake.sql(
        "USE default; CREATE VIEW v AS SELECT 1; CREATE TABLE a (n INT); CREATE TABLE b (n INT)"
    )
    back_up(here, there)
    lake.sql("DROP VIEW v; DROP TABLE b")
    assert back_up(here, there) == {
        "default.a": "unchanged",
        "default.b": "kept",
        "default.v": "kept",
    }
    with pytest.raises(varve.NotFoundError, match="no tables"):
        back_up(tmp_path / "unmounted", there)


def test_a_source_that_cannot_be_written_to_is_followed_too(here, there, tmp_path):
    table = create(here)
    for minute in range(2):
        table.append(readings([minute]))
        moved = shutil.copytree(here, tmp_path / str(minute))
        back_up(moved, there)
        assert rows(there) == rows(here)
    with pytest.raises(varve.ExistsError, match="commits that the source lacks"):
        back_up(tmp_path / "0", there)


def test_a_view_follows_unless_it_was_changed_there(here, there):
    def define(warehouse, n):
        varve.Lake(warehouse).sql(f"CREATE OR REPLACE VIEW test.v AS SELECT {n} AS n")

    for n, outcome in [(1, "created"), (1, "unchanged"), (2, "updated")]:
        define(here, n)
        assert back_up(here, there) == {"test.v": outcome}
        assert Command(there).rows("FROM test.v") == [[str(n)]]
        if n == 1:
            back_up(here, here.with_name("older"))
    with pytest.raises(varve.ExistsError, match="is newer"):
        back_up(here.with_name("older"), there)
    define(there, 3)
    with pytest.raises(varve.ExistsError, match="changes of its own"):
        back_up(here, there)


def test_a_rollup_and_its_table_go_together(here, there):
    lake = create(here).lake
    lake.create_rollup("test.daily", "test.t", {"n": "count"}, every="1d")
    lake.create_table("test.other", "n:int")
    report = Command(here).json("backup", there, "test.daily")
    assert [each["name"] for each in report["tables"]] == ["test.t", "test.daily"]
    assert "does not exist" in Command(here).error("backup", there, "test.typo")
    assert "within the other" in Command(here).error("backup", here / "inner")


def test_a_published_table_is_published_there_too(here, there):
    table = create(here)
    table.append(readings([0]))
    table.publish_delta()
    back_up(here, there)
    table.append(readings([1]))
    assert back_up(here, there) == {"test.t": "updated"}
    assert rows_of(delta_rs(folder_of(there)), SCHEMA) == rows_of(readings([0, 1]))


def test_to_a_bucket_and_back(here, there, seaweed):
    table = create(here, **KEEP_NOTHING)
    keys = {"aws_access_key_id": s3.KEY_ID, "aws_secret_access_key": s3.SECRET}
    options = keys | {"aws_endpoint": seaweed.endpoint, "aws_allow_http": "true"}
    bucket = varve.Lake(f"s3://{seaweed.new_folder()}", storage_options=options)
    for value in range(3):
        table.append(readings(range(value, 3000, 100 - 50 * (value % 2)), value))
        table.append(readings([0], value + 0.5), maintain=False)
        table.lake.backup(bucket)
    bucket.backup(varve.Lake(there))
    assert rows(there) == rows(here)
