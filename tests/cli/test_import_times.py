"""Which column is the time, and how it is read."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.command import Command
from support.importing import Importer, notes, utc


def column(*times):
    return "ts,v\n" + "".join(f'"{time}",{i}\n' for i, time in enumerate(times))


def times_of(importer, name="ts"):
    return importer.stored().sort_by("v")[name].to_pylist()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2024-05-02T07:45Z", utc(2024, 5, 2, 7, 45)),
        ("2024-05", utc(2024, 5, 1)),
        ("20240502", utc(2024, 5, 2)),
        ("20240502074500", utc(2024, 5, 2, 7, 45)),
        ("1700000000", utc(2023, 11, 14, 22, 13, 20)),
        ("1700000000.25", utc(2023, 11, 14, 22, 13, 20, 250_000)),
        ("1700000000001", utc(2023, 11, 14, 22, 13, 20, 1000)),
        ("1700000000000001", utc(2023, 11, 14, 22, 13, 20, 1)),
        ("1700000000000001000", utc(2023, 11, 14, 22, 13, 20, 1)),
    ],
)
def test_forms_that_need_no_option(importer, text, expected):
    importer.load(column(text))
    assert times_of(importer) == [expected]


def test_a_guessed_unit_is_reported_and_a_given_one_wins(importer):
    assert "milliseconds" in notes(importer.load(column(1700000000000), "--dry-run"))
    importer.load(column(1700000000), "--time-unit=ms")
    assert times_of(importer) == [utc(1970, 1, 20, 16, 13, 20)]


@pytest.mark.parametrize("times", [[45413], [1700000000, 1700000000000]])
def test_numbers_that_fit_no_one_unit(importer, times):
    assert "--time-unit" in importer.error(column(*times))


def test_the_last_row_decides_whether_the_day_is_first(importer):
    importer.load(column(*["01/02/2024"] * 30_000, "01/13/2024"))
    assert set(times_of(importer)) == {utc(2024, 1, 2), utc(2024, 1, 13)}


def test_an_undecided_day_order_names_the_option(importer):
    text = column("01/02/2024", "03/02/2024")
    message = importer.error(text)
    assert "line 2: column 'ts': '01/02/2024'" in message
    assert "--time-format" in message
    importer.load(text, "--time-format=dmy")
    assert times_of(importer) == [utc(2024, 2, 1), utc(2024, 2, 3)]


def test_both_day_orders_in_one_column(importer):
    assert "line 4" in importer.error(column("13/01/2024", "14/01/2024", "01/15/2024"))


def test_a_pattern(importer):
    pattern = "--time-format=%d-%b-%y %I.%M %p"
    importer.load(column("02-May-24 07.45 pm"), pattern)
    assert times_of(importer) == [utc(2024, 5, 2, 19, 45)]
    assert "does not match" in importer.error(column("13/01/2024"), pattern)
    assert "unknown directive" in importer.error(column("2024"), "--time-format=%Y%Q")


@pytest.mark.parametrize("flags", [[], ["--time-column=date,TIME"]])
def test_separate_date_and_time_columns(importer, flags):
    importer.load("Date;v;Time\n31.01.2024;1;24:00\n01.02.2024;2;7:45 PM\n", *flags)
    importer.load("Date;v;Time\n13.02.2024;3;00:10\n", *flags)
    assert importer.stored().column_names == ["time", "v"]
    expected = [utc(2024, 2, 1), utc(2024, 2, 1, 19, 45), utc(2024, 2, 13, 0, 10)]
    assert times_of(importer, "time") == expected
    assert "line 3" in importer.error("Date;v;Time\n13.02.2024;3;00:10\n14.02.2024;4;\n", *flags)


def test_nanoseconds_are_dropped_only_on_request(importer):
    text = column("2024-05-02T07:45:00Z", "2024-05-02T07:45:00.123456789Z")
    importer.load(text, "--truncate-times")
    message = importer.error(text)
    assert "line 3" in message
    assert "--truncate-times" in message
    assert times_of(importer)[1] == utc(2024, 5, 2, 7, 45, 0, 123456)


@pytest.mark.parametrize(
    "zone", ["Europe/Berlin", "America/New_York", "Australia/Lord_Howe", "Europe/Dublin"]
)
def test_zones_agree_with_zoneinfo(importer, zone):
    starts = [datetime(year, 1, 1) for year in (1944, 2024, 2050, 2600)]
    walls = [start + timedelta(minutes=30 * i) for start in starts for i in range(366 * 48)]
    report = importer.load(column(*walls), "--timezone", zone, "--chunk=year")
    info = ZoneInfo(zone)
    assert times_of(importer) == [wall.replace(tzinfo=info).astimezone(UTC) for wall in walls]
    assert "skipped" in notes(report)
    assert "showed twice" in notes(report)


def test_an_offset_beats_the_zone_and_the_host_changes_nothing(tmp_path):
    varve = Command(tmp_path / "warehouse", env={"TZ": "Asia/Tokyo", "LC_ALL": "de_DE.UTF-8"})
    importer = Importer(varve, tmp_path)
    importer.load(column("2024-05-02 07:45", "2024-05-02 07:45+01:00"), "--timezone=+05:30")
    assert times_of(importer) == [utc(2024, 5, 2, 2, 15), utc(2024, 5, 2, 6, 45)]
    assert "no time zone 'Mars/Olympus'" in importer.error(column(1), "--timezone=Mars/Olympus")


def test_choosing_the_time_column(importer):
    assert "'start' and 'end'" in importer.error("start,end\n2024-01-01,2024-01-02\n")
    assert "--no-time-column" in importer.error("id,name\n1700000000,a\n")
    assert "did you mean 'start'" in importer.error(
        "start,v\n2024-01-01,1\n", "--time-column=strat"
    )
    report = importer.load("built,timestamp\n2020-01-01,1700000000\n")
    assert "The time column is 'timestamp'" in notes(report)


BERLIN = ZoneInfo("Europe/Berlin")


def autumn_night(minutes):
    """What a logger writes while Berlin's clocks go back, as (UTC, wall clock)."""
    times = [utc(2024, 10, 26, 22) + timedelta(minutes=at) for at in range(0, 360, minutes)]
    return [(time, f"{time.astimezone(BERLIN):%Y-%m-%d %H:%M}") for time in times]


@pytest.mark.parametrize("minutes", [1, 15, 30, 60])
@pytest.mark.parametrize("layout", ["by time", "by series", "newest first"])
def test_both_passes_through_a_repeated_hour_are_kept(importer, minutes, layout):
    rows = [(time, name, wall) for time, wall in autumn_night(minutes) for name in "ab"]
    if layout == "by series":
        rows.sort(key=lambda row: row[1])
    if layout == "newest first":
        rows.reverse()
    padding = "x" * 2000  # Spreads the hour over several chunks of text.
    lines = [f"{wall},{name},{time.timestamp():.0f},{padding}\n" for time, name, wall in rows]
    report = importer.load(
        "ts,name,truth,pad\n" + "".join(lines), "--timezone=Europe/Berlin", "--series-key=name"
    )
    stored = importer.stored().to_pylist()
    assert len(stored) == len(rows)
    assert all(row["ts"].timestamp() == row["truth"] for row in stored)
    assert f"{120 // minutes} read as the earlier, {120 // minutes} as the later" in notes(report)


def test_late_resent_and_rejected_rows_are_no_step_of_the_clock(importer, tmp_path):
    clocks = ["00,1", "00,1", "20,oops", "20,3", "10,2", "50,4", "00,5", "50,6"]
    text = "ts,v\n" + "".join(f"2024-10-27 02:{clock}\n" for clock in clocks)
    importer.load(text, "--timezone=Europe/Berlin", "--dedup=last", "--rejects", tmp_path / "bad")
    found = [(f"{row['ts']:%H:%M}", row["v"]) for row in importer.stored().to_pylist()]
    assert found == [
        *[("00:00", 1), ("00:10", 2), ("00:20", 3), ("00:50", 4)],
        *[("01:00", 5), ("01:50", 6)],
    ]


def test_a_repeated_hour_in_no_telling_order_is_the_earlier(importer):
    walls = sorted(wall for _, wall in autumn_night(15))
    report = importer.load(column(*walls), "--timezone=Europe/Berlin", "--dedup=last")
    assert "8 read as the earlier, 0 as the later" in notes(report)
    assert report["tables"][0]["rows_replaced"] == 4


def write_epochs(importer, *counts):
    path = importer.folder / "in.parquet"
    pq.write_table(pa.table({"ts": counts, "v": range(len(counts))}), path)
    return path


@pytest.mark.parametrize(
    ("unit", "scale"), [("seconds", 1), ("milliseconds", 10**3), ("nanoseconds", 10**9)]
)
def test_integers_in_parquet_are_epochs(importer, unit, scale):
    path = write_epochs(importer, 1700000000 * scale, 1700000060 * scale)
    assert f"as {unit} since 1970" in notes(importer.varve.json("import", "a.t", path))
    assert importer.stored()["ts"].to_pylist() == [
        utc(2023, 11, 14, 22, 13, 20),
        utc(2023, 11, 14, 22, 14, 20),
    ]


def test_doubtful_epochs_in_parquet_need_a_flag(importer):
    varve = importer.varve
    path = write_epochs(importer, 1700000000, 1700000000000)
    assert "--time-unit" in varve.error("import", "a.t", path)
    path = write_epochs(importer, -1, 1500)
    assert "does not convert exactly" in varve.error("import", "a.t", path, "--time-unit=ns")
    varve("import", "a.t", path, "--time-unit=ns", "--truncate-times")
    assert sorted(importer.stored()["ts"].cast(pa.int64()).to_pylist()) == [-1, 1]


def test_a_spreadsheets_day_numbers_are_named(importer):
    assert "spreadsheet's day number" in importer.error(column(45425.3229166667, 45426))
