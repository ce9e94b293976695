"""The explorer, in headless Chromium. An error in the page, or of its policy, fails a test."""

import contextlib
import csv
import gzip
import json
import re
import shutil
import time
from datetime import UTC, datetime
from urllib.parse import parse_qs, urlencode
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from playwright.sync_api import expect, sync_playwright
from stream.iggy_broker import IggyStandIn
from support.command import Command
from support.server import Server, eventually

pytestmark = pytest.mark.peers

QUIET = """--disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync"""
EXPECTED = re.compile("Failed to load resource|Canvas2D: Multiple readback")
HOSTILE = "<img src=x onerror=alert(1)>'); DROP TABLE plant.sensor; --\"\\"

# Three years, by the hour. "b" misses the middle one, and "a" has a spike of one millisecond.
LAKE = """
CREATE TABLE plant.sensor (device STRING, ts TIMESTAMPTZ, value DOUBLE)
  WITH (time_column = 'ts', series_key = 'device', chunk_interval = '1 year');
INSERT INTO plant.sensor SELECT device, TIMESTAMPTZ '2021-01-01' + INTERVAL (i) HOUR, i % 10
  FROM range(26280) hours(i), (VALUES ('a'), ('b'), ('silent')) devices(device)
  WHERE device = 'a' OR (device = 'b' AND i NOT BETWEEN 8760 AND 17520) OR i < 100;
INSERT INTO plant.sensor
  VALUES ('a', '2022-07-01 12:00:00.001', 999), ('a', '2022-07-01 12:00:00.002', 1);
CREATE MATERIALIZED ROLLUP plant.daily AS
  SELECT time_bucket(INTERVAL '1 day', ts) AS day, device, max(value) AS peak
  FROM plant.sensor GROUP BY ALL;
CREATE VIEW plant.spikes AS SELECT * FROM plant.sensor WHERE value > 100;
"""


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=QUIET.split()
        )


@pytest.fixture(scope="module")
def plant(tmp_path_factory):
    command = Command(tmp_path_factory.mktemp("explorer") / "warehouse")
    command("sql", LAKE)
    with Server(command) as server:
        yield server


@pytest.fixture
def visit(browser, plant):
    """Opens a view, with the admin's token unless another or None is given."""
    contexts, faults, addresses = [], [], []

    def visit(view=(), *, server=plant, token=..., **options):
        token = server.token if token is ... else token
        contexts.append(browser.new_context(timezone_id="UTC", **options))
        page = contexts[-1].new_page()
        page.statements = []

        def note(request):
            addresses.append(request.url)
            if not request.url.startswith(server.url):
                faults.append(request.url)
            if "/api/sql" in request.url:
                page.statements.append(request.post_data)

        page.on("request", note)
        page.on("framenavigated", lambda frame: addresses.append(frame.url))
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("console", lambda line: EXPECTED.match(line.text) or faults.append(line.text))
        page.goto(f"{server.url}/#{urlencode(view, doseq=True)}")
        if token:
            page.get_by_label("Token").fill(token)
            page.keyboard.press("Enter")
            expect(page.get_by_role("link", name="Import", exact=True)).to_be_visible()
        return page

    yield visit
    for context in contexts:
        context.close()
    assert not faults
    assert not any(plant.token in address for address in addresses)


def chart_of(*series, table="plant.sensor", **others):
    keys = [json.dumps([each], separators=(",", ":"), ensure_ascii=False) for each in series]
    return {"table": table, "series": keys} | others


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def settled(page):
    expect(page.locator(".chart[aria-busy=false] .pane").first).to_be_visible()
    return {name: values[0] for name, values in parse_qs(page.url.partition("#")[2]).items()}


def span_s(page):
    view = settled(page)
    return (
        datetime.fromisoformat(view["to"]) - datetime.fromisoformat(view["from"])
    ).total_seconds()


def ink(page):
    """For each twentieth of the plot's width, the highest coloured pixel: 0 at the top, 1 at the
    bottom, or None."""
    return page.evaluate("""() => {
        const canvas = document.querySelector(".pane canvas");
        const area = document.querySelector(".u-over");
        const { offsetLeft: x, offsetTop: y, clientWidth: w, clientHeight: h } = area;
        const { data } = canvas.getContext("2d").getImageData(x, y, w, h);
        const tops = Array(20).fill(null);
        for (let i = 0; i < w * h; i++) {
            const rgb = data.subarray(4 * i, 4 * i + 3);
            if (data[4 * i + 3] > 60 && Math.max(...rgb) - Math.min(...rgb) > 80)
                tops[Math.floor(((i % w) / w) * 20)] ??= i / w / h;
        }
        return tops;
    }""")


def run(page, sql):
    page.get_by_label("SQL").fill(sql)
    page.keyboard.press("Control+Enter")


def drop(page, name, data):
    page.evaluate(
        """([name, bytes]) => {
            const dataTransfer = new DataTransfer();
            dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
            document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
        }""",
        [name, list(data)],
    )


def test_signing_in_and_the_tables(visit, plant):
    page = visit(token=None)
    page.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_have_text("the token is not known")
    token = plant.command("token", "add", "brief", "--access", "read").strip()
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")

    [[rows]] = plant.rows("SELECT count(*) FROM plant.sensor")
    card = page.get_by_role("link", name="plant.sensor")
    expect(card).to_contain_text(f"Rows{int(rows) / 1000:.1f}KSeries3")
    expect(card).to_contain_text(re.compile("2021-01-01 to 2023-12-31newest .* ago1 quiet series"))
    page.keyboard.press("/")
    page.keyboard.type("spik")
    expect(card).to_be_hidden()
    page.get_by_role("link", name="plant.spikes").click()
    expect(page.get_by_role("cell", name="999")).to_be_visible()

    plant.command("token", "drop", "brief")
    eventually(lambda: plant.request("GET", "/api", token=token).status == 401)
    button(page, "Run").click()
    expect(page.get_by_role("alert")).to_contain_text("no longer takes your token")


def test_empty_and_failing_states(visit, serve):
    server = serve("--no-auth")
    page = visit(server=server)
    expect(page.get_by_text("No tables yet")).to_be_visible()
    page.goto(f"{server.url}/#table=a.b")
    expect(page.get_by_text("There is no table a.b")).to_be_visible()
    server.stop()
    page.get_by_role("link", name="See the tables").click()
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")


def test_a_spike_shows_from_years_to_milliseconds(visit):
    page = visit(chart_of("a"))
    years = span_s(page)
    tops = ink(page)
    assert tops[9] < 0.1 and all(top > 0.85 for top in tops[:9] + tops[11:])
    assert sum("m4(" in sql for sql in page.statements) == 1

    box = page.locator(".u-over").bounding_box()
    page.mouse.move(box["x"] + 0.4 * box["width"], box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + 0.6 * box["width"], box["y"] + 50)
    page.mouse.up()
    assert span_s(page) == pytest.approx(years / 5, rel=0.02)
    assert sum("m4(" in sql for sql in page.statements) == 2
    expect(page.locator(".legend")).to_have_text("a0 to 999")

    for label, text in ("From", "2022-07-01 11:59:59.998"), ("To", "2022-07-01 12:00:00.004"):
        page.get_by_label(label, exact=True).fill(text)
        page.keyboard.press("Enter")
    assert span_s(page) == pytest.approx(0.006)
    page.locator(".u-over").hover()
    expect(page.locator(".readout")).to_have_text("2022-07-01 12:00:00.001a999")
    assert None not in ink(page)

    page.mouse.wheel(0, 400)
    expect(page.get_by_label("To", exact=True)).to_have_value("2022-07-01 12:00:00.009")
    before = settled(page)
    page.locator(".chart").press("ArrowRight")
    assert settled(page)["from"] > before["from"]
    page.keyboard.press("0")
    expect(page.get_by_label("From")).to_have_value("2021-01-01 00:00:00")
    for _ in range(14):
        page.keyboard.press("-")
    assert settled(page)["to"].startswith("9900")
    expect(page.locator(".overlay")).to_be_empty()


def test_gaps_are_gaps_and_the_address_holds_the_view(visit):
    page = visit(chart_of("a"))
    page.locator(".series-list [aria-pressed=true]").click()
    expect(page.get_by_text("Choose series to chart")).to_be_visible()
    page.get_by_placeholder("Search 3 series").press("ArrowDown")
    for key in ("ArrowDown", "Space"):
        page.keyboard.press(key)
    assert settled(page)["series"] == '["b"]'
    assert [top is None for top in ink(page)] == [False] * 7 + [True] * 6 + [False] * 7

    page.get_by_label("Time zone").select_option("Asia/Tokyo")
    expect(page.get_by_label("From")).to_have_value("2021-01-01 09:00:00")
    button(page, "1d").click()
    expect(page.get_by_label("From")).to_have_value("2023-12-31 08:00:00")
    view, drawn = settled(page), ink(page)
    other = visit(view)
    assert (settled(other), ink(other)) == (view, drawn)

    other.get_by_role("button", name="Open these rows").click()
    expect(other.get_by_role("status")).to_contain_text("24 rows")


def test_a_reading_that_is_no_number_hides_no_spike(visit, plant):
    plant.command(
        "sql",
        """CREATE TABLE odd.floats WITH (time_column = 'ts') AS
        SELECT to_timestamp(i) AS ts,
          (CASE i % 9000 WHEN 1 THEN 'nan' WHEN 2 THEN '77' WHEN 3 THEN '-inf'
          WHEN 4 THEN '-5' ELSE '1' END)::DOUBLE AS value FROM range(50000) seconds(i)""",
    )
    expect(visit({"table": "odd.floats"}).locator(".legend")).to_have_text("value-5 to 77")


def test_times_follow_the_zone_when_its_clocks_change(visit):
    page = visit(token=None)
    for zone in ("Europe/Berlin", "Australia/Lord_Howe", "Asia/Kathmandu", "America/St_Johns"):
        start = int(datetime(2024, 1, 1, tzinfo=UTC).timestamp())
        times = list(range(start, start + 366 * 86400, 86400 - 1234))
        stamps, marks = page.evaluate(
            """async ([zone, times]) => {
                const time = await import("./web/time.js");
                history.replaceState(null, "", `#zone=${zone}`);
                time.adoptZone();
                return [times.map((each) => time.stamp(each * 1000)),
                        time.ticks(times[0] * 1000, times.at(-1) * 1000, 400)];
            }""",
            [zone, times],
        )
        local = [datetime.fromtimestamp(each, ZoneInfo(zone)) for each in times]
        assert stamps == [f"{each:%Y-%m-%d %H:%M:%S}" for each in local]
        days = [datetime.fromtimestamp(each / 1000, ZoneInfo(zone)) for each in marks]
        assert {f"{each:%H:%M}" for each in days} == {"00:00"}
        assert len(days) == (local[-1].date() - local[0].date()).days


def test_live_mode_shows_new_readings(visit, plant):
    plant.post("live.flow", {"value": 1.5})
    page = visit({"table": "live.flow"})
    button(page, "Live").click()
    assert settled(page)["live"]
    plant.post("live.flow", {"value": 7.5, "time": time.time()})
    expect(page.locator(".legend")).to_contain_text("1.5 to 7.5")
    button(page, "Earlier").click()
    expect(button(page, "Live")).to_have_attribute("aria-pressed", "false")


def test_many_series_are_searched_by_the_server(visit, plant):
    plant.command(
        "sql",
        """CREATE TABLE fleet.cars WITH (time_column = 'ts', series_key = ('site', 'car')) AS
        SELECT 'site-' || i % 7 AS site, i AS car, i % 2 = 0 AS moving,
               TIMESTAMP '2024-01-02' - INTERVAL (if(i = 5, 9, 0)) HOUR AS ts
        FROM range(100000) cars(i)""",
    )
    page = visit({"table": "fleet.cars"})
    rows = page.locator(".series-list button[value]")
    expect(rows).to_have_count(100)
    expect(page.locator(".legend li")).to_have_count(6)
    button(page, "Show more").click()
    expect(rows).to_have_count(200)
    page.get_by_placeholder("Search 100K series").fill("99998 SITE")
    expect(rows).to_have_text(["site-3 · 999981"])
    page.get_by_placeholder("Search 100K series").fill("")
    button(page, "1 quiet").click()
    expect(rows).to_have_text(["site-5 · 5quiet 9 h0"])


def test_hostile_names_stay_text(visit, plant):
    name = '"' + HOSTILE.replace('"', '""') + '"'
    value = "'" + HOSTILE.replace("'", "''") + "'"
    plant.command(
        "sql",
        f"""CREATE TABLE odd."from" WITH (time_column = 'time', series_key = 'key') AS
        SELECT TIMESTAMPTZ '2024-01-01' AS time, key, 4.5::DOUBLE AS {name}
        FROM (VALUES ({value}), (NULL), (''), ('a' || chr(0))) keys(key)""",
    )
    page = visit({"table": "odd.from"})
    expect(page.locator(".legend li")).to_have_text(
        ["(empty)4.5", f"{HOSTILE}4.5", "a\x004.5", "(null)4.5"]
    )
    expect(page.locator(".pane h3")).to_have_text(HOSTILE)
    page.get_by_role("searchbox").fill(HOSTILE)
    expect(page.locator(".series-list button")).to_have_count(1)
    page.get_by_role("link", name="Rows").click()
    expect(page.get_by_role("cell", name=HOSTILE)).to_be_visible()
    expect(page.get_by_role("columnheader", name=HOSTILE)).to_be_visible()

    view = chart_of(HOSTILE) | dict.fromkeys(
        ["field", "zone", "from", "live", "split", "find"], HOSTILE
    )
    view["series"] += ["[1]", "{", "null", '"a"']
    page.goto(f"{plant.url}/#{urlencode(view, doseq=True)}")
    expect(page.locator(".legend li")).to_have_text([f"{HOSTILE}no readings"])
    assert page.locator("main img").count() == 0
    assert "plant.sensor" in plant.command("ls")


def test_a_shared_statement_waits_and_a_download_repeats_no_write(visit, plant):
    plant.command("sql", "CREATE TABLE log.n (n INT) WITH (time_column = 'none')")
    page = visit({"view": "sql", "sql": "INSERT INTO log.n VALUES (1) RETURNING n", "run": "1"})
    expect(page.get_by_text("has not been run")).to_be_visible()
    assert not page.statements

    button(page, "Run").click()
    expect(page.get_by_role("status")).to_contain_text("1 row")
    page.get_by_label("Download").select_option("csv")
    expect(page.get_by_role("alert")).to_be_visible()
    page.reload()
    expect(page.get_by_text("has not been run")).to_be_visible()
    assert plant.rows("FROM log.n") == [["1"]]


def test_the_editor(visit, plant):
    page = visit({"view": "sql"})
    editor = page.get_by_label("SQL")
    for typed, offer in ("fro", "FROM"), ("sens", "plant.sensor"), (" SELECT dev", "device"):
        editor.press_sequentially(typed)
        expect(page.locator(".menu [aria-selected=true] span")).to_have_text(offer)
        expect(page.locator(".menu")).to_be_visible()
        page.keyboard.press("Tab")
    expect(editor).to_have_value("FROM plant.sensor SELECT device")

    run(page, "SELECT 1,\n  '🔥é', valu FROM plant.sensor")
    expect(page.get_by_role("alert")).to_contain_text("Line 2, column 9")
    expect(page.locator(".editor mark")).to_have_text("valu")

    run(page, """SELECT 9007199254740993 AS b, 'x":,{' AS "1", NULL AS n, [{'a': 1}] AS list""")
    expect(page.locator("th")).to_have_text(["b", "1", "n", "list"])
    expect(page.locator("td")).to_have_text(["9007199254740993", 'x":,{', "null", '[{"a":1}]'])

    run(page, "SELECT max(hash(i)) FROM range(1000000000000) numbers(i)")
    button(page, "Cancel").click()
    expect(page.get_by_role("status")).to_contain_text("Cancelled")

    sql = "SELECT ts, device, value FROM plant.sensor ORDER BY ALL"
    run(page, sql)
    expect(page.get_by_role("status")).to_contain_text("The first 20,000 rows")
    with page.expect_download() as download:
        page.get_by_label("Download").select_option("csv")
    with open(download.value.path(), newline="") as file:
        assert list(csv.reader(file))[1:] == plant.rows(sql)
    button(page, "Chart").click()
    expect(page.locator(".legend li")).to_have_text(["a0 to 9", "b0 to 9", "silent0 to 9"])
    run(page, "SELECT device, max(value) FROM plant.sensor GROUP BY 1 ORDER BY 1")
    expect(page.locator(".bars b")).to_have_text(["999", "9", "9"])


def test_a_dropped_file_is_previewed_asked_about_and_imported(visit, plant):
    page = visit()
    text = "Datum;Sensor;Wert\n01/02/2024 10:00;a;1,5\n01/02/2024 10:00;b;2,5\n"
    drop(page, "Mess werte.csv.gz", gzip.compress(text.encode()))
    expect(page.get_by_role("alert")).to_contain_text("day or the month first")
    expect(button(page, "Import")).to_be_disabled()
    button(page, "Day first").click()
    button(page, "Use Sensor").click()
    expect(button(page, "Sensor names a series")).to_have_attribute("aria-pressed", "true")
    page.get_by_label("Zone of its times").first.fill("Europe/Berlin")
    page.keyboard.press("Enter")
    expect(page.locator("td").first).to_have_text("2024-02-01T09:00:00Z")
    assert "mess_werte" not in plant.command("ls")

    button(page, "Import").click()
    page.get_by_role("link", name="Open default.mess_werte").click()
    expect(page.locator(".legend li")).to_have_text(["a1.5", "b2.5"])
    assert plant.rows("SELECT Datum, Wert FROM mess_werte WHERE Sensor = 'b'") == [
        ["2024-02-01T09:00:00Z", "2.5"]
    ]

    sink = pa.BufferOutputStream()
    pq.write_table(pa.table({"ts": [datetime(2024, 1, 1, tzinfo=UTC)], "n": [7]}), sink)
    for name, data in (
        ("a.parquet", sink.getvalue().to_pybytes()),
        ("b", b'{"ts": 1704067200, "n": 7}'),
    ):
        drop(page, name, data)
        expect(page.get_by_role("heading", name=f"the new table default.{name[0]}")).to_be_visible()
        expect(page.locator("td")).to_have_text(["2024-01-01T00:00:00Z", "7"])


def test_a_tables_details(visit, plant):
    page = visit({"table": "plant.sensor", "tab": "details"})
    expect(page.get_by_role("region", name="Contract")).to_contain_text("series keydevice")
    expect(page.get_by_role("region", name="Bindings")).to_contain_text("None")
    for snapshot in plant.command.json("history", "plant.sensor"):
        expect(page.get_by_role("region", name="History")).to_contain_text(
            str(snapshot["snapshot_id"])
        )
    page.get_by_role("link", name="plant.daily").click()
    expect(page.get_by_text("rollup by 1d")).to_be_visible()

    with contextlib.closing(IggyStandIn()) as iggy:
        source = iggy.url(iggy.new_topic())
        schema = ["--schema", "ts:timestamptz,v:double", "--time-column", "ts"]
        plant.command("bind", "add", "temps", "--source", source, "--table", "bound.temps", *schema)
        page.goto(f"{plant.url}/#table=bound.temps")
        expect(page.get_by_role("region", name="Bindings")).to_contain_text(f"temps{source}keep")
        plant.command("bind", "drop", "temps")


def test_a_phone_in_the_dark(visit, plant):
    phone = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}
    page = visit(chart_of("a"), color_scheme="dark", **phone)
    before = span_s(page)
    box = page.locator(".u-over").bounding_box()
    session = page.context.new_cdp_session(page)
    for kind, apart in ("touchStart", 20), ("touchMove", 40), ("touchMove", 80), ("touchEnd", 0):
        middle, y = box["x"] + box["width"] / 2, box["y"] + 50
        fingers = [
            {"x": middle + side * apart, "y": y, "id": side + 1} for side in (-1, 1) if apart
        ]
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    assert span_s(page) == pytest.approx(before / 4, rel=0.05)

    expect(page.locator("body")).to_have_css("background-color", "rgb(14, 18, 23)")
    # Chromium may drop a tap that follows a pinch.
    page.get_by_role("button", name="light and dark").click()
    expect(page.locator("body")).to_have_css("background-color", "rgb(245, 246, 248)")
    for view in (
        "table=plant.sensor",
        "table=plant.sensor&tab=details",
        "",
        "view=sql",
        "view=import",
    ):
        page.goto(f"{plant.url}/#{view}")
        expect(page.locator("main[aria-busy=false] .page")).to_be_visible()
        assert page.evaluate(
            "[...document.querySelectorAll('html, main')].map((each) => each.scrollWidth)"
        ) == [360, 360]
