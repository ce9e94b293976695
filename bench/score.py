"""A ratio, and how it stands against its target."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Score:
    measure: str
    against: str
    value: float | None
    """The other side's cost over Varve's, so more is better; unless `at_most`."""
    goal: float | None
    note: str = ""
    at_most: bool = False
    unit: str = "\N{MULTIPLICATION SIGN}"

    @property
    def verdict(self) -> str:
        if self.value is None:
            return "not run"
        if self.goal is not None and (
            self.value <= self.goal if self.at_most else self.value >= self.goal
        ):
            return "met"
        if self.value < 1 and not self.at_most:
            return "loss"
        return "" if self.goal is None else "missed"


def ratio(above: float | None, below: float | None) -> float | None:
    return above / below if above and below else None
