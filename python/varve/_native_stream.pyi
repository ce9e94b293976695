from collections.abc import Callable

from varve._settings import Pairs

def binding_add(
    lake: object,
    name: str,
    source: str | None,
    table: str | None,
    settings: Pairs,
    fields: Pairs,
    source_settings: Pairs,
    schema: str | None,
    table_settings: Pairs,
    restart: bool,
    /,
) -> str: ...
def binding_set(
    lake: object,
    name: str,
    source: str | None,
    table: str | None,
    settings: Pairs,
    fields: Pairs,
    source_settings: Pairs,
    schema: str | None,
    table_settings: Pairs,
    restart: bool,
    /,
) -> str: ...
def binding_drop(lake: object, name: str, drop_tables: bool, /) -> None: ...
def binding_list(lake: object, offline: bool, source_settings: Pairs, /) -> str: ...
def binding_run(
    lake: object,
    names: tuple[str, ...],
    once: bool,
    source_settings: Pairs,
    on_event: Callable[[str], object] | None,
    should_stop: Callable[[], bool] | None,
    /,
) -> str: ...
