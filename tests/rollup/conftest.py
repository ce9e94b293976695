from datetime import timedelta

import pytest
from support.rollups import START, Site


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


@pytest.fixture
def filled(site):
    """Three days of four series, a row every five minutes, and an hourly rollup."""
    site.append(
        (device, metric, START + timedelta(minutes=5 * step), step % 37 / 4, step % 5)
        for device in "ab"
        for metric in ("temp", "flow")
        for step in range(3 * 288)
    )
    site.roll_up(
        "hourly", "1 hour", "device, metric, avg(value) AS mean, count(*) AS n, max(code) AS top"
    )
    return site
