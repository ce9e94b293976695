"""Small batches of readings, each told apart by its value."""

from datetime import UTC, datetime, timedelta

START = datetime(2024, 1, 1, tzinfo=UTC)


def readings(first, count):
    return [
        {"device": f"d{n % 3}", "ts": START + timedelta(hours=n), "value": float(n)}
        for n in range(first, first + count)
    ]
