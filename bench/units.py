"""Figures as people read them."""

from bench.results import OK, Result


def number(value: float) -> str:
    """Three significant digits, or all of a larger whole number."""
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def duration(seconds: float) -> str:
    return f"{number(seconds)} s" if seconds >= 1 else f"{number(seconds * 1000)} ms"


def size(count: float) -> str:
    return f"{number(count / 1e6)} MB" if count >= 1e6 else f"{number(count / 1e3)} kB"


def describe(result: Result) -> str:
    if result.status != OK:
        return result.status
    figures = result.figures
    parts = [duration(figures["seconds"])]
    if "rows" in figures:
        parts.append(f"{number(figures['rows'] / figures['seconds'] / 1e6)}M rows/s")
    if "p99" in figures:
        parts.append(f"p99 {duration(figures['p99'])}")
    if "cold" in figures:
        parts.append(f"cold {duration(figures['cold'])}")
    if "round_trips" in figures:
        parts.append(f"{figures['requests']:.0f} requests in {figures['round_trips']:.0f} trips")
    if "bytes" in figures:
        parts.append(size(figures["bytes"]))
    if "files" in figures:
        parts.append(f"up to {figures['files']:.0f} live files")
    if "memory" in figures:
        parts.append(f"peak {size(figures['memory'])}")
    return ", ".join(parts)
