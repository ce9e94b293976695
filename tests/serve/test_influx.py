"""InfluxDB's write APIs. The statuses and bodies are those of its documentation."""

import gzip
import random
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest
import varve
from support.influx import Influx

SECOND = 10**9


@pytest.fixture
def influx(server):
    return Influx(server.url, server.token)


def points(server, table):
    """In order of time, which is in nanoseconds, and without their nulls."""
    rows = varve.Lake(server.command.warehouse).table(table).scan()
    scale = 1 if rows["time"].type.unit == "ns" else 1000
    times = [time * scale for time in rows["time"].cast("int64").to_pylist()]
    others = rows.drop_columns(["time", "_ingest_ts"]).to_pylist()
    values = [{name: value for name, value in row.items() if value is not None} for row in others]
    return sorted(zip(times, values, strict=True), key=lambda point: (point[0], repr(point[1])))


def values(server, table):
    return [row for _, row in points(server, table)]


def test_each_version_writes_every_type(server, influx):
    for version in (1, 2, 3):
        line = rf'm,k=a\ b i=-1i,u=2u,f=1e3,b=T,s="x\"{chr(10)}y" {version * 10**18}'
        assert influx.write(f"# a note\n\n{line}\r\n", version).status == 204
    row = {"k": "a b", "i": -1, "u": 2, "f": 1000.0, "b": True, "s": 'x"\ny'}
    assert points(server, "d.m") == [(version * 10**18, row) for version in (1, 2, 3)]
    assert influx.write("").status == 204


def test_series_that_come_again_keep_their_own_values(server, influx):
    """Mostly in the order that the server has learned to expect, and now and then not."""
    rng = random.Random(1)
    names = ["a", "ab", "a b", "x" * 23, "x" * 24, "x" * 25, "n", "nn"]
    series = [{"h": "h" * length} | ({"k": "1"} if length % 2 else {}) for length in range(1, 9)]

    def number(name):
        digits = "".join(rng.choices("0123456789", k=rng.randint(1, 18)))
        sign, cut = rng.choice(["", "", "", "-"]), rng.randint(0, len(digits))
        if name[0] == "n":
            return f"{sign}{digits}i", int(sign + digits)
        text = sign + rng.choice([digits, f"{digits[:cut]}.{digits[cut:]}"])
        return text, float(text)

    expected = []
    for _ in range(4):
        lines = []
        for tags in rng.choice([series, series[::-1]]) * 40:
            chosen = names if rng.random() < 0.8 else rng.sample(names, rng.randint(1, 8))
            fields = {name: number(name) for name in chosen}
            head = ",".join(["m", *(f"{tag}={value}" for tag, value in tags.items())])
            body = ",".join(f"{name}={text}" for name, (text, _) in fields.items())
            lines.append(f"{head} {body.replace(' ', chr(92) + ' ')} {len(expected)}")
            expected.append(tags | {name: value for name, (_, value) in fields.items()})
        assert not influx.refusals("\n".join(lines))
    assert values(server, "d.m") == expected


def test_precision(server, influx):
    units = {"ns": 1, "n": 1, "us": 1000, "u": 1000, "ms": 10**6, "s": SECOND, None: 1}
    units |= {"m": 60 * SECOND, "h": 3600 * SECOND, "millisecond": 10**6}
    for name in units:
        assert influx.write(f"m,unit={name} v=1 -7000", precision=name).status == 204
    stored = {row["unit"]: time for time, row in points(server, "d.m")}
    assert stored == {str(name): -7000 * unit for name, unit in units.items()}

    guessed = "\n".join(f"auto,n={n} v=1 {1708976567 * 1000**n}" for n in range(4))
    assert influx.write(guessed, 3).status == 204
    assert [time for time, _ in points(server, "d.auto")] == [1708976567 * SECOND] * 4
    assert "precision 'fortnight'" in influx.write("m v=1 1", precision="fortnight").body["error"]
    assert "check the precision" in influx.refusals("m v=1 1708976567000")[1]


def test_gzip_in_several_members(server, influx):
    body = gzip.compress(b"m v=1 1000\n") + gzip.compress(b"m v=2 2000\n")
    assert influx.write(body, 2, headers={"Content-Encoding": "gzip"}).status == 204
    assert values(server, "d.m") == [{"v": 1}, {"v": 2}]
    reply = influx.write(body[:-5], 2, headers={"Content-Encoding": "gzip"})
    assert (reply.status, reply.body["code"]) == (400, "invalid")


def test_version_1_writes_the_good_lines(server, influx):
    reply = influx.write('m v=1 1000\nbad\nm v="x" 2000\nm v=3 3000')
    first, second = reply.body["error"].split("\n")
    assert reply.status == 400 and reply.headers["X-Influxdb-Error"].startswith(first)
    assert first.startswith("partial write: unable to parse 'bad': ") and "line 2" in first
    assert second == (
        'field type conflict: input field "v" on measurement "m" is type string, '
        "already exists as type float (line 3) dropped=2"
    )
    assert values(server, "d.m") == [{"v": 1}, {"v": 3}]
    assert influx.write("m v=1", db=None).body == {"error": "database is required"}
    assert "line 2" in server.log()


def test_version_2_refuses_all_of_a_malformed_body_but_only_the_points_in_conflict(server, influx):
    reply = influx.write("m v=1 1000\n" + "m v=t 1000\n" * 200 + "m v= 2000", 2)
    assert (reply.status, reply.body["code"], reply.body["line"]) == (400, "invalid", 202)
    assert "d.m" not in server.command("ls")

    reply = influx.write("m v=1 1000\nm v=t 2000", 2)
    assert (reply.status, reply.body["code"]) == (422, "unprocessable entity")
    assert "partial write" in reply.body["message"] and "line 2" in reply.body["message"]
    assert values(server, "d.m") == [{"v": 1}]


@pytest.mark.parametrize(
    "line",
    [
        b"m time=1,v=2",
        b"m,time=1 v=2",
        b"m v=1,v=2",
        b"m,k=\xe9 v=1",
        b'm s="\xe9"',
        b"m _row_id=1",
    ],
)
def test_version_2_refuses_only_the_point_that_no_table_can_hold(server, influx, line):
    reply = influx.write(b"m v=1 1\n" + line + b" 2", 2)
    assert reply.status == 422 and "(line 2) dropped=1" in reply.body["message"]
    assert values(server, "d.m") == [{"v": 1}]
    assert influx.write(line + b"\nm,a=1,a=2 v=1", 2).body["line"] == 2


def test_version_3_writes_in_part_unless_told_not_to(server, influx):
    lines = 'm v=1 1\nother v=1 1\nm v="hi" 2'
    reply = influx.write(lines, 3, accept_partial="false")
    assert (reply.status, reply.body["error"]) == (400, "parsing failed for write_lp endpoint")
    assert "d." not in server.command("ls")

    partial = influx.write(lines, 3, no_sync="true")
    assert partial.body["error"] == "partial write of line protocol occurred"
    assert partial.body["data"] == [reply.body["data"]]
    assert (reply.body["data"]["line_number"], reply.body["data"]["original_line"]) == (
        3,
        'm v="hi" 2',
    )
    assert values(server, "d.m") == values(server, "d.other") == [{"v": 1}]


def test_bad_lines_are_named_and_leave_nothing_behind(server, influx):
    bad = {
        b"m,ghost=1 v=abc 1": "'abc' is not",
        b"m ghost=1,v=t 1": "field type conflict",
        b"m v=9223372036854775808i 1": "not a 64-bit number",
        b"m,a=1,a=2 v=1 1": "'a' appears twice",
        b"m v=1,v=2 1": "'v' appears twice",
        b"m,time=1 v=1 1": "cannot be called 'time'",
        b"m time=1 1": "cannot be called 'time'",
        b"m _ingest_ts=1 1": "cannot be called '_ingest_ts'",
        b"m,both=1 both=1 1": "a field here, but a tag",
        b"m,v=1 w=1 1": "a tag here, but a field",
        b'm k="x" 1': "a field here, but a tag",
        b"m,a\\,b=1 v=1 1": "comma",
        b"m,k=\xff v=1 1": "UTF-8",
        b'm s="\xff" 1': "UTF-8",
        b"m a\0b=1 1": "control character",
        b"m\0n v=1 1": "zero byte",
        b"m" * 300 + b" v=1 1": "not a name for a table",
        b"m v=1 soon": "expected a timestamp",
        b"m,k=1": "expected a field",
        b",k=1 v=1": "measurement is missing",
        b'm s="open 1': "never closed",
    }
    for _ in range(2):
        refusals = influx.refusals(b"\n".join([b"m,k=a v=1 1", *bad]))
        assert list(refusals) == list(range(2, len(bad) + 2))
        for cause, message in zip(bad.values(), refusals.values(), strict=True):
            assert cause in message
    assert [list(row) for row in server.read("d.m")] == [["time", "k", "v"]]
    assert server.metrics()["varve_rows_refused_total"] == 2 * len(bad)


def test_names_as_people_have_them(server, influx):
    lines = [
        r"disk.io\ rate,host\ name=a,Dev=x read.bytes=1,größe=2,P=3,Time=4 1",
        r"disk.io\ rate,host\ name=a,dev=y p=5,P=6,a\,b\=c=7 2",
        r"disk.io\ rate,dev=y p=8,p_2=9 3",
        r"disk/io\ rate v=1 4",
        r"disk.io\ rate,dev=z,Dev=x p=10 5",
    ]
    expected = [
        {"host name": "a", "Dev": "x", "read.bytes": 1, "größe": 2, "P": 3, "Time_2": 4},
        {"host name": "a", "dev_2": "y", "p_2": 5, "P": 6, "a,b=c": 7},
        {"dev_2": "z", "Dev": "x", "p_2": 10},
    ]
    together = influx.refusals("\n".join(lines), db="together")
    apart = {
        number: cause
        for number, line in enumerate(lines, 1)
        for cause in influx.refusals(line, db="apart").values()
    }
    for name, refusals in (("together", together), ("apart", apart)):
        assert list(refusals) == [3, 4]
        assert "is kept for 'p'" in refusals[3] and "would share" in refusals[4]
        assert values(server, f"{name}.disk_io_rate") == expected

    assert not influx.refusals("cpu v=1 1\nCPU v=2 1")
    assert (values(server, "d.cpu"), values(server, "d.CPU")) == ([{"v": 1}], [{"v": 2}])


@pytest.mark.parametrize("line", ["m,time_day=a v=1 1", "m time_day=1 1", "m,none=a v=1 1"])
def test_a_name_that_means_something_to_a_table_harms_no_other_line(server, influx, line):
    for _ in range(2):
        refused = list(influx.refusals(f"{line}\nm w=2 2"))
        assert refused in ([], [1])
        assert len(values(server, "d.m")) == 2 - len(refused)


def test_lines_go_through_a_journal(serve, tmp_path):
    server = serve("--journal", tmp_path / "journal")
    influx = Influx(server.url, server.token)
    assert not influx.refusals("m,k=a v=1 1")
    server.stop()
    assert values(server, "d.m") == [{"k": "a", "v": 1}]


def test_the_fields_of_a_point_merge(server, influx):
    assert not influx.refusals("m,a=1,b=2 x=1,y=1 1\nm,b=2,a=1 y=2,z=2 1\nm,a=1 x=9 1")
    assert not influx.refusals("m,a=1,b=2 z=3,w=3 1")
    assert values(server, "d.m") == [
        {"a": "1", "b": "2", "x": 1, "y": 2, "z": 3, "w": 3},
        {"a": "1", "x": 9},
    ]


def test_points_without_a_time_merge_but_never_replace_one_another(server, influx):
    for _ in range(2):
        assert influx.write("m v=1\nm w=2\nm v=3", precision="s").status == 204
    assert values(server, "d.m") == [{"v": 1, "w": 2}, {"v": 3}] * 2


def test_points_without_a_time_are_kept_however_their_series_is_spelled(server, influx):
    assert influx.write("m,a=1,b=2 v=1\nm,b=2,a=1 v=2\nm,a=1,c=,b=2 v=3,w=3").status == 204
    assert [row["v"] for row in values(server, "d.m")] == [1, 2, 3]


def test_points_without_a_time_are_kept_when_requests_overlap(server, influx):
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: influx.write("m v=1\n" * 20000).status, range(8))) == {204}
    assert varve.Lake(server.command.warehouse).table("d.m").scan().num_rows == 160000


def test_a_table_outgrows_its_first_guess(server, influx):
    for line in ("m,a=1 v=20i 1000", "m,a=1 v=20.5 2000", "m,a=1 v=21i 2001", "m,b=2 v=1 2001"):
        assert influx.write(line).status == 204
    assert points(server, "d.m") == [
        (1000, {"a": "1", "v": 20}),
        (2000, {"a": "1", "v": 20.5}),
        (2001, {"a": "1", "v": 21}),
        (2001, {"v": 1, "b": "2"}),
    ]
    assert server.rows("SELECT sum(v) FROM d.m WHERE b = '2'") == [["1.0"]]


def test_only_the_lines_that_need_an_impossible_change_are_refused(serve):
    server = serve("--max-columns", 6, "--max-tables", 2)
    influx = Influx(server.url, server.token)
    large = 2**53 + 1
    assert list(influx.refusals(f"m v={large}i 1\nm v=0.5 2\nn f=1 1\nn f={large}i 2")) == [2, 4]

    refusals = influx.refusals("m v=3 3\nm v=0.5 4\nthird v=1 1\nm v=5i 5")
    assert list(refusals) == [2, 3] and "--max-tables" in refusals[3]
    assert list(influx.refusals("m v=0.5 6\nm a=1,b=1,c=1 6\nm d=1 7\nm v=8i 8")) == [1, 3]
    assert [row.get("v") for row in values(server, "d.m")] == [large, 3, 5, None, 8]


def test_a_table_of_the_users_own_keeps_its_types(server, influx):
    columns = "id:int,ts:timestamp,small:int,f:float,price:decimal(6,2),note:string"
    server.command(
        "create", "d.m", "--schema", columns, "--time-column", "ts", "--series-key", "id"
    )
    lines = "m,id=7 small=2,f=0.5,price=1.25 1\nm,id=x f=1 2\nm,id=7 small=3000000000i 3\nm ts=1 4"
    assert list(influx.refusals(lines + "\nm price=0.125 5\nm,note=a f=1 6")) == [2, 3, 4, 5, 6]
    assert server.rows("SELECT id, epoch(ts), small, f, price FROM d.m") == [
        ["7", "1.0", "2", "0.5", "1.25"]
    ]


def test_a_table_with_a_column_for_later_tags_keeps_using_it(server, influx):
    columns = "host:string,_tags:string,time:timestamptz,v:double"
    key = ("--time-column", "time", "--series-key", "host,_tags")
    server.command("create", "d.m", "--schema", columns, *key)
    assert not influx.refusals("m,z=1,host=a,b\\,c=x\\ y v=1 1\nm,host=a v=2 2")
    assert values(server, "d.m") == [
        {"host": "a", "_tags": "b\\,c=x\\ y,z=1", "v": 1},
        {"host": "a", "v": 2},
    ]


def test_the_server_and_import_fill_the_same_tables(server, influx, tmp_path):
    (tmp_path / "a.lp").write_text("a.b,k=1 P=1,p=2 1700000000\n")
    server.command("import", "d", tmp_path / "a.lp")
    assert list(influx.refusals("a.b,k=1 p=3,q=4 1700000000\na_b v=1 1")) == [2]
    assert values(server, "d.a_b") == [{"k": "1", "P": 1, "p_2": 3, "q": 4}]


def test_retention_policies_keep_their_points_apart(server, influx):
    influx.write("m v=1 1000", rp="autogen")
    influx.write("m v=2 1000", rp="week")
    influx.write("m w=3 1000", 2, db="d/week")
    assert values(server, "d.m") == [{"v": 1}]
    assert values(server, "d_week.m") == [{"v": 2, "w": 3}]
    assert influx.write("m v=1", db="../up").status == 400


def test_a_sparse_body_is_sent_back_to_be_split(server, influx):
    wide = "m " + ",".join(f"f{i}=1" for i in range(900)) + " 0\n"
    reply = influx.write(wide + "m f0=1 1000\n" * 20_000, 2)
    assert (reply.status, reply.body["code"]) == (413, "request too large")
    assert "d.m" not in server.command("ls")

    assert influx.write("m," + ",".join(f"t{i}=1" for i in range(900)) + " v=1 0").status == 204
    assert influx.write("m v=1 1000\n" * 20_000).status == 413


def test_tokens(server, influx):
    token = server.command("token", "add", "t", "--access", "write", "--namespace", "mine").strip()
    limited = Influx(server.url, token)
    assert limited.write("m v=1", db="mine").status == 204
    assert Influx(server.url).write("m v=1", db="mine", u="any", p=token).status == 204
    assert limited.write("m v=1", db="mine", u="", p="").status == 204
    assert limited.write("m v=1", 2).body["code"] == "forbidden"
    assert Influx(server.url).write("m v=1", 2).body["code"] == "unauthorized"
    assert limited.query("CREATE DATABASE other").status == 403
    assert influx.query("CREATE DATABASE other").status == 200
    assert limited.query("SHOW DATABASES").body["results"][0]["series"][0]["values"] == [["mine"]]

    reader = server.command("token", "add", "r", "--access", "read").strip()
    assert Influx(server.url, reader).query("CREATE DATABASE more").status == 403


def test_a_client_that_waits_to_be_asked_for_its_password(server):
    handler = urllib.request.HTTPBasicAuthHandler()
    handler.add_password("varve", server.url, "any", server.token)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), handler)
    with opener.open(f"{server.url}/write?db=d", b"m v=1") as reply:
        assert reply.status == 204


def test_ping_health_and_query(influx):
    assert influx.ask("PUT", "/query").headers["Allow"] == "GET, HEAD, POST"
    ping = influx.ask("HEAD", "/ping")
    assert (ping.status, ping.headers["X-Influxdb-Version"]) == (204, varve.__version__)
    assert influx.ask("GET", "/ping", verbose="true").body == {"version": varve.__version__}
    assert influx.ask("GET", "/health").body["status"] == "pass"

    reply = influx.query('create database "a-b" ; CREATE DATABASE "a-b"; show  databases;')
    series = {"name": "databases", "columns": ["name"], "values": [["a-b"], ["default"]]}
    results = [{"statement_id": 0}, {"statement_id": 1}, {"statement_id": 2, "series": [series]}]
    assert reply.body == {"results": results}
    for statement, name in {
        "CREATE DATABASE x; SELECT * FROM m": "SELECT is not",
        "DROP DATABASE x": "DROP DATABASE is not",
        "CREATE DATABASE x WITH DURATION 1d": "WITH is not",
        "CREATE DATABASE": "not a name",
        "": 'parameter "q"',
    }.items():
        reply = influx.query(statement)
        assert reply.status == 400 and name in reply.body["error"]
    assert influx.ask("GET", "/query", q="SHOW DATABASES").body["results"][0]["series"] == [series]


def test_concurrent_requests_that_all_change_the_tables(server, influx):
    """Names that cannot both be had go to whoever comes first. No accepted value may be lost."""

    def client(number):
        rng = random.Random(number)
        accepted = []
        for request in range(5):
            sent = []
            for line in range(6):
                time = ((number * 5 + request) * 6 + line) * 1000 + (rng.random() < 0.02)
                tags = {tag: tag + "!" for tag in rng.sample(["a", "b", "B", "x"], 2)}
                fields = {rng.choice(["p", "P", "q"]): rng.choice([time, time + 0.5])}
                fields |= {"x": "field"} if "x" not in tags and rng.random() < 0.5 else {}
                sent.append((rng.choice("mn"), tags, fields, time))
            refused = influx.refusals("\n".join(map(spell, sent)) + "\nbad", precision="ns")
            assert refused.pop(7) and all("'x' is a" in cause for cause in refused.values())
            accepted += [point for line, point in enumerate(sent, 1) if line not in refused]
        return accepted

    def spell(point):
        name, tags, fields, time = point
        forms = {int: "{}i", float: "{}", str: '"{}"'}
        series = ",".join([name, *(f"{tag}={value}" for tag, value in tags.items())])
        spelled = (f"{field}={forms[type(v)].format(v)}" for field, v in fields.items())
        return f"{series} {','.join(spelled)} {time}"

    with ThreadPoolExecutor(6) as pool:
        accepted = [point for each in pool.map(client, range(6)) for point in each]
    for table in "mn":
        stored = points(server, f"d.{table}")
        assert {
            time: {name.removesuffix("_2"): value for name, value in row.items()}
            for time, row in stored
        } == {time: tags | fields for name, tags, fields, time in accepted if name == table}
        assert len({row["x"] for _, row in stored if "x" in row}) == 1


def test_lines_that_an_open_quote_takes_in_are_counted(server, influx):
    lines = 'm v=1 1\nm s="open 2\nm v=3 3\n\nm v=4 4\nm s="ok" 5\nm v=6 6\n'
    error = influx.write(lines).body["error"]
    assert "lines 2 to 6" in error and error.endswith("dropped=4")
    assert influx.write(lines, 3).body["dropped"] == 4
    assert influx.write('m s="open\nm v=3\nm v=4\n').body["error"].endswith("dropped=3")
    assert server.metrics()["varve_rows_refused_total"] == 11


def test_lines_do_not_replace_each_other_in_a_table_whose_rule_nobody_chose(server, influx):
    server.post("d.m", {"a": "1", "b": "1", "time": "1970-01-01", "x": 0}, "series-key=a,b")
    lines = ["m,a=1,b=1 x=1i 1", "m,b=1,a=1 y=2i 1", "m,a=1,b=1 x=1i 1", "m,a=1,b=2 y=3i 1"]
    refused = influx.refusals("\n".join([*lines, "m,a=1,b=1 x=4i", "m,a=1,b=1 y=5i"]))
    assert list(refused) == [2] and "earlier line" in refused[2]
    assert [row.get("x", row.get("y")) for row in values(server, "d.m")] == [0, 1, 3, 4, 5]
