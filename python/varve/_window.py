"""A window of `Table.window`, and the tuple that stands for its `varve_window`."""

from dataclasses import KW_ONLY, dataclass
from datetime import timedelta

Edge = tuple[int, int]
WindowCall = tuple[str, str | None, str, Edge, Edge, int, bool]

MATCHES = ("at or before", "before", "at or after", "after")  # As varve_asof_match numbers them.


def microseconds(span: timedelta) -> int:
    return span // timedelta(microseconds=1)


def _edge(reach: int | timedelta | None, sign: int) -> Edge:
    if isinstance(reach, timedelta):
        return 2, sign * microseconds(reach)
    return (0, 0) if reach is None else (1, sign * reach)


@dataclass(frozen=True)
class Window:
    """A function of a row's series, in order of time, as in SQL.

    Attributes:
        function: Over the frame: count, sum, avg, min, max, stddev, variance, stddev_pop, var_pop,
            ewma, first_value or last_value. With no frame: lag, lead, row_number, rank or
            dense_rank.
        column: A name or an expression; None for the ranks, and to count rows.
        argument: The rows that lag and lead step over, or the half-life of ewma.
        preceding: Where the frame starts: so many rows or so long before the row, or with None at
            the start of the series.
        following: The same for its end.
        ignore_nulls: For lag, lead, first_value and last_value.
    """

    function: str
    column: str | None = None
    argument: int | timedelta = 1
    _: KW_ONLY
    preceding: int | timedelta | None = None
    following: int | timedelta | None = 0
    ignore_nulls: bool = False

    def _call(self, name: str) -> WindowCall:
        if isinstance(self.argument, timedelta) != (self.function == "ewma"):
            raise TypeError("the argument of ewma is a timedelta, and of the others a number")
        argument = self.argument
        return (
            self.function,
            self.column,
            name,
            _edge(self.preceding, -1),
            _edge(self.following, 1),
            microseconds(argument) if isinstance(argument, timedelta) else argument,
            self.ignore_nulls,
        )
