"""A date in one column, and its time of day in another."""

from datetime import date, time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.importing import export, utc


def times(importer, name="time"):
    return sorted(importer.stored()[name].to_pylist())


def hours(*hours):
    return [utc(2025, 6, 17, hour) for hour in hours]


@pytest.mark.parametrize("name", ["Reading Time", "<TIME>", "START TIME", "Godzina", "時刻"])
def test_a_time_of_day_is_known_by_its_values(importer, name):
    text = export("clock-name.csv").replace("Reading Time", name)
    importer.load(text, "--series-key=pump")
    importer.load(text.replace(",08:", ",11:").split("\n2025-06-17,09")[0])
    assert times(importer) == hours(8, 9, 10, 11)


def test_without_a_header(importer):
    importer.load(export("clock-headerless.csv"))
    assert times(importer) == hours(8, 9, 10)


def test_a_named_date_takes_the_time_next_to_it(importer, varve):
    text = export("clock-from-to.csv")
    assert "choose with --time-column" in importer.error(text)
    importer.load(text, "--series-key=meter", "--time-column=from date")
    importer.load(text.replace("08:", "09:"))
    assert [f"{at:%H:%M}" for at in times(importer, "From date")] == [
        *["08:00", "08:15", "09:00", "09:15"]
    ]


@pytest.mark.parametrize(
    "text",
    [
        "Date,Time,v\n20250617,08:00,1\n",
        "Date,Time,v\n2025-06-17 00:00:00,08:00,1\n",
        "Date,Time,v\n2025-06-17,10:00:00+02:00,1\n",
        "Date,Time,v\n17.06.2025,08.00.00,1\n",
        "Date,Time,Lap,v\n2025-06-17,08:00,01:30,1\n",
        "Kl,v,Dato\n8:00 AM,1,2025-06-17\n",
        '{"jour":"2025-06-17","moment":"08:00"}\n',
    ],
)
def test_other_layouts(importer, text):
    importer.load(text, name="in.txt")
    assert times(importer) == hours(8)


def test_dots_for_colons(importer):
    importer.load(export("clock-with-dots.csv"))
    assert times(importer) == hours(18, 19)


WHOLE_DAY = "Date,Óra\n" + "".join(f"2025-06-17,{hour}\n" for hour in range(24))


@pytest.mark.parametrize(
    ("text", "clock", "expected"),
    [
        (export("hour-number.csv"), "Hour", hours(1, 2, 3)),
        (WHOLE_DAY, "Óra", hours(*range(24))),
        ("Date,<TIME>\n20250617,0\n20250617,80000\n", "<TIME>", hours(0, 8)),
        ("Date,hhmm\n2025-06-17,0800\n", "hhmm", hours(8)),
        ("Date,From,To\n2025-06-17,08:00,09:00\n", "From", hours(8)),
    ],
    ids=["hours", "hours in any language", "hhmmss", "hhmm", "two"],
)
def test_a_doubt_is_a_question_whose_answer_works(importer, text, clock, expected):
    assert f"--time-column 'Date,{clock}'" in importer.error(text)
    importer.load(text, f"--time-column=Date,{clock}")
    assert times(importer) == expected


def test_a_period_is_not_read_as_a_time_with_an_offset(importer):
    assert "--time-column" in importer.error("Date,Time\n2025-06-17,08:00-08:15\n")


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ("Date,Sunrise\n2025-06-17,04:45\n", ["--time-column=Date,none"]),
        ("Date,Duration\n2025-06-17,04:45\n", []),
        ("Date,Hour\n2025-06-17,4\n", ["--series-key=Hour"]),
        ("Date,count\n2025-06-17,4\n", []),
    ],
)
def test_dates_that_stand_alone(importer, text, flags):
    importer.load(text, *flags)
    importer.load(text.replace("-17", "-18"))
    assert times(importer, "Date") == [utc(2025, 6, 17), utc(2025, 6, 18)]
    assert importer.stored().num_columns == 2


def test_parquet_with_a_date_and_a_time_is_a_question(importer, varve):
    path = importer.folder / "in.parquet"
    pq.write_table(pa.table({"day": [date(2025, 6, 17)], "at": [time(8)]}), path)
    assert "column 'at' may hold the time of day" in varve.error("import", "a.t", path)
    varve("import", "a.t", path, "--time-column=day")
    assert times(importer, "day") == hours(0)
