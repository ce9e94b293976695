"""The REST catalog, against a server of our own in which PyIceberg applies the requests."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qs

import pytest
import varve
from pyiceberg.catalog.rest import RestCatalog as Client
from support.command import Command
from support.foreign_tables import SCHEMA, batch, deduplicated, rows_of
from support.rest_catalog import RestCatalog, authorization

SECRET = "s3cr3t/+="


@pytest.fixture
def server(tmp_path):
    with RestCatalog(tmp_path) as running:
        yield running


def open_lake(server, **options):
    options = {"max_retries": 0} | options
    return varve.Lake(
        catalog=server.url, storage_options=options, settings={"version-check-interval": "0s"}
    )


def create(lake, name="plant.t", **contract):
    return lake.create_table(name, SCHEMA, time_column="ts", series_key="device", **contract)


def on_next_commit(server, act):
    def rule(request, answer):
        if request.method != "POST":
            return answer()
        server.rule = lambda request, answer: answer()
        return act(answer)

    server.rule = rule


def test_skipped_row_ids_are_counted_by_the_catalog(server):
    table = create(open_lake(server), dedup="none", auto_maintain=False)
    table.append(batch(0))
    table.upgrade()
    table.commit(varve.CommitOptions(use_stable_row_ids=True, migration_next_row_id=7))
    assert server.tables.load_table("plant.t").metadata.next_row_id == 7 + len(batch(0))
    table.append(batch(1))
    ids = table.scan(columns=["_row_id"])["_row_id"].to_pylist()
    assert sorted(ids) == list(range(7, 7 + len(batch(0)) + len(batch(1))))
    assert table.check()["ok"]


def test_tables_are_created_listed_changed_and_dropped(server, tmp_path):
    lake = open_lake(server)
    table = create(lake)
    create(lake, "plant.u")
    lake.create_table("other.plain", SCHEMA)
    assert pickle.loads(pickle.dumps(lake)).tables() == ["other.plain", "plant.t", "plant.u"]
    with pytest.raises(varve.ExistsError):
        create(lake)

    table.append(batch(0))
    command = Command(tmp_path / "unused", "--catalog", server.url)
    command("tag", "plant.t", "first")
    table.append(batch(1))
    command("alter", "plant.t", "--set", "retention=99y", "--add-column", "unit:string")
    command("rollback", "plant.t", "first")
    command("tag", "plant.t", "first", "--remove")
    command("alter", "plant.t", "--unset", "retention")
    theirs = Client("c", uri=server.url).load_table("plant.t")
    assert rows_of(theirs.scan().to_arrow()) == rows_of(batch(0))
    assert "unit" in theirs.schema().column_names
    assert list(theirs.refs()) == ["main"]
    assert "timelake.retention" not in theirs.properties
    assert command.rows("SELECT count(*) FROM plant.t") == [["60"]]

    lake.drop_table("plant.t")
    create(open_lake(server))
    with pytest.raises(varve.NotFoundError):
        table.append(batch(2))
    assert not (tmp_path / "unused").exists()


def test_a_table_is_adopted_and_both_sides_go_on_writing(server, tmp_path):
    client = Client("c", uri=server.url)
    client.create_namespace("plant")
    client.create_table("plant.t", SCHEMA).append(batch(0))
    lake = open_lake(server)
    assert lake.adopt("plant.t", series_key="device", dedup="last")["warnings"] == []
    table = lake.table("plant.t")
    table.append(batch(1), maintain=False)
    client.load_table("plant.t").append(batch(2))
    expected = deduplicated([batch(seed) for seed in range(3)])
    assert rows_of(table.scan()) == expected
    table.maintain()
    assert rows_of(client.load_table("plant.t").scan().to_arrow()) == expected

    Command(tmp_path / "unused", "--catalog", server.url)("copy", "plant.t", tmp_path / "copy")
    lake.drop_table("plant.t")
    assert rows_of(varve.Lake(tmp_path / "copy").table("plant.t").scan()) == expected


def test_maintenance_leaves_the_catalogs_files_alone(server, tmp_path):
    log = {"write.metadata.previous-versions-max": 1}
    table = create(
        open_lake(server), max_snapshots=1, min_snapshots=1, delete_grace="0s", properties=log
    )
    for seed in range(3):
        table.append(batch(seed), maintain=False)
    versions = set(tmp_path.rglob("*.metadata.json"))
    table.maintain()
    assert len(list(tmp_path.rglob("data/*/*.parquet"))) == 3
    assert versions <= set(tmp_path.rglob("*.metadata.json"))
    assert len(server.tables.load_table("plant.t").snapshots()) == 1
    assert table.check()["ok"]


def test_racing_writers_lose_nothing(server):
    table = create(open_lake(server), dedup="none", auto_maintain=False)

    def write(seed):
        open_lake(server).table("plant.t").append(batch(seed))

    on_next_commit(server, lambda answer: write(9) or answer())
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))
    assert rows_of(table.scan()) == sorted(r for s in (0, 1, 2, 3, 9) for r in rows_of(batch(s)))


@pytest.mark.parametrize("reply", [None, (502, {}), (409, {}), (200, "nonsense")])
def test_a_commit_whose_reply_is_lost_is_found_again(server, reply):
    table = create(open_lake(server), dedup="none")
    on_next_commit(server, lambda answer: answer() and reply)
    table.append(batch(0))
    assert rows_of(table.scan()) == rows_of(batch(0))


def test_an_unknown_outcome_keeps_the_files_for_a_commit_that_lands_late(server):
    table = create(open_lake(server), dedup="none")
    pending = []
    on_next_commit(server, lambda answer: pending.append(answer) or (504, {}))
    with pytest.raises(varve.CommitUnknownError):
        table.append(batch(0), batch_id="one")
    assert pending[0]()[0] == 200
    table.append(batch(0), batch_id="one")
    assert rows_of(table.scan()) == rows_of(batch(0))


def test_a_transaction_whose_outcome_is_unknown_keeps_its_files(server):
    table = create(open_lake(server), dedup="none")
    pending = []
    on_next_commit(server, lambda answer: pending.append(answer) or (504, {}))
    with pytest.raises(varve.CommitUnknownError), table.transaction():
        table.append(batch(0))
        table.overwrite(batch(1))
        table.append(batch(2))
    assert pending[0]()[0] == 200
    assert rows_of(table.scan()) == sorted(rows_of(batch(1)) + rows_of(batch(2)))
    assert len(table.history()) == 1


def test_a_refused_commit_leaves_no_files(server, tmp_path):
    table = create(open_lake(server))
    on_next_commit(server, lambda answer: (403, {}))
    with pytest.raises(varve.Error, match="answered 403"):
        table.append(batch(0))
    assert not [*tmp_path.rglob("*.parquet"), *tmp_path.rglob("*.avro")]


def test_a_bearer_token_is_sent_and_never_shown(server, tmp_path):
    def rule(request, answer):
        sent = request.headers["Authorization"]
        return answer() if sent == f"Bearer {SECRET}" else (401, {"error": {"message": sent}})

    server.rule = rule
    lake = open_lake(server, catalog_token=SECRET)
    create(lake).append(batch(0))
    assert all(SECRET.encode() not in f.read_bytes() for f in tmp_path.rglob("*") if f.is_file())
    command = Command(tmp_path, "--catalog", server.url, env={"VARVE_CATALOG_TOKEN": "wrong-key"})
    message = command.error("ls")
    assert "401" in message
    assert "wrong-key" not in message

    server.rule = lambda request, answer: (400, {"error": {"message": f"bad {SECRET}"}})
    with pytest.raises(varve.Error, match="answered 400") as caught:
        lake.tables()
    assert SECRET not in str(caught.value)
    with_password = server.url.replace("//", "//me:hunter2@")
    assert "hunter2" not in Command(tmp_path, "--catalog", with_password).error("ls")


def test_an_oauth2_token_is_kept_until_it_is_refused(server):
    issued = []

    def rule(request, answer):
        if request.target != "/v1/oauth/tokens":
            is_good = request.headers["Authorization"] == f"Bearer token{len(issued)}"
            return answer() if is_good else (401, {})
        form = parse_qs(request.body.decode())
        if (form["client_id"], form["client_secret"]) != (["me"], [SECRET]):
            return 400, {"error": request.body.decode()}
        issued.append((form["grant_type"], form["scope"]))
        return 200, {"access_token": f"token{len(issued)}", "expires_in": 600}

    server.rule = rule
    table = create(open_lake(server, catalog_credential=f"me:{SECRET}", catalog_scope="all"))
    assert issued == [(["client_credentials"], ["all"])]
    issued.append("revoked")
    table.append(batch(0))
    assert len(issued) == 3
    with pytest.raises(varve.Error, match="OAuth2") as caught:
        open_lake(server, catalog_credential="me:wrong-key").tables()
    assert "wrong-key" not in str(caught.value)


def test_requests_are_signed_for_the_named_service(server):
    def rule(request, answer):
        names = ("host", "x-amz-content-sha256", "x-amz-date", "x-amz-security-token")
        headers = {name: request.headers[name] for name in names}
        expected = authorization(
            request.method, request.target, headers, request.body, "KEY", SECRET, "glue"
        )
        return answer() if request.headers["Authorization"] == expected else (403, {})

    server.rule = rule
    options = {
        "catalog_signing_name": "glue",
        "catalog_warehouse": "1:s3tablescatalog/plant",
        "aws_access_key_id": "KEY",
        "aws_session_token": "session",
    }
    lake = open_lake(server, aws_secret_access_key=SECRET, **options)
    create(lake).append(batch(0))
    lake.drop_table("plant.t")
    with pytest.raises(varve.Error, match="answered 403"):
        open_lake(server, aws_secret_access_key="wrong", **options).tables()


def test_batch_ids_outlive_an_expiry_that_clears_parents(server):
    table = create(open_lake(server), snapshot_retention="0s", min_snapshots=1, auto_maintain=False)
    for seed in range(3):
        table.append(batch(seed), batch_id=f"batch {seed}")
        table.maintain()
    assert table.history()[0]["parent_id"] is None
    for seed in range(3):
        assert table.append(batch(seed), batch_id=f"batch {seed}").duplicate


def test_batch_ids_outlive_an_expiry_by_another_engine(server):
    table = create(open_lake(server))
    for seed in range(3):
        table.append(batch(seed), batch_id=f"batch {seed}")
    theirs = Client("c", uri=server.url).load_table("plant.t")
    theirs.append(theirs.scan().to_arrow())
    theirs.maintenance.expire_snapshots().by_ids(
        [each.snapshot_id for each in theirs.snapshots()[:-1]]
    ).commit()
    assert len(table.history()) == 1
    for seed in range(3):
        assert table.append(batch(seed), batch_id=f"batch {seed}").duplicate


def test_a_clock_ahead_gives_way_to_the_servers(server):
    create(open_lake(server), retention="50y").append(batch(0))
    for years in (100, 200):
        ahead = varve.Lake(catalog=server.url, now=datetime.now(UTC) + timedelta(days=365 * years))
        assert not ahead.table("plant.t").append(batch(years)).maintenance_error

    theirs = Client("c", uri=server.url).load_table("plant.t")
    times = [theirs.metadata.last_updated_ms, *(each.timestamp_ms for each in theirs.history())]
    assert max(times) <= datetime.now(UTC).timestamp() * 1000 + 60_000
    everything = deduplicated([batch(0), batch(100), batch(200)])
    assert rows_of(open_lake(server).table("plant.t").scan()) == everything


def test_a_view_for_duckdb_needs_the_name_of_the_catalog(server):
    table = create(open_lake(server))
    with pytest.raises(varve.InvalidError, match="attach the catalog there"):
        table.view_sql("duckdb")
    assert '"lake"."plant"."t"' in table.view_sql("duckdb", catalog="lake")
