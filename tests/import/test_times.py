"""Which column is the time, and how it is read."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.command import Command
from support.importing import Importer, export, notes, utc

NOW = "--now=2027-01-01T00:00:00Z"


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


@pytest.mark.parametrize(
    ("times", "first"),
    [
        ([2025061708, 2025061709, 2025061710], utc(2025, 6, 17, 8)),
        ([1893010100, 2025061724], utc(1893, 1, 1)),
        ([1750147200, 1800010100], utc(2025, 6, 17, 8)),
    ],
)
def test_ten_digits_are_a_calendar_hour_where_an_epoch_would_be_years_ahead(importer, times, first):
    importer.load(column(*times), NOW)
    assert times_of(importer)[0] == first


def test_a_weather_service_export(importer):
    importer.load(export("yyyymmddhh.csv"), NOW)
    assert importer.stored()["time"].to_pylist() == [utc(2025, 6, 17, hour) for hour in (8, 9, 10)]


def test_a_windows_export(importer):
    assert "cannot tell what time '133946208000000000' is" in importer.error(export("filetime.csv"))


OTHER_COUNTS = {
    "FILETIME": [133946208000000000, 133946208600000000],
    ".NET ticks": [638857440000000000],
    "seconds since 1904": [3832992000],
    "yymmddHHMM": [2506170800],
    "yymmddHHMMSS": [250617080000],
    "ddmmyyyyHHMM": [170620250800],
    "yyyyjjjHH": [202516808],
    "yyyyjjjHHMMSS": [2025168080000],
    "yyyymmddHH and a stray": [2025061708, 0],
}


@pytest.mark.parametrize("counts", OTHER_COUNTS.values(), ids=OTHER_COUNTS)
def test_digits_that_may_be_another_count_are_a_question(importer, counts):
    assert "--time-unit" in importer.error(column(*counts), NOW)
    path = write_epochs(importer, *counts)
    assert "--time-unit" in importer.varve.error("import", "a.t", path, NOW)


def test_digits_that_fit_the_calendar_and_the_present_are_a_question(importer):
    assert "--time-format" in importer.error(column(2025061708), "--now=2034-06-01T00:00:00Z")


def test_a_pattern_does_not_guess_where_its_numbers_part(importer):
    assert "does not match" in importer.error(column("20250617 130"), "--time-format=%Y%m%d %H%M")


@pytest.mark.parametrize(
    ("name", "hour"),
    [("Time (GMT+02:00)", 6), ("Time [America/New_York]", 12), ("Time (yyyy/mm/dd)", 8)],
)
def test_a_zone_in_the_name_of_the_column_counts(importer, name, hour):
    importer.load(f"{name},v\n2025-06-17 08:00,1\n")
    assert times_of(importer, name) == [utc(2025, 6, 17, hour)]


def test_so_does_one_in_the_name_of_its_second_half(importer):
    importer.load("Date,Time (UTC-03:00),v\n2025-06-17,08:00,1\n")
    assert times_of(importer, "time") == [utc(2025, 6, 17, 11)]


def test_an_abbreviation_there_needs_the_zone(importer):
    text = "Time (CET),v\n2025-06-17 08:00,1\n"
    assert "--timezone" in importer.error(text)
    importer.load(text, "--timezone=+01:00")
    assert times_of(importer, "Time (CET)") == [utc(2025, 6, 17, 7)]


@pytest.mark.parametrize(("names", "apart"), [("Date,Time", ","), ("time", " ")])
def test_am_and_pm_in_a_column_of_their_own_are_not_passed_over(importer, names, apart):
    def file(hour):
        return f"{names},half,v\n1/13/2024{apart}{hour}:00:00,PM,2\n"

    assert "'half' seems to hold the AM and PM" in importer.error(file("01"))
    importer.load(file("13"))
    importer.load(file("02"), "--time-format=%m/%d/%Y %H:%M:%S")
    assert sorted(times_of(importer, "time")) == [utc(2024, 1, 13, 2), utc(2024, 1, 13, 13)]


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


@pytest.mark.parametrize(("minutes", "count"), [(15, 96), (15, 1), (60, 24), (60, 3)])
@pytest.mark.parametrize(
    ("header", "form"),
    [
        ("time", "2024-01-01 {}-{}"),
        ("time", "2024-01-01 {} - {}"),
        ("Date,Time", "2024-01-01,{}-{}"),
    ],
)
def test_a_period_is_read_as_its_start(importer, minutes, count, header, form):
    clocks = [divmod(i * minutes, 60) for i in range(count + 1)]
    texts = [f"{hour:02}:{minute:02}" for hour, minute in clocks]
    rows = "".join(form.format(*texts[i : i + 2]) + ",1\n" for i in range(count))
    importer.load(f"{header},v\n{rows}", "--time-column", header)
    assert importer.stored()["time"].to_pylist() == [utc(2024, 1, 1, *at) for at in clocks[:-1]]


def test_an_offset_after_minutes_is_no_period(importer):
    times = ["2024-01-01 00:00-05:00", "2024-01-01 01:00-05:00", "2024-07-01 00:00-04:00"]
    importer.load("time\n" + "\n".join(times))
    expected = [utc(2024, 1, 1, 5), utc(2024, 1, 1, 6), utc(2024, 7, 1, 4)]
    assert importer.stored()["time"].to_pylist() == expected


@pytest.mark.parametrize("name", ["time_utc", "Time (UTC)", "timeUtc", "GMT time"])
def test_a_column_named_utc_is_not_in_the_given_zone(importer, name):
    text = f"outcome,{name}\n2024-07-01 02:00,2024-07-01 00:00\n"
    importer.load(text, "--timezone=Europe/Berlin", "--time-column=outcome")
    assert importer.stored().to_pylist() == [dict.fromkeys(["outcome", name], utc(2024, 7, 1))]


def test_times_that_a_spreadsheet_mangled(importer):
    assert "spreadsheet has rounded" in importer.error("time,v\n1.70407E+12,1\n")
    text = "date,time,v\n2024-01-01 00:00:00,1899-12-30 13:00:00,1\n"
    assert "day zero" in importer.error(text, "--time-column=time")
    importer.load(text, "--time-column=date,time")
    assert importer.stored()["time"].to_pylist() == [utc(2024, 1, 1, 13)]
