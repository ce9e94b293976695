"""A new rollup, while retention does not know of it yet."""

from datetime import UTC, datetime, timedelta

import varve
from support.proxy import Proxy
from support.seaweed import KEY_ID, SECRET

START = datetime(2026, 1, 1, tzinfo=UTC)
MINUTES_A_DAY = 24 * 60


def test_rows_that_expire_just_before_it_is_listed_stay_out_of_answers(seaweed):
    def open_lake(endpoint):
        options = {"aws_access_key_id": KEY_ID, "aws_secret_access_key": SECRET}
        options["aws_endpoint"] = endpoint
        return varve.Lake(location, storage_options=options, now=START + timedelta(days=30))

    def expire_first(request):
        if request.method == "PUT" and "/t/metadata/v" in request.path and not dropped:
            dropped.append(table.maintain()["rows_dropped"])
            # This starts a new chain, whose snapshots do not tell of the drop.
            lake.sql("DELETE FROM a.t WHERE value = ?", [len(times) - 1])

    location = f"s3://{seaweed.new_folder()}"
    lake = open_lake(seaweed.endpoint)
    schema = "ts:timestamptz,value:long"
    table = lake.create_table("a.t", schema, time_column="ts", retention="10d", auto_maintain=False)
    times = [START + timedelta(minutes=n) for n in range(30 * MINUTES_A_DAY)]
    table.append({"ts": times, "value": list(range(len(times)))})
    dropped = []
    with Proxy(seaweed.port) as proxy:
        proxy.rule = expire_first
        open_lake(proxy.endpoint).create_rollup("a.daily", "a.t", {"n": "count"}, every="1d")
    assert dropped == [20 * MINUTES_A_DAY]

    lake = open_lake(seaweed.endpoint)
    lake.table("a.t").maintain()
    query = "SELECT time_bucket(INTERVAL 1 DAY, ts), count(*) AS n FROM a.t GROUP BY ALL"
    assert "a.daily" in str(lake.sql(f"EXPLAIN {query}").to_pylist())
    assert sum(lake.sql(query)["n"].to_pylist()) == 10 * MINUTES_A_DAY - 1
