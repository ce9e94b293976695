"""Times that a change of the clocks showed twice, or skipped."""

import random
from datetime import timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest
import varve as library
from support.importing import export, notes, utc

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


ZONE = "--timezone=Europe/Berlin"
KEY = "--series-key=name"


def readings(rows):
    lines = (f"{wall},a,{time.timestamp():.0f}\n" for time, wall in rows)
    return "ts,name,truth\n" + "".join(lines)


def walls(*clocks, day="2024-10-27"):
    return "ts,name,v\n" + "".join(f"{day} {clock},a,{i}\n" for i, clock in enumerate(clocks))


def stored_clocks(importer):
    return [f"{time:%H:%M}" for time in importer.stored().sort_by("v")["ts"].to_pylist()]


def test_rows_sorted_by_the_wall_clock(importer):
    importer.load(export("repeated-hour-sorted.csv"), "--series-key=meter", ZONE)
    rows = importer.stored().sort_by("ts")
    assert rows["kwh"].to_pylist() == [1, 2, 8, 4, 16, 32]
    assert rows["ts"][3].as_py() == utc(2025, 10, 26, 1)


@pytest.mark.parametrize("minutes", [15, 60])
@pytest.mark.parametrize("flags", [[], ["--follow"]])
def test_each_pass_in_a_command_of_its_own(importer, varve, minutes, flags):
    night = autumn_night(minutes)
    change = utc(2024, 10, 27, 1)
    for part in [row for row in night if row[0] < change], [r for r in night if r[0] >= change]:
        varve("import", "a.t", "-", KEY, ZONE, *flags, input=readings(part))
    assert varve.rows("SELECT count(*), bool_and(epoch(ts) = truth) FROM a.t") == [
        [str(len(night)), "true"]
    ]


@pytest.mark.parametrize(
    "clocks",
    [
        ["02:00", "02:30"],
        ["02:30", "02:30"],
        ["01:20", "02:00", "02:20", "02:40", "03:00"],
        ["01:30", "02:00", "02:00", "02:30"],
        ["00:05", "02:15", "07:00"],
        ["02:00", "02:30", "03:00", "01:30", "02:00", "02:30"],
    ],
    ids=" ".join,
)
def test_rows_that_do_not_tell_are_a_question(importer, varve, clocks):
    message = importer.error(walls(*clocks), KEY, ZONE)
    assert "2024-10-27T02:" in message
    assert "--clock-change" in message
    varve.error("info", "a.t")


@pytest.mark.parametrize(("side", "hour"), [("before", "00"), ("after", "01")])
def test_the_pass_can_be_given(importer, side, hour):
    importer.load(walls("02:00", "02:30"), KEY, ZONE, "--clock-change", side)
    assert stored_clocks(importer) == [f"{hour}:00", f"{hour}:30"]


def test_any_cut_of_the_night_is_read_rightly_or_refused(tmp_path):
    lake = library.Lake(tmp_path / "warehouse")
    rng = random.Random(11)
    path = tmp_path / "in.csv"
    options = {"timezone": "Europe/Berlin", "series_key": "name", "dry_run": True}
    answered = 0
    for _ in range(300):
        night = autumn_night(rng.choice([10, 15, 20, 30, 40, 45, 60, 90, 120]))
        near = [i for i, (_, wall) in enumerate(night) if " 02:" in wall]
        start = rng.randint(max(near[0] - 2, 0), near[-1])
        rows = night[start : start + rng.randint(1, 5)]
        rows = rows[:: rng.choice([1, -1])]
        path.write_text(readings(rows))
        try:
            report = lake.import_files("a.t", path, **options)
        except library.InvalidError as error:
            assert "--clock-change" in str(error)
            continue
        found = [row[0] for row in report["tables"][0]["preview"]]
        assert found == [f"{time:%Y-%m-%dT%H:%M:%SZ}" for time, _ in rows], readings(rows)
        answered += 1
    assert answered > 100


def test_other_columns_of_times_have_both_passes_too(importer):
    night = autumn_night(30)
    lines = [f"{a},{b},a\n" for (_, a), (_, b) in pairwise(night)]
    importer.load("ts,until,name\n" + "".join(lines), KEY, ZONE)
    rows = importer.stored().to_pylist()
    assert [row["until"] - row["ts"] for row in rows] == [timedelta(minutes=30)] * len(lines)


@pytest.mark.parametrize("row", ['"at":"2024-10-27 02:30"', '"in":{"at":"2024-10-27 02:30"}'])
def test_a_lone_repeated_time_in_another_column_is_a_question(importer, row):
    text = '{"ts":"2024-11-01 08:00",' + row + "}\n"
    assert "--clock-change" in importer.error(text, ZONE, name="in.jsonl")


@pytest.mark.parametrize(("now", "expected"), [("00:16", "00:15"), ("01:16", "01:15")])
def test_a_feed_that_starts_within_the_hour_goes_by_the_clock(importer, varve, now, expected):
    flags = [KEY, ZONE, "--follow", f"--now=2024-10-27T{now}:00Z"]
    varve("import", "a.t", "-", *flags, input=walls("02:15"))
    assert stored_clocks(importer) == [expected]


def test_a_skipped_time_does_not_replace_a_real_one(importer):
    text = walls("01:30", "02:30", "03:30", day="2024-03-31")
    message = importer.error(text, KEY, ZONE)
    assert "line 3" in message
    assert "skipped" in message
    importer.load(walls("01:45", "02:00", day="2024-03-31"), KEY, ZONE, "--clock-change=before")
    assert stored_clocks(importer) == ["00:45", "01:00"]


def test_a_day_whose_midnight_was_skipped(importer):
    importer.load("ts,name\n2017-10-15,a\n", KEY, "--timezone=America/Sao_Paulo")
    assert importer.stored()["ts"].to_pylist() == [utc(2017, 10, 15, 3)]


@pytest.mark.parametrize(("count", "varies"), [(11, True), (11, False), (12, True)])
def test_exports_that_overlap_in_the_repeated_hour_invent_no_rows(importer, count, varies):
    rows = [f"2024-10-27 {i // 4:02}:{i % 4 * 15:02},{i * varies}\n" for i in range(count)]
    text = "time,v\n" + "".join(rows + rows[8:])
    assert "--clock-change" in importer.error(text, "--timezone=Europe/Berlin")
    importer.load(text, "--timezone=Europe/Berlin", "--clock-change=before")
    assert len(set(importer.stored()["time"].to_pylist())) == count


def test_steady_values_still_have_both_passes(importer):
    rows = [f"2024-10-27 {i // 4:02}:{i % 4 * 15:02},0\n" for i in range(12)]
    importer.load("time,v\n" + "".join(rows + rows[8:]), "--timezone=Europe/Berlin")
    assert len(set(importer.stored()["time"].to_pylist())) == 16
