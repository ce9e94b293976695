from collections.abc import Callable
from typing import Any

from varve._aggregate import Call
from varve._commit import Packed
from varve._filter import Filter
from varve._settings import Pairs
from varve._window import WindowCall

# Handles and Arrow structs are capsules, typed as `object`.

version: str

def lake_open(location: bytes, settings: Pairs, now: str | None, /) -> object: ...
def lake_location(lake: object, /) -> str: ...
def lake_tables(lake: object, /) -> list[str]: ...
def lake_namespaces(lake: object, /) -> list[str]: ...
def lake_views(lake: object, /) -> list[str]: ...
def lake_rename(lake: object, name: str, new_name: str, is_view: bool, /) -> None: ...
def namespace_create(lake: object, name: str, /) -> None: ...
def namespace_drop(lake: object, name: str, /) -> None: ...
def view_create(
    lake: object,
    name: str,
    sql: str,
    schema: object,
    namespace: str | None,
    comment: str | None,
    replace: bool,
    /,
) -> None: ...
def view_load(lake: object, name: str, /) -> dict[str, Any]: ...
def view_drop(lake: object, name: str, /) -> None: ...
def comment_set(lake: object, name: str, column: str | None, comment: str | None, /) -> None: ...
def comment_get(lake: object, name: str, column: str | None, /) -> str | None: ...
def table_replace(
    lake: object,
    name: str,
    schema: object | None,
    schema_text: str | None,
    settings: Pairs,
    rows: object | None,
    replace_unseen: bool,
    /,
) -> dict[str, Any]: ...
def lake_counts(lake: object, /) -> dict[str, int]: ...
def lake_import(
    lake: object,
    name: str,
    paths: tuple[bytes, ...],
    settings: Pairs,
    must_exist: bool,
    dry_run: bool,
    format: str | None,
    timezone: str | None,
    time_format: str | None,
    time_unit: str | None,
    nulls: tuple[str, ...],
    rejects: str | None,
    batch_id: str | None,
    maintain: int,
    delimiter: str | None,
    decimal: str | None,
    encoding: str | None,
    header_line: int,
    add_columns: bool,
    truncate_times: bool,
    follow_us: int,
    on_commit: Callable[[str], object] | None,
    clock_change: str | None,
    no_header: bool,
    keep_ingest_time: bool,
    raw: bool,
    merge: bool,
    /,
) -> str: ...
def table_create(
    lake: object,
    name: str,
    schema: object | None,
    schema_text: str | None,
    template: str | None,
    settings: Pairs,
    if_not_exists: bool,
    commit: Packed,
    /,
) -> object: ...
def table_open(lake: object, name: str, /) -> object: ...
def table_prefetch(lake: object, name: str, footers: bool, /) -> None: ...
def table_drop(lake: object, name: str, /) -> None: ...
def table_refresh(table: object, /) -> None: ...
def table_schema(table: object, /) -> object: ...
def table_info(table: object, /) -> str: ...
def table_settings(table: object, /) -> str: ...
def table_alter(table: object, settings: Pairs, dry_run: bool, /) -> int: ...
def table_change(
    table: object,
    filter: Filter | None,
    values: Filter | None,
    stream: object,
    replace_unseen: bool,
    batch_id: str | None,
    maintain: int,
    commit: Packed,
    /,
) -> dict[str, Any]: ...
def table_merge(
    table: object, stream: object, batch_id: str | None, maintain: int, commit: Packed, /
) -> dict[str, Any]: ...
def table_plan_append(table: object, batch_id: str | None, /) -> tuple[str, bool]: ...
def table_write_part(table: object, plan: str, part: int, stream: object, /) -> str: ...
def table_commit_parts(
    table: object,
    plan: str,
    descriptions: tuple[str, ...],
    maintain: int,
    keep_ingest_time: bool,
    commit: Packed,
    /,
) -> dict[str, Any]: ...
def table_engine_view(
    table: object, engine: str, name: str | None, catalog: str | None, /
) -> str: ...
def table_append(
    table: object,
    stream: object,
    batch_id: str | None,
    maintain: int,
    add_columns: bool,
    keep_ingest_time: bool,
    commit: Packed,
    /,
) -> dict[str, Any]: ...
def table_adapt(table: object, schema: object, rows: object, tags: tuple[str, ...], /) -> bool: ...
def table_change_column(
    table: object, action: int, column: str, value: str | None, default: str | None = None, /
) -> None: ...
def table_commit(table: object, commit: Packed, /) -> None: ...
def table_bookmark(table: object, name: str, /) -> str | None: ...
def table_upgrade(table: object, stable_row_ids: bool, /) -> None: ...
def transaction_begin(lake: object, /) -> object: ...
def transaction_join(transaction: object, table: object, /) -> object: ...
def transaction_commit(transaction: object, /) -> str | None: ...
def transaction_rollback(transaction: object, /) -> None: ...
def changes_open(
    table: object,
    consumer: str | None,
    since: str | None,
    until: str | None,
    hold: str | None,
    has_after: bool,
    after: int,
    /,
) -> tuple[object, int, int, bool]: ...
def changes_read(changes: object, /) -> object: ...
def changes_acknowledge(changes: object, /) -> None: ...
def table_consumers(table: object, /) -> str: ...
def table_drop_consumer(table: object, name: str, /) -> None: ...
def table_history(table: object, /) -> str: ...
def table_tag(table: object, name: str, version: str | None, /) -> None: ...
def table_untag(table: object, name: str, /) -> None: ...
def table_publish_delta(table: object, checkpoint: str | None, /) -> str: ...
def table_rollback(table: object, version: str, /) -> None: ...
def lake_finish_maintenance(lake: object, cancel: bool, /) -> None: ...
def table_check(table: object, /) -> str: ...
def table_erase(table: object, /) -> str: ...
def table_maintain(
    table: object,
    dry_run: bool,
    retention: bool,
    compact: bool,
    expire: bool,
    shard: tuple[int, int],
    /,
) -> str: ...
def table_scan(
    table: object,
    at: str | int | None,
    columns: tuple[str, ...] | None,
    filter: Filter | None,
    latest: int,
    dictionary_keys: bool,
    /,
) -> object: ...
def table_aggregate(
    table: object,
    at: str | int | None,
    aggregates: tuple[Call, ...],
    group_by: tuple[str, ...],
    width: tuple[int, int],
    has_origin: bool,
    origin_us: int,
    filter: Filter | None,
    dictionary_keys: bool,
    /,
) -> object: ...
def table_window(
    table: object,
    at: str | int | None,
    windows: tuple[WindowCall, ...],
    columns: tuple[str, ...] | None,
    filter: Filter | None,
    dictionary_keys: bool,
    /,
) -> object: ...
def table_asof(
    table: object,
    at: str | int | None,
    rows: object,
    columns: tuple[str, ...] | None,
    keys: tuple[str, ...],
    time: str,
    match: int,
    has_tolerance: bool,
    tolerance_us: int,
    filter: Filter | None,
    /,
) -> object: ...
def result_schema(result: object, /) -> object: ...
def result_next(result: object, /) -> object | None: ...
def rollup_create(
    lake: object,
    name: str,
    source: str,
    width: tuple[int, int],
    has_origin: bool,
    origin_us: int,
    columns: tuple[tuple[str | None, ...], ...],
    where: str | None,
    settings: Pairs,
    if_not_exists: bool,
    /,
) -> None: ...
def rollup_refresh(lake: object, name: str, full: bool, /) -> dict[str, int]: ...
def rollup_drop(lake: object, name: str, /) -> None: ...
def lake_adopt(
    lake: object,
    name: str,
    source: bytes | None,
    settings: Pairs,
    copy: int,
    dry_run: bool,
    /,
) -> str: ...
def lake_backup(lake: object, to: object, names: tuple[str, ...], replace: bool, /) -> str: ...
def table_copy(lake: object, name: str, to: object, new_name: str | None, /) -> str: ...
def writer_open(
    lake: object,
    name: str,
    every: str | int | None,
    journal: bytes | None,
    sync_every: str | int | None,
    buffer_bytes: int,
    maintain: int,
    /,
) -> object: ...
def writer_write(writer: object, kit: tuple[object, ...], row: object, /) -> Any: ...
def writer_append(writer: object, stream: object, batch_id: str | None, /) -> str | None: ...
def writer_flush(writer: object, commits: bool, /) -> None: ...
def writer_close(writer: object, /) -> str | None: ...
