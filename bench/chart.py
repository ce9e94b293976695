"""The ratios against peers as an SVG chart: wins to the right, losses to the left."""

import math
from collections.abc import Iterator
from html import escape

from bench.results import Results
from bench.score import Score
from bench.scores import scores
from bench.units import number

WIDTH = 900
ROW = 18
LABELS_END = 380
PARITY = 600
DOUBLING = 42
LOWEST, HIGHEST = -4, 6
COLOURS = {"met": "#1b7f4d", "missed": "#d99a1c", "loss": "#c62f2f", "": "#7a869a"}
LEGEND = (
    "Times better than the peer. Green: target met. Amber: missed. Red: a loss. Tick: the target."
)


def position(ratio: float) -> float:
    return round(PARITY + DOUBLING * min(max(math.log2(ratio), LOWEST), HIGHEST), 1)


def text(x: float, y: float, words: str, anchor: str = "start", weight: str = "normal") -> str:
    style = f'text-anchor="{anchor}" font-weight="{weight}"'
    return f'<text x="{x:g}" y="{y:g}" {style}>{escape(words)}</text>'


def bar(score: Score, y: int) -> Iterator[str]:
    yield text(LABELS_END, y, f"{score.measure}: {score.against}", "end")
    if score.value is None:
        yield text(PARITY + 5, y, score.verdict)
        return
    left, right = sorted((PARITY, position(score.value)))
    colour = COLOURS[score.verdict]
    yield f'<rect x="{left}" y="{y - 10}" width="{right - left:.1f}" height="12" fill="{colour}"/>'
    if score.goal is not None:
        yield f'<path d="M{position(score.goal)} {y - 12}v16" stroke="#000" stroke-width="2"/>'
        right = max(right, position(score.goal))
    yield text(right + 5, y, number(score.value) + score.unit)


def svg(results: Results) -> str:
    marks = [text(10, ROW, LEGEND)]
    y = 2 * ROW
    for dataset in results.datasets():
        y += ROW + 6
        marks.append(text(10, y, dataset, weight="bold"))
        for score in scores(results, dataset):
            if not score.at_most:
                y += ROW
                marks += bar(score, y)

    grid = []
    for power in range(LOWEST, HIGHEST + 1, 2):
        x = position(2.0**power)
        grid.append(
            text(x, 2 * ROW + 4, f"{2**power}" if power >= 0 else f"1/{2**-power}", "middle")
        )
        grid.append(
            f'<path d="M{x} {2 * ROW + 10}V{y + 6}" stroke="{"#ddd" if power else "#555"}"/>'
        )
    size = f'width="{WIDTH}" height="{y + ROW}"'
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    )
    return "\n".join([opening, f'<rect {size} fill="#fff"/>', *grid, *marks, "</svg>\n"])
