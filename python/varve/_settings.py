"""Python values as the text that the library's settings take."""

from collections.abc import Mapping, Sequence
from datetime import timedelta

from varve.errors import InvalidError

Setting = str | bool | int | float | timedelta | Sequence[str] | None
Pairs = tuple[tuple[str, str | None], ...]

# The command's flags that switch a setting off.
_NEGATIONS = {"no_time_column": ("time-column", "none"), "no_ingest_time": ("ingest-time", "false")}


def setting_text(name: str, value: Setting) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int | float):
        return str(value)
    if isinstance(value, timedelta):
        if value.microseconds:
            raise InvalidError(f"{name} must be a whole number of seconds, not {value}")
        return f"{value // timedelta(seconds=1)}s"
    if not isinstance(value, Sequence):
        raise TypeError(f"{name} cannot be of type {type(value).__name__}")
    if any("," in item for item in value):
        raise InvalidError(f"a name in {name} has a comma, which a list of names cannot hold")
    return ",".join(value)


def pairs(*groups: Mapping[str, Setting] | None, keep_none: bool = False) -> Pairs:
    """The settings of all the groups; one that is None is left out unless `keep_none`."""
    return tuple(
        _NEGATIONS.get(name) or (name, setting_text(name, value))
        for group in groups
        for name, value in (group or {}).items()
        if (value if name in _NEGATIONS else keep_none or value is not None)
    )


def names(value: str | Sequence[str]) -> tuple[str, ...]:
    """One name or several. A lone string is not a sequence of letters."""
    return (value,) if isinstance(value, str) else tuple(value)


def choice(value: bool | None) -> int:
    """As a `varve_choice`."""
    return 0 if value is None else 1 if value else 2
